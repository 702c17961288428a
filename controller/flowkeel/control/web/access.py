"""The API's two tokens. docs/security.md says what each may do."""

import hmac
from dataclasses import dataclass, field
from pathlib import Path

from flowkeel.endpoints import ensure_token
from flowkeel.errors import InputError
from flowkeel.schema import Access


@dataclass(frozen=True)
class Tokens:
    admin: str = field(repr=False)
    read: str = field(repr=False)

    @classmethod
    def ensure(cls, data_dir: Path) -> "Tokens":
        admin, read, agent = (ensure_token(data_dir / f"{name}.token") for name in ("api", "read", "agent"))
        if read in (admin, agent):
            raise InputError(f"{data_dir / 'read.token'} must differ from api.token and agent.token")
        return cls(admin, read)

    def access(self, authorization: str) -> Access | None:
        """What the value of an Authorization header grants."""
        scheme, _, given = authorization.partition(" ")
        if scheme.lower() != "bearer" or not given.isascii():
            return None
        if hmac.compare_digest(given.strip(), self.admin):
            return "admin"
        return "read" if hmac.compare_digest(given.strip(), self.read) else None
