"""Carries the client's requests to whichever of the controllers leads."""

import http.client
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from flowkeel import errors, schema
from flowkeel.endpoints import Endpoint

_CONNECT_TIMEOUT = 5.0
_ELECTION_TIMEOUT = 15.0
_ERRORS = {
    kind.code: kind
    for kind in (
        errors.InputError,
        errors.NotFoundError,
        errors.ConflictError,
        errors.StaleError,
        errors.UnavailableError,
        errors.StandbyError,
        errors.BusyError,
        errors.UnauthorizedError,
        errors.ForbiddenError,
    )
}


class _UnreachableError(errors.UnavailableError):
    """Asking another controller cannot do anything twice."""


class Transport:
    def __init__(self, endpoints: Sequence[Endpoint], token: str, ca_file: Path | None) -> None:
        self.endpoints = list(endpoints)
        """The one that last answered comes first."""
        self.token = token
        self.context = None
        for endpoint in endpoints:
            if not endpoint.tls and not endpoint.local:
                raise errors.InputError(
                    f"the token would cross the network in the clear: use https://{endpoint}"
                )
        if any(endpoint.tls for endpoint in endpoints):
            from flowkeel.tls import client_context

            self.context = client_context(ca_file)

    @contextmanager
    def request(
        self, method: str, path: str, body: object, headers: Mapping[str, str], timeout: float
    ) -> Iterator[http.client.HTTPResponse]:
        """Raises what the controller refuses, as the error that it raised itself."""
        deadline = time.monotonic() + _ELECTION_TIMEOUT
        while True:
            faults: list[errors.UnavailableError] = []
            for endpoint in self.endpoints:
                try:
                    response = self._send(endpoint, method, path, body, headers, timeout)
                except (_UnreachableError, errors.StandbyError) as fault:
                    faults.append(fault)
                    continue
                self.endpoints = [endpoint, *(other for other in self.endpoints if other != endpoint)]
                with _reaching(endpoint, errors.UnavailableError), response:
                    yield response
                return
            if len(faults) == 1:
                raise faults[0]
            if time.monotonic() > deadline or all(isinstance(f, _UnreachableError) for f in faults):
                raise errors.UnavailableError(
                    "no controller leads", (errors.Problem(f.message) for f in faults)
                )
            time.sleep(0.2)

    def _send(
        self,
        endpoint: Endpoint,
        method: str,
        path: str,
        body: object,
        headers: Mapping[str, str],
        timeout: float,
    ) -> http.client.HTTPResponse:
        fixed = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        with closing(
            http.client.HTTPConnection(endpoint.host or "localhost", endpoint.port or 80)
        ) as connection:
            with _reaching(endpoint, _UnreachableError):
                connection.sock = endpoint.connect(min(timeout, _CONNECT_TIMEOUT))
                if self.context and endpoint.tls:
                    from flowkeel.tls import wrap

                    connection.sock = wrap(self.context, connection.sock, endpoint)
                connection.sock.settimeout(timeout)
            with _reaching(endpoint, _UnreachableError if method == "GET" else errors.UnavailableError):
                # Told to close, the connection hands its socket to the response.
                connection.request(
                    method,
                    path,
                    None if body is None else json.dumps(body),
                    {**fixed, **headers, "Connection": "close"},
                )
                response = connection.getresponse()
                if response.status < 300:
                    return response
                with response:
                    raise _refusal(endpoint, response.status, response.read())


@contextmanager
def _reaching(endpoint: Endpoint, kind: type[errors.UnavailableError]) -> Iterator[None]:
    try:
        yield
    except (OSError, http.client.HTTPException) as error:
        hung_up = isinstance(error, ConnectionResetError) and not endpoint.tls and endpoint.path is None
        hint = "; if it uses TLS, say https://" if hung_up else ""
        raise kind(f"cannot reach the controller at {endpoint}: {error}{hint}") from None


def _refusal(endpoint: Endpoint, status: int, content: bytes) -> errors.FlowkeelError:
    try:
        return error_of(schema.ErrorReply.model_validate_json(content).error)
    except ValueError:
        return errors.FlowkeelError(f"{endpoint} answered HTTP {status}, not as a controller would")


def error_of(detail: schema.ErrorDetail) -> errors.FlowkeelError:
    if detail.code == "unauthorized":
        return errors.UnauthorizedError("the controller refused the token; check FLOWKEEL_TOKEN_FILE")
    problems = [errors.Problem(p.message, p.file, p.line) for p in detail.problems]
    return _ERRORS.get(detail.code, errors.FlowkeelError)(detail.message, problems)
