"""The errors that reach a user. Anything else that escapes is a bug."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """One cause of an error, with its place where it has one."""

    message: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return f"{place}: {self.message}" if place else self.message


class FlowkeelError(Exception):
    """An operation or a check failed."""

    code = "failed"
    exit_status = 1

    def __init__(self, message: str, problems: Iterable[Problem] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.problems = tuple(problems)

    def __str__(self) -> str:
        return "\n".join([*map(str, self.problems), self.message])

    def document(self) -> dict[str, object]:
        """The one shape in which the API and `--json` give errors."""
        problems = [{"file": p.file, "line": p.line, "message": p.message} for p in self.problems]
        return {"error": {"code": self.code, "message": self.message, "problems": problems}}


class InputError(FlowkeelError):
    """A file, an argument or a request is wrong."""

    code = "invalid"
    exit_status = 2


class NotFoundError(InputError):
    """A name refers to nothing."""

    code = "not_found"


class ConflictError(FlowkeelError):
    """The request is well formed, but the present state of things forbids it."""

    code = "conflict"


class UnavailableError(FlowkeelError):
    """Something that the operation needs does not answer."""

    code = "unavailable"


class StandbyError(UnavailableError):
    """This controller does not lead, and did nothing. The request may be sent to another."""

    code = "standby"


class StaleError(ConflictError):
    """The chain is not at the revision that the request expects."""

    code = "stale"


class BusyError(UnavailableError):
    """A limit on concurrent work is reached. Nothing was done."""

    code = "busy"


class UnauthorizedError(FlowkeelError):
    """The token is missing or wrong."""

    code = "unauthorized"


class ForbiddenError(FlowkeelError):
    """The token is read-only."""

    code = "forbidden"
