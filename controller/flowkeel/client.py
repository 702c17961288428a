"""A typed client of /api/v1."""

import base64
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar
from urllib.parse import quote, urlencode

from pydantic import BaseModel

from flowkeel import errors, flow_schema, schema
from flowkeel.endpoints import Endpoint, read_token
from flowkeel.lab.state import LabState, default_directory
from flowkeel.names import check_name
from flowkeel.transport import Transport, error_of

if TYPE_CHECKING:
    from flowkeel.chain.bundle import Bundle
    from flowkeel.planning.plan import ChainPlan, Options, Placement
    from flowkeel.planning.problem import Problem

DEFAULT_TOKEN_FILE = Path("/var/lib/flowkeel/api.token")

_TIMEOUT = 120.0
_LONGEST_MOVE = 900.0
_PROGRESS_INTERVAL = 0.25
_STREAM_SILENCE = 15.0
_STREAM_PATIENCE = 60.0

Progress = Callable[[str], None]
"""Called with each step of a long operation."""
M = TypeVar("M", bound=BaseModel)


class Client:
    def __init__(
        self,
        endpoint: Endpoint | Sequence[Endpoint],
        token: str,
        timeout: float = _TIMEOUT,
        *,
        ca_file: Path | None = None,
    ) -> None:
        """Given several controllers, it finds the one that leads."""
        self.transport = Transport([endpoint] if isinstance(endpoint, Endpoint) else endpoint, token, ca_file)
        self._timeout = timeout

    @classmethod
    def from_environment(cls, timeout: float = _TIMEOUT) -> Self:
        """The controllers that FLOWKEEL_API names, or else the running lab's."""
        if addresses := os.environ.get("FLOWKEEL_API"):
            token_file = Path(os.environ.get("FLOWKEEL_TOKEN_FILE", DEFAULT_TOKEN_FILE))
            ca_file = os.environ.get("FLOWKEEL_CA_FILE")
            return cls.of(addresses, token_file, Path(ca_file) if ca_file else None, timeout)
        if lab := LabState.running(default_directory()):
            return cls.of_lab(lab, timeout)
        raise errors.UnavailableError(
            "no controller: set FLOWKEEL_API, or start a lab with `flowkeel lab up`"
        )

    @classmethod
    def of(cls, addresses: str, token_file: Path, ca_file: Path | None, timeout: float = _TIMEOUT) -> Self:
        """`addresses` has URLs with commas between. A ca.crt beside the token stands in for `ca_file`."""
        endpoints = [Endpoint.of_url(address.strip()) for address in addresses.split(",")]
        token, beside = read_token(token_file), token_file.with_name("ca.crt")
        return cls(endpoints, token, timeout, ca_file=ca_file or (beside if beside.exists() else None))

    @classmethod
    def of_lab(cls, lab: LabState, timeout: float = _TIMEOUT) -> Self:
        if lab.provider == "nftables":
            raise errors.UnavailableError("this lab's provider is nftables, so it has no controller")
        endpoints = [Endpoint(path=path) for path in lab.api_sockets.values()]
        return cls(endpoints, read_token(lab.controller_directory / "api.token"), timeout)

    def status(self) -> schema.Status:
        return schema.Status.model_validate_json(self._request("GET", "/status"))

    def chain(self, name: str) -> schema.ChainStatus:
        return schema.ChainStatus.model_validate_json(self._request("GET", _chain_path(name)))

    def chains(self) -> list[schema.ChainStatus]:
        return self._get(schema.Chains, "/chains").chains

    def nodes(self) -> list[schema.NodeStatus]:
        return self._get(schema.Nodes, "/nodes").nodes

    def node(self, name: str) -> schema.NodeStatus:
        return self._get(schema.NodeStatus, f"/nodes/{check_name(name, 'node')}")

    def traffic(self, name: str) -> schema.ChainTraffic:
        return self._get(schema.ChainTraffic, _chain_path(name, "traffic"))

    def apply(
        self,
        bundle: "Bundle",
        *,
        discard_state: bool = False,
        if_match: int | str | None = None,
        progress: Progress | None = None,
    ) -> schema.ApplyResult:
        """`if_match` is a revision or an `etag`, or 0 for no chain. If it is not so, raises StaleError."""
        path, body = _chain_path(bundle.chain.name), _body(bundle) | {"discard_state": discard_state}
        return self._operate(schema.ApplyResult, "PUT", path, body, progress, if_match)

    def dry_run(
        self, bundle: "Bundle", *, discard_state: bool = False, if_match: int | str | None = None
    ) -> schema.Plan:
        path, body = _chain_path(bundle.chain.name), _body(bundle) | {"discard_state": discard_state}
        return self._operate(schema.Plan, "PUT", path, body | {"dry_run": True}, None, if_match)

    def diff(self, bundle: "Bundle") -> schema.Plan:
        return self._operate(schema.Plan, "POST", _chain_path(bundle.chain.name, "diff"), _body(bundle))

    def revisions(self, name: str) -> list[schema.RevisionSummary]:
        return self._get(schema.Revisions, _chain_path(name, "revisions")).revisions

    def revision(self, name: str, number: int) -> schema.Revision:
        return self._get(schema.Revision, _chain_path(name, "revisions", str(number)))

    def diff_revision(self, name: str, number: int, base: int | None = None) -> schema.Plan:
        """From `base`, or else from the revision that runs, to `number`."""
        return self._get(schema.Plan, _chain_path(name, "revisions", str(number), "diff"), base=base)

    def rollback(
        self,
        name: str,
        revision: int | None = None,
        *,
        discard_state: bool = False,
        if_match: int | str | None = None,
        progress: Progress | None = None,
    ) -> schema.ApplyResult:
        body = {"revision": revision, "discard_state": discard_state}
        return self._operate(
            schema.ApplyResult, "POST", _chain_path(name, "rollback"), body, progress, if_match
        )

    def dry_run_rollback(
        self,
        name: str,
        revision: int | None = None,
        *,
        discard_state: bool = False,
        if_match: int | str | None = None,
    ) -> schema.Plan:
        body = {"revision": revision, "discard_state": discard_state, "dry_run": True}
        return self._operate(schema.Plan, "POST", _chain_path(name, "rollback"), body, None, if_match)

    def delete(self, name: str, *, if_match: int | str | None = None) -> None:
        self._request("DELETE", _chain_path(name), headers=_condition(if_match))

    def pause(self, name: str) -> schema.ChainStatus:
        return schema.ChainStatus.model_validate_json(self._request("POST", _chain_path(name, "pause")))

    def resume(self, name: str) -> schema.ChainStatus:
        return schema.ChainStatus.model_validate_json(self._request("POST", _chain_path(name, "resume")))

    def verify(self, name: str) -> schema.Verdict:
        return schema.Verdict.model_validate_json(self._request("POST", _chain_path(name, "verify")))

    def switchover(
        self, name: str, function: str, to: str | None = None, *, progress: Progress | None = None
    ) -> schema.SwitchoverResult:
        """Returns when the function has moved. Raises FlowkeelError if the move was abandoned."""
        path, body = _chain_path(name, "switchover"), {"function": function, "to": to}
        return self._operate(schema.SwitchoverResult, "POST", path, body, progress, timeout=_LONGEST_MOVE)

    def failover(self, name: str, node: str) -> schema.ChainStatus:
        reply = self._request("POST", _chain_path(name, "failover"), {"node": node})
        return schema.ChainStatus.model_validate_json(reply)

    def drain(self, node: str, timeout: float = 120) -> schema.NodeStatus:
        """Returns when the node is empty, and every chain's nodes know. A drain outlasts the timeout."""
        deadline = time.monotonic() + timeout
        self._request("POST", _node_path(node, "drain"))
        while True:
            status = self.status()
            own = next((each for each in status.nodes if each.name == node), None)
            if own is None or not own.drained:
                raise errors.ConflictError(f"the drain of {node} was undone")
            late = time.monotonic() >= deadline
            if not own.roles and (late or all(c.forwarding for c in status.chains if c.name in own.chains)):
                return own
            if late:
                message = f"{node} still has {own.roles} role(s) after {timeout:g} s; the drain goes on"
                raise errors.FlowkeelError(message, map(errors.Problem, own.problems))
            time.sleep(0.1)

    def undrain(self, node: str) -> schema.NodeStatus:
        return schema.NodeStatus.model_validate_json(self._request("POST", _node_path(node, "undrain")))

    def history(self, chain: str | None = None, limit: int = 100) -> list[schema.HistoryEntry]:
        query = urlencode({"limit": limit} if chain is None else {"limit": limit, "chain": chain})
        return schema.History.model_validate_json(self._request("GET", f"/history?{query}")).history

    def events(self, chain: str | None = None, after: int | None = None) -> Iterator[schema.HistoryEntry]:
        """The history from the entry after `after`, or from now, without end.

        It outlasts a minute without a controller, and then misses and repeats nothing.
        """
        heard = None
        while True:
            try:
                path = f"/api/v1/events{_query(chain=chain, after=after)}"
                with self.transport.request("GET", path, None, {}, _STREAM_SILENCE) as stream:
                    for last, data in _server_sent(stream):
                        after, heard = last, time.monotonic()
                        if data:
                            yield schema.HistoryEntry.model_validate_json(data)
            except errors.UnavailableError:
                if heard is None or time.monotonic() - heard > _STREAM_PATIENCE:
                    raise
            time.sleep(0.5)

    def place(
        self, problem: "Problem", options: "Options | None" = None, *, progress: Progress | None = None
    ) -> "Placement":
        """Has the controller solve it. Nothing is deployed."""
        from flowkeel.planning.plan import Options, Placement

        options = options or Options()
        body = {"problem": problem.document(), **options.model_dump()}
        return self._operate(
            Placement, "POST", "/plans", body, progress, timeout=options.time_limit + _TIMEOUT
        )

    def chain_plan(self, name: str) -> "ChainPlan":
        from flowkeel.planning.plan import ChainPlan

        return self._get(ChainPlan, _chain_path(name, "plan"))

    def operations(self) -> list[schema.Operation]:
        return self._get(schema.Operations, "/operations").operations

    def operation(self, key: str, wait: float = 0) -> schema.Operation:
        return self._get(schema.Operation, f"/operations/{quote(key, safe='')}", wait=wait)

    def write(
        self, chain: str, function: str, handler: str, value: str = "", *, all_nodes: bool = False
    ) -> list[str]:
        """Writes a handler on the function's active node, or on all. Returns the nodes."""
        path = _chain_path(chain, "functions", function, "handlers", handler)
        return self._operate(
            schema.HandlerWritten, "POST", path, {"value": value, "all_nodes": all_nodes}
        ).nodes

    def read(self, chain: str, function: str, handler: str, parameter: str = "") -> str:
        """Reads HANDLER, or ELEMENT.HANDLER of an element inside the function, on its active node."""
        path = _chain_path(chain, "functions", function, "handlers", handler)
        path += f"?{urlencode({'parameter': parameter})}" if parameter else ""
        return schema.HandlerValue.model_validate_json(self._request("GET", path)).value

    def flows(self, chain: str, wanted: flow_schema.FlowFilter | None = None) -> Iterator[flow_schema.Flow]:
        """Fetches each page when it is needed."""
        cursor = None
        while True:
            page = flow_schema.FlowPage.model_validate_json(
                self._ask(_chain_path(chain, "flows"), wanted, cursor)
            )
            yield from page.flows
            if (cursor := page.next) is None:
                return

    def delete_flows(
        self, chain: str, wanted: flow_schema.FlowFilter | None = None, *, everything: bool = False
    ) -> dict[str, int]:
        """Returns how many each function deleted, once a failover would keep that."""
        body = (wanted.model_dump() if wanted else {}) | {"all": everything}
        deleted: dict[str, int] = {}
        while True:
            reply = self._request("POST", _chain_path(chain, "flows", "delete"), body)
            step = flow_schema.FlowsDeleted.model_validate_json(reply)
            deleted[step.function] = deleted.get(step.function, 0) + step.deleted
            if step.next is None:
                return {function: count for function, count in deleted.items() if count}
            body["cursor"] = step.next

    def flow_events(
        self, chain: str, wanted: flow_schema.FlowFilter | None = None, cursor: str | None = None
    ) -> flow_schema.FlowEvents:
        """Without a cursor, begins to watch. Then pass each reply's `next`, within 10 s."""
        reply = self._ask(_chain_path(chain, "flows", "events"), wanted, cursor)
        return flow_schema.FlowEvents.model_validate_json(reply)

    def drops(self, chain: str) -> flow_schema.Drops:
        return flow_schema.Drops.model_validate_json(self._request("GET", _chain_path(chain, "drops")))

    def _ask(self, path: str, wanted: flow_schema.FlowFilter | None, cursor: str | None) -> bytes:
        query = (wanted.model_dump(exclude_none=True) if wanted else {}) | (
            {"cursor": cursor} if cursor else {}
        )
        return self._request("GET", f"{path}?{urlencode(query)}")

    def _get(self, model: type[M], path: str, **query: object) -> M:
        return model.model_validate_json(self._request("GET", path + _query(**query)))

    def _operate(
        self,
        model: type[M],
        method: str,
        path: str,
        body: object,
        progress: Progress | None = None,
        if_match: int | str | None = None,
        timeout: float = 0,
    ) -> M:
        headers = _condition(if_match) | ({"Prefer": "respond-async"} if progress else {})
        with self.transport.request(
            method, f"/api/v1{path}", body, headers, max(timeout, self._timeout)
        ) as reply:
            status, content = reply.status, reply.read()
        if status != 202 or progress is None:
            return model.model_validate_json(content)
        operation, told = schema.Operation.model_validate_json(content), list[schema.Step]()
        while True:
            for step in operation.steps:
                if step not in told:
                    progress(step.message)
            told = operation.steps
            if operation.error:
                raise error_of(operation.error)
            if operation.state == "succeeded":
                return model.model_validate(operation.result)
            operation = self.operation(operation.id, _PROGRESS_INTERVAL)

    def _request(
        self, method: str, path: str, body: object = None, headers: Mapping[str, str] | None = None
    ) -> bytes:
        with self.transport.request(method, f"/api/v1{path}", body, headers or {}, self._timeout) as reply:
            return reply.read()


def _body(bundle: "Bundle") -> dict[str, object]:
    if hasattr(bundle.chain, "private"):
        raise errors.InputError(f"{bundle.chain.name} is private: no controller may see it in the clear")
    files = {path: base64.b64encode(content).decode() for path, content in bundle.files.items()}
    return {"spec": bundle.chain.document(), "files": files}


def _condition(if_match: int | str | None) -> dict[str, str]:
    if if_match is None:
        return {}
    return {"If-None-Match": "*"} if if_match == 0 else {"If-Match": f'"{if_match}"'}


def _query(**values: object) -> str:
    given = {name: value for name, value in values.items() if value is not None}
    return f"?{urlencode(given)}" if given else ""


def _server_sent(lines: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """The id and the data of each whole event. A heartbeat has no data."""
    last, data = 0, b""
    for line in lines:
        name, _, value = line.partition(b": ")
        if line == b"\n":
            yield last, data
            data = b""
        elif name == b"id" and line.endswith(b"\n"):
            last = int(value)
        elif name == b"data":
            data = value


def _chain_path(*parts: str) -> str:
    return "/chains/" + "/".join(quote(part, safe="") for part in parts)


def _node_path(node: str, action: str) -> str:
    return f"/nodes/{check_name(node, 'node')}/{action}"
