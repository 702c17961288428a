"""The API with a running chain behind it, and TLS across a network."""

import json
import signal
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from flowkeel.chain.loader import load_chain
from flowkeel.errors import ConflictError, FlowkeelError, NotFoundError, StaleError
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover

OLD_AGENT = """
import socket, sys
from flowkeel.endpoints import Endpoint
connection = Endpoint.parse(sys.argv[1]).connect(60)
connection.sendall(b'{"type": "hello", "version": 1, "node": "old", "nonce": "1"}\\n')
print(connection.makefile().readline())
"""


def request(lab, method, path, headers=()):
    with lab.api.transport.request(method, path, None, dict(headers), 60) as reply:
        return reply.read().decode()


def test_a_chain_is_changed_rolled_back_moved_and_watched(
    relaxed, root, tmp_path, command, intact, background
):
    lab = relaxed("fw", {"name": "tally", "click": str(root / "conf/functions/tally.click")}, "nat")
    chain, rules, api = tmp_path / "chain.yaml", tmp_path / "edge.rules", lab.api
    environment = ["env", f"FLOWKEEL_LAB={lab.state.directory}", "FLOWKEEL_API="]
    follower = background(
        lab, "client", *environment, sys.executable, "-m", "flowkeel", "history", "-f", "--json"
    )
    assert json.loads(follower.stdout.readline())["kind"] == "applied"

    def pings():
        return lab.run("client", "ping", "-c1", "-w1", lab.server).returncode == 0

    with Traffic(lab, connections=10) as traffic:
        rules.write_text("permit icmp\n")
        assert "edge.rules:1: " in command(lab, "apply", chain, "--dry-run", status=2)
        rules.write_text("drop icmp\naccept outbound\n")
        assert "+drop icmp\n" in command(lab, "apply", chain, "--dry-run")
        assert (lab.status().revision, pings()) == (1, True)

        first = lab.status().etag
        assert api.apply(load_chain(chain).bundle, if_match=first).chain.revision == 2
        assert not pings()
        with pytest.raises(StaleError):
            api.rollback("edge", if_match=first)
        assert "-drop icmp\n" in command(lab, "diff", "--revision", "1")
        back = command(lab, "rollback", "--if-revision", "2", "--json")
        assert (back["result"], back["chain"]["revision"], pings()) == ("updated", 3, True)

        steps, target = [], lab.wait_ready().spares[0]
        assert (
            api.switchover("edge", "fw", target, progress=steps.append).chain.function("fw").active == target
        )
        assert any(f"fw to {target}" in step for step in steps)
        begun = json.loads(request(lab, "POST", f"/api/v1/nodes/{target}/drain", {"Prefer": "respond-async"}))
        drained = api.operation(begun["id"], wait=60)
        assert (drained.state, drained.result["roles"]) == ("succeeded", 0)
        intact(traffic)

    families = text_string_to_metric_families(request(lab, "GET", "/metrics"))
    samples = [sample for family in families for sample in family.samples]

    def total(name, **labels):
        return sum(
            s.value for s in samples if s.name == f"flowkeel_{name}" and s.labels.items() >= labels.items()
        )

    assert (
        total("side_bytes_total", side="outside", direction="sent")
        > 20 * total("side_packets_total", side="outside", direction="sent")
        > 0
    )
    assert total("function_entries", function="nat") >= 10
    assert total("events_total", kind="reloaded") == 2

    assert int(command(lab, "handler", "tally/outbound.count")) > 10
    written = command(lab, "handler", "tally/outbound.reset", "--write", "", "--all-nodes", "--json")
    assert set(written["nodes"]) == lab.status().nodes
    assert int(lab.read("tally", "outbound.count")) < 10
    with pytest.raises(NotFoundError, match="no write handler"):
        api.write("edge", "fw", "absent")
    with pytest.raises(ConflictError, match="use apply"):
        api.write("edge", "fw", "reload", "RULE accept")
    with pytest.raises(FlowkeelError, match="flow_delete"):
        api.write("edge", "fw", "flow_delete", "x\r\nWRITE stop\r\n")

    history = [entry.model_dump() for entry in api.history()[1:]]
    assert "written" in [entry["kind"] for entry in history]
    assert [json.loads(follower.stdout.readline()) for _ in history] == history
    follower.send_signal(signal.SIGINT)
    assert follower.wait(60) == 0


def test_no_request_gets_a_5xx_or_a_reply_outside_the_schema(relaxed, dashboard, schemathesis, intact):
    """The names are real, so requests get past 404 and reach the nodes."""
    lab = relaxed()
    names = {"name": "edge", "function": "nat", "handler": "count", "node": "n1", "number": 1}
    parameters = {f"path.{key}": value for key, value in names.items()}
    with dashboard(FLOWKEEL_LAB=str(lab.state.directory)) as url, Traffic(lab, connections=5) as traffic:
        # Any of these would leave the other routes nothing to do, or break connections on purpose.
        spared = ["--exclude-operation-id-regex", "^(delete|delete_flows|pause)$"]
        schemathesis(url.partition("/#")[0], lab.api.transport.token, *spared, parameters=parameters)
        lab.wait_ready()
        intact(traffic)
    assert "Traceback" not in "".join(lab.logs().values())


def test_nothing_crosses_a_network_without_tls(lab, python, background, eventually, tmp_path):
    assert "needs TLS" in python(lab, "n1", OLD_AGENT, lab.state.agent_endpoint)

    host, program = lab.state.agent_endpoint.rpartition(":")[0], [sys.executable, "-m", "flowkeel"]
    options = ["--listen", "0.0.0.0:8641", "--agent-listen", f"{host}:8642", "--allow-plain-agents"]
    background(lab, "controller", *program, "controller", "--data-dir", str(tmp_path), *options)
    settings = [f"FLOWKEEL_API=https://{host}:8641", f"FLOWKEEL_TOKEN_FILE={tmp_path}/read.token"]
    eventually(lambda: "no chains" in lab.run("n1", "env", *settings, *program, "status").stdout)
    assert lab.run("n1", "curl", "-sf", f"http://{host}:8641/liveness").returncode != 0
    assert lab.run(
        "n1", "curl", "-sf", "--cacert", f"{tmp_path}/ca.crt", f"https://{host}:8641/liveness"
    ).stdout
    assert "challenge" in python(lab, "n1", OLD_AGENT, f"{host}:8642")
