"""`flowkeel apply` on a running chain, whose nodes come and go."""

import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from flowkeel.chain.loader import load_chain
from flowkeel.errors import FlowkeelError, UnavailableError
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover


def kill_agent(lab, node):
    for pid in lab.processes(node):
        with suppress(OSError):
            if b"\0agent\0" in Path(f"/proc/{pid}/cmdline").read_bytes():
                os.kill(pid, signal.SIGKILL)


def shipped_rules(lab, node):
    """What the node's graph names, which is all that it keeps."""
    (folder,) = (lab.state.directory / "hosts" / node / "routers").iterdir()
    files = list(folder.glob("files/*/*"))
    graph = (folder / "router.click").read_text()
    return [file.read_text() for file in files if str(file.relative_to(folder)) in graph or len(files) > 1]


@pytest.mark.parametrize("mode", ["chain", "rollback"])
def test_new_rules_reach_every_node_that_may_serve_and_break_no_connection(
    relaxed, mode, tmp_path, command, intact, eventually, router_pid
):
    lab = relaxed("fw", "nat", protection={"mode": mode}, nodes=["n1", "n2", "n3", "n4"])
    chain, rules = tmp_path / "chain.yaml", tmp_path / "edge.rules"
    first, no_ping = rules.read_text(), "drop icmp\naccept outbound\n"

    def pings():
        return lab.run("client", "ping", "-c1", "-w1", lab.server).returncode == 0

    def everywhere(text):
        with suppress(OSError, ValueError):
            return all(shipped_rules(lab, node) == [text] for node in lab.nodes)

    with Traffic(lab, connections=20) as traffic:
        assert pings()
        rules.write_text("accept outbound\npermit icmp\n")
        assert "edge.rules:2: " in command(lab, "apply", chain, status=2)
        assert everywhere(first)

        rules.write_text(no_ping)
        kill_agent(lab, active := lab.active("fw"))
        eventually(lambda: not next(n for n in lab.api.status().nodes if n.name == active).connected)
        with pytest.raises(UnavailableError, match=f"{active} runs fw and is out of reach"):
            lab.api.apply(load_chain(chain).bundle)
        lab.start_daemon(active)
        status = lab.wait_ready()
        assert (status.revision, pings()) == (1, True)

        # One node misses the change for want of an agent, and one for want of power.
        away, off = status.spares[:2]
        kill_agent(lab, away)
        lab.crash(off)
        lab.wait_for(lambda s: off not in s.nodes and s.forwarding)
        eventually(lambda: sum(node.connected for node in lab.api.status().nodes) == 2)
        applied = command(lab, "apply", chain, "--json")
        assert (applied["result"], applied["chain"]["revision"]) == ("updated", 2)
        assert not pings()
        assert shipped_rules(lab, away) == [first]
        (entry,) = (entry for entry in lab.api.history("edge") if entry.kind == "reloaded")
        assert "changed fw live" in entry.message

        lab.crash("controller")
        lab.power_on("controller")
        lab.start_daemon(away)
        lab.power_on(off)
        eventually(lambda: everywhere(no_ping))
        assert lab.wait_for(lambda s: s.ready and len(s.nodes) == 4 and not s.warnings).revision == 2
        assert lab.api.apply(load_chain(chain).bundle).result == "unchanged"
        lab.api.switchover("edge", "fw", away)
        assert not pings()

        # A router that its agent starts again reads the graph on disk.
        lab.wait_ready()
        os.kill(router_pid(lab, away), signal.SIGKILL)
        lab.wait_for(lambda s: s.ready and s.function("fw").active != away and away in s.nodes)
        assert not pings()
        lab.api.switchover("edge", "fw", away)
        assert not pings()
        intact(traffic)

    spec = json.loads(chain.read_text())
    spec["functions"][0]["capacity"] = 999
    chain.write_text(json.dumps(spec))
    with pytest.raises(FlowkeelError, match=r"cannot change live: fw\.capacity.*--discard-state"):
        lab.api.apply(load_chain(chain).bundle)
