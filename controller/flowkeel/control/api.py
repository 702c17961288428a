"""/api/v1. docs/controller.md lists the routes."""

import hmac
import logging
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar

from apiflask import APIFlask, HTTPError, HTTPTokenAuth
from pydantic import ValidationError

from flowkeel import errors, flow_schema, schema
from flowkeel.chain.bundle import MAX_BUNDLE_BYTES, MAX_LIBRARIES, Bundle
from flowkeel.chain.explain import explain
from flowkeel.chain.imports import import_rules
from flowkeel.chain.model import Chain
from flowkeel.control.flows import Flows
from flowkeel.control.operations import Operations
from flowkeel.control.service import Service

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 48 << 20

_STATUS = {
    "invalid": 422,
    "not_found": 404,
    "conflict": 409,
    "failed": 409,
    "unavailable": 503,
    "standby": 503,
}
_CODES = {
    400: "invalid",
    401: "unauthorized",
    404: "not_found",
    405: "invalid",
    413: "invalid",
    422: "invalid",
}

T = TypeVar("T")
Reply = tuple[dict[str, object], int, Any]


class Caller(Protocol):
    def __call__(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs `work` on the controller's loop, and waits for it."""


def create_app(service: Service, operations: Operations, flows: Flows, call: Caller, token: str) -> APIFlask:
    app = APIFlask(__name__, title="Flowkeel", version="1", spec_path="/api/v1/openapi.json", docs_path=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    _document_errors(app)
    _add_error_handlers(app)
    auth = HTTPTokenAuth()
    auth.verify_token(lambda given: given.isascii() and hmac.compare_digest(given, token))

    def route(method: str, path: str) -> Callable[[Callable[..., Any]], Any]:
        """There is no other way to add a route, so none lacks authentication."""
        return lambda view: app.route(f"/api/v1{path}", methods=[method])(app.auth_required(auth)(view))

    @route("GET", "/status")
    @app.output(schema.Status)
    def status() -> schema.Status:
        """Every chain and every node"""
        return call(service.status())

    @route("GET", "/history")
    @app.input(schema.HistoryQuery, location="query", arg_name="query")
    @app.output(schema.History)
    def history(query: schema.HistoryQuery) -> schema.History:
        """What changed, and why"""
        return call(service.history(query.chain, query.limit))

    @route("GET", "/chains/<name>")
    @app.output(schema.ChainStatus)
    def chain(name: str) -> schema.ChainStatus:
        """One chain"""
        return call(service.chain(name))

    @route("PUT", "/chains/<name>")
    @app.input(schema.ApplyRequest, arg_name="body")
    @app.output(schema.ApplyResult)
    def apply(name: str, body: schema.ApplyRequest) -> schema.ApplyResult:
        """Deploy a chain"""
        return call(service.apply(_bundle(name, body), discard_state=body.discard_state))

    @route("DELETE", "/chains/<name>")
    @app.output({}, status_code=204)
    def delete(name: str) -> str:
        """Stop a chain and discard its state"""
        call(service.delete(name))
        return ""

    @route("POST", "/chains/<name>/pause")
    @app.output(schema.ChainStatus)
    def pause(name: str) -> schema.ChainStatus:
        """Suspend automatic failover"""
        return call(service.set_paused(name, True))

    @route("POST", "/chains/<name>/resume")
    @app.output(schema.ChainStatus)
    def resume(name: str) -> schema.ChainStatus:
        """Resume automatic failover"""
        return call(service.set_paused(name, False))

    @route("POST", "/chains/<name>/verify")
    @app.output(schema.Verdict)
    def verify(name: str) -> schema.Verdict:
        """Compare the copies of every function's state"""
        return call(operations.verify(name))

    @route("POST", "/chains/<name>/switchover")
    @app.input(schema.SwitchoverRequest, arg_name="body")
    @app.output(schema.SwitchoverResult)
    def switchover(name: str, body: schema.SwitchoverRequest) -> schema.SwitchoverResult:
        """Move a function to another node, and wait until it has moved"""
        return call(operations.switchover(name, body.function, body.to))

    @route("POST", "/chains/<name>/failover")
    @app.input(schema.FailoverRequest, arg_name="body")
    @app.output(schema.ChainStatus)
    def failover(name: str, body: schema.FailoverRequest) -> schema.ChainStatus:
        """Evict a node as if it had died"""
        return call(operations.failover(name, body.node))

    @route("POST", "/nodes/<node>/drain")
    @app.output(schema.NodeStatus)
    def drain(node: str) -> schema.NodeStatus:
        """Begin to move every role off a node, and give it no more"""
        return call(operations.drain(node))

    @route("POST", "/nodes/<node>/undrain")
    @app.output(schema.NodeStatus)
    def undrain(node: str) -> schema.NodeStatus:
        """Let a drained node take roles again"""
        return call(operations.undrain(node))

    @route("GET", "/chains/<name>/functions/<function>/handlers/<path:handler>")
    @app.input(schema.HandlerQuery, location="query", arg_name="query")
    @app.output(schema.HandlerValue)
    def read_handler(
        name: str, function: str, handler: str, query: schema.HandlerQuery
    ) -> schema.HandlerValue:
        """Read a function's handler on its active node"""
        return call(service.read(name, function, handler, query.parameter))

    @route("GET", "/chains/<name>/flows")
    @app.input(flow_schema.FlowQuery, location="query", arg_name="query")
    @app.output(flow_schema.FlowPage)
    def list_flows(name: str, query: flow_schema.FlowQuery) -> flow_schema.FlowPage:
        """A page of the functions' flows"""
        return call(flows.page(name, query))

    @route("POST", "/chains/<name>/flows/delete")
    @app.input(flow_schema.FlowDeletion, arg_name="body")
    @app.output(flow_schema.FlowsDeleted)
    def delete_flows(name: str, body: flow_schema.FlowDeletion) -> flow_schema.FlowsDeleted:
        """Delete a page of the flows that match"""
        return call(flows.delete(name, body))

    @route("GET", "/chains/<name>/flows/events")
    @app.input(flow_schema.FlowFilter, location="query", arg_name="query")
    @app.output(flow_schema.FlowEvents)
    def flow_events(name: str, query: flow_schema.FlowFilter) -> flow_schema.FlowEvents:
        """The flows that began or ended since the cursor"""
        return call(flows.events(name, query))

    @route("GET", "/chains/<name>/drops")
    @app.output(flow_schema.Drops)
    def drops(name: str) -> flow_schema.Drops:
        """Dropped packets, by node, element and reason"""
        return call(flows.drops(name))

    return app


def _bundle(name: str, body: schema.ApplyRequest) -> Bundle:
    try:
        chain = Chain.model_validate(body.spec)
    except ValidationError as error:
        problems = [errors.Problem(message) for _, message in explain(error)]
        raise errors.InputError("the chain is not valid", problems) from None
    if chain.name != name:
        raise errors.InputError(f"the URL names {name!r}, but the chain is called {chain.name!r}")
    bundle = Bundle(chain, body.files)
    if differing := {*chain.files().values(), *bundle.libraries} ^ set(body.files):
        raise errors.InputError(
            f"'files' must hold exactly the files that the chain names: {min(differing)!r}"
        )
    if sum(map(len, body.files.values())) > MAX_BUNDLE_BYTES:
        raise errors.InputError(f"the chain's files are larger than {MAX_BUNDLE_BYTES >> 20} MiB together")
    if len(bundle.libraries) > MAX_LIBRARIES:
        raise errors.InputError(f"the functions require more than {MAX_LIBRARIES} libraries")
    files = dict(body.files)
    import_rules(chain, files, None, lambda _, message: errors.Problem(message))
    return Bundle(chain, files)


def _document_errors(app: APIFlask) -> None:
    shape = schema.ErrorReply.model_json_schema(ref_template="#/components/schemas/{model}")
    parts = shape.pop("$defs")
    app.config.update(HTTP_ERROR_SCHEMA=shape, VALIDATION_ERROR_SCHEMA=shape)

    def add_parts(spec: Any) -> Any:
        spec["components"]["schemas"].update(parts)
        return spec

    app.spec_processor(add_parts)


def _add_error_handlers(app: APIFlask) -> None:
    @app.errorhandler(errors.FlowkeelError)
    def ours(error: errors.FlowkeelError) -> Reply:
        return error.document(), _STATUS[error.code], {}

    @app.errorhandler(RecursionError)
    def too_deep(_: RecursionError) -> Reply:
        return ours(errors.InputError("the request is nested too deeply"))

    def framework(error: HTTPError) -> Reply:
        by_location = error.detail if isinstance(error.detail, dict) else {}
        problems = [
            errors.Problem(f"{field}: {message}")
            for fields in by_location.values()
            for field, messages in fields.items()
            for message in messages
        ]
        reply = errors.FlowkeelError(str(error.message), problems)
        reply.code = _CODES.get(error.status_code, "internal")
        return reply.document(), error.status_code, error.headers

    app.error_processor(framework)
