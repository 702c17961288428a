"""A typed client of /api/v1."""

import base64
import http.client
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode

from flowkeel import errors, flow_schema, schema
from flowkeel.endpoints import Endpoint, read_token
from flowkeel.lab.state import LabState, default_directory
from flowkeel.names import check_name

if TYPE_CHECKING:
    from flowkeel.chain.bundle import Bundle

DEFAULT_TOKEN_FILE = Path("/var/lib/flowkeel/api.token")

_LONGEST_MOVE = 900.0
_ERRORS = {
    kind.code: kind
    for kind in (errors.InputError, errors.NotFoundError, errors.ConflictError, errors.UnavailableError)
}


class Client:
    def __init__(self, endpoint: Endpoint, token: str, timeout: float = 120) -> None:
        self._endpoint = endpoint
        self._token = token
        self._timeout = timeout

    @classmethod
    def from_environment(cls) -> "Client":
        """The controller that FLOWKEEL_API names, or else the running lab's."""
        if address := os.environ.get("FLOWKEEL_API"):
            if "://" in address and not address.startswith("http://"):
                raise errors.InputError("FLOWKEEL_API must be http://HOST:PORT or unix:PATH")
            token_file = Path(os.environ.get("FLOWKEEL_TOKEN_FILE", DEFAULT_TOKEN_FILE))
            return cls(Endpoint.parse(address.removeprefix("http://").rstrip("/")), read_token(token_file))
        if lab := LabState.running(default_directory()):
            return cls.of_lab(lab)
        raise errors.UnavailableError(
            "no controller: set FLOWKEEL_API, or start a lab with `flowkeel lab up`"
        )

    @classmethod
    def of_lab(cls, lab: LabState) -> "Client":
        return cls(Endpoint(path=lab.api_socket), read_token(lab.controller_directory / "api.token"))

    def status(self) -> schema.Status:
        return schema.Status.model_validate_json(self._request("GET", "/status"))

    def chain(self, name: str) -> schema.ChainStatus:
        return schema.ChainStatus.model_validate_json(self._request("GET", _chain_path(name)))

    def apply(self, bundle: "Bundle", *, discard_state: bool = False) -> schema.ApplyResult:
        body = {
            "spec": bundle.chain.model_dump(mode="json", exclude_defaults=True),
            "files": {path: base64.b64encode(content).decode() for path, content in bundle.files.items()},
            "discard_state": discard_state,
        }
        return schema.ApplyResult.model_validate_json(
            self._request("PUT", _chain_path(bundle.chain.name), body)
        )

    def delete(self, name: str) -> None:
        self._request("DELETE", _chain_path(name))

    def pause(self, name: str) -> schema.ChainStatus:
        return schema.ChainStatus.model_validate_json(self._request("POST", _chain_path(name, "pause")))

    def resume(self, name: str) -> schema.ChainStatus:
        return schema.ChainStatus.model_validate_json(self._request("POST", _chain_path(name, "resume")))

    def verify(self, name: str) -> schema.Verdict:
        return schema.Verdict.model_validate_json(self._request("POST", _chain_path(name, "verify")))

    def switchover(self, name: str, function: str, to: str | None = None) -> schema.SwitchoverResult:
        """Returns when the function has moved. Raises FlowkeelError if the move was abandoned."""
        body = {"function": function, "to": to}
        reply = self._request("POST", _chain_path(name, "switchover"), body, _LONGEST_MOVE)
        return schema.SwitchoverResult.model_validate_json(reply)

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

    def _request(self, method: str, path: str, body: object = None, timeout: float = 0) -> bytes:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        connection = http.client.HTTPConnection(self._endpoint.host or "localhost", self._endpoint.port or 80)
        try:
            connection.sock = self._endpoint.connect(max(timeout, self._timeout))
            connection.request(method, f"/api/v1{path}", None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            content = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise errors.UnavailableError(
                f"cannot reach the controller at {self._endpoint}: {error}"
            ) from None
        finally:
            connection.close()
        if response.status >= 300:
            raise self._error(response.status, content)
        return content

    def _error(self, status: int, content: bytes) -> errors.FlowkeelError:
        try:
            detail = schema.ErrorReply.model_validate_json(content).error
        except ValueError:
            return errors.FlowkeelError(f"{self._endpoint} answered HTTP {status}, not as a controller would")
        if detail.code == "unauthorized":
            return errors.FlowkeelError("the controller refused the token; check FLOWKEEL_TOKEN_FILE")
        problems = [errors.Problem(p.message, p.file, p.line) for p in detail.problems]
        return _ERRORS.get(detail.code, errors.FlowkeelError)(detail.message, problems)


def _chain_path(*parts: str) -> str:
    return "/chains/" + "/".join(quote(part, safe="") for part in parts)


def _node_path(node: str, action: str) -> str:
    return f"/nodes/{check_name(node, 'node')}/{action}"
