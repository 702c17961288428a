"""What all routes share: tokens, limits, errors, headers and the request log."""

import logging
import time
from collections.abc import Callable
from functools import wraps
from typing import Any, Literal, Unpack

from apiflask import APIFlask, HTTPError
from flask import Response, g, jsonify, request
from pydantic import BaseModel

from flowkeel import errors, schema
from flowkeel.control.web import limits, openapi
from flowkeel.control.web.access import SCOPED_PREFIX, Grant, Need, Tokens, token_in

log = logging.getLogger(__name__)

_STATUS = {
    "invalid": 422,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "conflict": 409,
    "failed": 409,
    "stale": 412,
    "busy": 429,
    "unavailable": 503,
    "standby": 503,
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

View = Callable[..., BaseModel | Response | None]


class Routes:
    def __init__(
        self, tokens: Tokens, leads: Callable[[], bool], owner_of: Callable[[str], str | None]
    ) -> None:
        """`owner_of` gives the tenant of a chain."""
        self._leads, self._owner_of = leads, owner_of
        self.app = APIFlask(
            "flowkeel",
            title="Flowkeel",
            version="1",
            spec_path="/api/v1/openapi.json",
            docs_path=None,
            static_folder=None,  # type: ignore[arg-type]
        )
        self.app.config.update(OPENAPI_VERSION="3.1.0", AUTO_SERVERS=False, AUTO_OPERATION_ID=False)
        self.app.url_map.merge_slashes = False
        self._tokens = tokens
        self._needs: dict[str, Need | Literal["nothing"]] = {"openapi.spec": "nothing"}
        self._traits: dict[str, openapi.Traits] = {}
        self.app.spec_processor(lambda spec: openapi.complete(spec, self._traits, self._needs))
        self.app.before_request(self._admit)
        self.app.after_request(_finish)
        self.app.register_error_handler(errors.FlowkeelError, _refuse)
        self.app.register_error_handler(RecursionError, _too_deep)
        self.app.error_processor(_framework_error)

    def add(
        self,
        method: str,
        path: str,
        needs: Need | Literal["nothing"] = "admin",
        *,
        body: type[BaseModel] | None = None,
        query: type[BaseModel] | None = None,
        hidden: bool = False,
        **traits: Unpack[openapi.Traits],
    ) -> Callable[[View], View]:
        """A view gets the path's parts, `body` and `query`. If it returns None, the reply is 204."""

        def register(view: View) -> View:
            @wraps(view)
            def answer(**arguments: Any) -> Response:
                return reply(view(**arguments))

            handler: Any = answer
            if body:
                handler = self.app.input(body, arg_name="body")(handler)
            if query:
                handler = self.app.input(query, location="query", arg_name="query")(handler)
            handler = self.app.doc(operation_id=view.__name__, hide=hidden)(handler)
            self.app.route(path, methods=[method], provide_automatic_options=False)(handler)
            self._needs[view.__name__], self._traits[view.__name__] = needs, traits
            return view

        return register

    def _admit(self) -> None:
        """Runs before anything reads the body. A route that has not said otherwise is the admin's."""
        g.began = time.monotonic()
        given = request.headers.get("Authorization", "")
        g.grant = self._tokens.grant(given)
        g.access, g.tenant = (
            (g.grant.access, g.grant.tenant) if g.grant else (self._tokens.access(given), None)
        )
        if request.endpoint is None or (needs := self._needs.get(request.endpoint, "admin")) == "nothing":
            return
        if g.access is None and token_in(given).startswith(SCOPED_PREFIX) and not self._leads():
            raise errors.StandbyError("this controller does not lead, so it cannot tell whose token that is")
        if g.access is None:
            raise errors.UnauthorizedError("this needs the header 'Authorization: Bearer TOKEN'")
        if needs != g.access and (needs, g.access) != ("read", "admin"):
            own = "read-only" if g.access == "read" else f"the {g.access}'s"
            raise errors.ForbiddenError(f"this needs the {needs} token, and yours is {own}")
        if g.grant and needs in ("read", "admin"):
            self._confine(g.grant, request.endpoint)
        if request.args and request.method not in ("GET", "HEAD"):
            # Were `?dry_run=true` ignored, a trial would change the chain.
            raise errors.InputError(f"{request.method} takes no query; its options go in the body")
        large = self._traits.get(request.endpoint, {}).get("large")
        request.max_content_length = limits.MAX_REQUEST_BYTES if large else limits.MAX_SMALL_REQUEST_BYTES

    def _confine(self, grant: Grant, endpoint: str) -> None:
        """What is another tenant's looks as if it did not exist."""
        if not self._traits.get(endpoint, {}).get("for_tenants"):
            raise errors.ForbiddenError("only the provider may do this")
        named = request.view_args or {}
        if named.get("tenant", grant.tenant) != grant.tenant:
            raise errors.NotFoundError(f"there is no tenant called {named['tenant']!r}")
        if "name" in named and self._owner_of(named["name"]) != grant.tenant:
            raise errors.NotFoundError(f"there is no chain called {named['name']!r}")


def reply(result: BaseModel | Response | None, status: int = 200) -> Response:
    if result is None:
        response = Response(status=204)
        del response.headers["Content-Type"]
        return response
    if isinstance(result, Response):
        return result
    response = Response(result.model_dump_json() + "\n", status, mimetype="application/json")
    chain = getattr(result, "chain", result)
    if isinstance(chain, schema.ChainStatus):
        response.set_etag(chain.etag)
    return response


def _finish(response: Response) -> Response:
    response.headers.update(_HEADERS)
    status = response.status_code
    routine = request.method in ("GET", "HEAD") or (g.access in ("gateway", "pop") and status == 200)
    notable = not routine or status in (401, 403)
    facts = {
        "method": request.method,
        "path": request.path[:200],
        "status": status,
        "access": f"{g.access} {g.grant.holder}" if g.grant else g.access,
        "peer": request.remote_addr,
        "ms": round((time.monotonic() - g.began) * 1000, 1),
    }
    text = "%(method)s %(path)s: %(status)d for %(peer)s (access: %(access)s) in %(ms).0f ms"
    log.log(logging.INFO if notable else logging.DEBUG, text, facts, extra=facts)
    return response


def _refuse(error: errors.FlowkeelError, status: int | None = None) -> Response:
    response = jsonify(error.document())
    response.status_code = status or _STATUS[error.code]
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if response.status_code == 429:
        response.headers["Retry-After"] = "1"
    return response


def _too_deep(_: RecursionError) -> Response:
    return _refuse(errors.InputError("the request is nested too deeply"))


def _framework_error(fault: HTTPError) -> Any:
    by_location = fault.detail if isinstance(fault.detail, dict) else {}
    problems = [
        errors.Problem(f"{field}: {message}")
        for fields in by_location.values()
        for field, messages in fields.items()
        for message in messages
    ]
    message = {
        400: "the body is not JSON",
        413: f"this request may have at most {(request.max_content_length or 0) >> 20} MiB",
        422: "the request is not valid",
        500: "internal error; the controller's log says where",
    }.get(fault.status_code, str(fault.message))
    error = errors.FlowkeelError(message, problems)
    error.code = {404: "not_found", 500: "internal"}.get(fault.status_code, "invalid")
    response = _refuse(error, fault.status_code)
    response.headers.update({name: value for name, value in dict(fault.headers).items() if name == "Allow"})
    return response
