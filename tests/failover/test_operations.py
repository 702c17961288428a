"""What an operator does to a running deployment."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from flowkeel.chain.bundle import Bundle
from flowkeel.chain.loader import load_chain
from flowkeel.errors import FlowkeelError, InputError, NotFoundError
from flowkeel.lab import machine
from flowkeel.lab.api import Lab
from flowkeel.lab.state import start_time
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover


def routers(lab, node):
    found = []
    for pid in lab.processes(node):
        with suppress(OSError):
            found += [pid] if b"router.click" in Path(f"/proc/{pid}/cmdline").read_bytes() else []
    return found


def test_only_an_explicit_apply_of_a_good_chain_disturbs_a_running_one(
    start_lab, root, tmp_path, flowkeel, intact, eventually
):
    lab = start_lab(root / "conf/edge.yaml", profile=None)  # Exactly as the file says.

    def run(*arguments):
        return flowkeel(*arguments, FLOWKEEL_LAB=str(lab.state.directory))

    shutil.copy(root / "conf/edge.yaml", tmp_path)
    shutil.copy(root / "conf/edge.rules", tmp_path)
    with Traffic(lab, connections=20) as traffic:
        assert json.loads(run("apply", "edge.yaml", "--json").stdout)["result"] == "unchanged"

        (tmp_path / "edge.rules").write_text("accept outbound tcp\npermit icmp\n")
        refused = run("apply", "edge.yaml")
        assert refused.returncode != 0
        failed = run("apply", "edge.yaml", "--discard-state")
        assert failed.returncode == 2
        assert failed.stderr.startswith("edge.rules:2: ")

        (tmp_path / "edge.rules").write_text("accept outbound tcp\n")
        chain_file = tmp_path / "edge.yaml"
        chain_file.write_text(chain_file.read_text().replace("type: monitor", "type: monitor, capacity: 999"))
        refused = run("apply", "edge.yaml")
        assert refused.returncode == 1
        assert "--discard-state" in refused.stderr

        # Past the command line's own check, it is the nodes that refuse.
        broken = Bundle(load_chain(root / "conf/edge.yaml").bundle.chain, {"edge.rules": b"permit\n"})
        with pytest.raises(FlowkeelError, match=r"(?s)permit.*nothing was changed"):
            lab.api.apply(broken, discard_state=True)
        assert lab.status().revision == 1
        intact(traffic)

    replaced = json.loads(run("apply", "edge.yaml", "--discard-state", "--json").stdout)
    assert (replaced["result"], replaced["chain"]["revision"]) == ("replaced", 2)
    eventually(lambda: all(len(routers(lab, node)) == 1 for node in lab.nodes))
    lab.wait_ready()
    assert lab.run("client", "ping", "-c1", "-w1", lab.server).returncode != 0
    with Traffic(lab, connections=5) as traffic:
        assert traffic.baseline.open == 5

    assert run("delete", "edge").returncode == 0
    eventually(lambda: not any(routers(lab, node) for node in lab.nodes))
    assert json.loads(run("history", "--json").stdout)["history"][-1]["kind"] == "deleted"


def test_the_daemons_restart_without_touching_traffic_and_failover_carries_on(lab, intact):
    with Traffic(lab, connections=100) as traffic:
        before = {node: routers(lab, node) for node in lab.nodes}
        lab.wait_ready()
        lab.api.pause("edge")  # So that the controller dies between changes.
        epoch = lab.wait_ready().epoch
        lab.crash("controller")
        for node in lab.nodes:
            machine.kill_and_wait([pid for pid in lab.processes(node) if pid not in before[node]])
        intact(traffic)

        for node in lab.nodes:
            lab.start_daemon(node)
        lab.power_on("controller")
        status = lab.wait_ready()
        assert (status.epoch, status.paused) == (epoch, True)
        assert {node: routers(lab, node) for node in lab.nodes} == before
        lab.api.resume("edge")

        node = lab.wait_ready().function("nat").active
        lab.crash("controller", node)
        lab.power_on("controller")
        lab.wait_ready(without=[node])
        intact(traffic)


def test_hooks_keys_and_handlers(start_lab, root, tmp_path, eventually):
    hook = tmp_path / "steer"
    hook.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\n')
    hook.chmod(0o700)
    (tmp_path / "calls").touch()
    bundle = load_chain(root / "conf/custom.yaml").bundle.with_protection(authenticate=True)
    lab = start_lab(bundle, spares=0, agent_options=["--steer-hook", str(hook)])

    def calls(text):
        return (tmp_path / "calls").read_text().splitlines().count(text)

    eventually(lambda: calls("custom inside active") and calls("custom outside active"))
    node = lab.wait_ready().function("nat").active
    lab.crash(node)
    eventually(lambda: calls("custom outside active") >= 2)

    lab.wait_ready(without=[node])
    assert lab.run("client", "ping", "-c1", "-w30", lab.server).returncode == 0
    assert int(lab.read("tally", "flows.packets")) >= 2
    with pytest.raises(NotFoundError):
        lab.read("nat", "absent")
    with pytest.raises(InputError, match="neither HANDLER"):
        lab.read("nat", "count\rWRITE stop")

    key_file = next(lab.state.directory.glob("hosts/n1/routers/*/frame.key"))
    assert key_file.stat().st_mode & 0o777 == 0o600
    public = [(key_file.parent / "router.click").read_text(), lab.api.status(), lab.api.history(), lab.logs()]
    assert key_file.read_text().strip() not in repr(public)


def test_a_users_package_is_shipped_and_protected_only_once_its_state_is_waived(
    start_lab, root, compile_element, command, tmp_path
):
    compile_element(root / "tests/driver/sample_package.cc", "mine", bundled=True)
    (tmp_path / "mine.click").write_text(
        "elementclass Function { input[0] -> Halve -> [0]output; input[1] -> [1]output }"
    )
    shutil.copy(root / "conf/edge.rules", tmp_path)
    text = (root / "conf/edge.yaml").read_text()
    for name, waive in (("mine", "Halve"), ("strict", "")):
        function = f"click: mine.click, packages: [mine.uo], waive: [{waive}]"
        (tmp_path / f"{name}.yaml").write_text(text.replace("type: monitor", function))
    lab = start_lab(tmp_path / "mine.yaml", spares=0, click=None, profile=None)

    assert ":: Halve may hold state that is not declared" in command(
        lab, "apply", tmp_path / "strict.yaml", status=1
    )
    assert (lab.status().forwarding, lab.status().protected) == (True, False)
    assert "give mon 'waive: [Halve]'" in command(lab, "verify", status=1)
    with pytest.raises(FlowkeelError, match="Halve"):
        lab.wait_ready()
    applied = lab.api.apply(load_chain(tmp_path / "mine.yaml").bundle)
    assert (applied.result, applied.chain.revision, applied.chain.undeclared) == ("updated", 1, [])

    (tmp_path / "mine.uo").unlink()
    node = lab.wait_ready().function("mon").active
    lab.crash(node)
    lab.wait_ready(without=[node])
    output = lab.run("client", "ping", "-c5", "-i0.05", "-w30", lab.server).stdout
    sent, answered = map(int, re.search(r"(\d+) packets transmitted, (\d+) received", output).groups())
    assert answered == 5
    assert sent >= 9


def test_the_lab_from_the_command_line(flowkeel, root, tmp_path):
    up = flowkeel("lab", "up", root / "conf/edge.yaml", "--json")
    try:
        assert up.returncode == 0, up.stderr
        lab = Lab.attach(tmp_path / "lab")
        processes = [pid for host in lab.state.ports for pid in lab.processes(host)]
        server = json.loads(up.stdout)["server"]
        assert flowkeel("lab", "up", root / "conf/edge.yaml").returncode == 1
        ran = flowkeel("lab", "exec", "client", "--", "sh", "-c", "echo $0; pwd; exit 7", "--json")
        assert (ran.returncode, ran.stdout) == (7, f"--json\n{tmp_path}\n")
        assert flowkeel("lab", "exec", "nobody", "--", "true").returncode == 2

        lab.wait_ready()
        (chain,) = json.loads(flowkeel("status", "--json").stdout)["chains"]
        assert [function["name"] for function in chain["functions"]] == ["fw", "mon", "nat"]
        node = chain["functions"][2]["active"]
        assert flowkeel("lab", "crash", node).returncode == 0
        assert flowkeel("lab", "exec", "client", "--", "ping", "-c1", "-w30", server).returncode == 0
        assert f"nat moved from {node}" in flowkeel("history").stdout
    finally:
        assert flowkeel("lab", "down").returncode == 0
    assert [pid for pid in processes if start_time(pid)] == []
    assert not (tmp_path / "lab").exists()


def test_the_demo_shows_the_difference(flowkeel, root):
    result = flowkeel("demo", root / "conf/edge.yaml", "--connections", "100", "--json")
    assert result.returncode == 0, result.stderr
    on, off = (json.loads(result.stdout)[name] for name in ("protected", "unprotected"))
    assert (on["connections_open"], on["connections_broken"], on["state_lost"]) == (100, 0, [])
    assert on["gap_ms"] > 0
    assert on["protected_again_ms"] > 0
    assert off["connections_broken"] > 0
    assert "nat" in off["state_lost"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_an_interrupted_demo_leaves_nothing_running(root, tmp_path, eventually, how):
    command = [sys.executable, "-m", "flowkeel", "demo", root / "conf/edge.yaml"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        command, env=environment, stderr=subprocess.PIPE, text=True, process_group=0
    ) as demo:
        try:
            assert any("nat on" in line for line in demo.stderr)
            lab = Lab.attach(next(tmp_path.glob("*/lab")))
            eventually(lambda: len(lab.processes("client")) == 2)
            processes = [pid for host in lab.state.ports for pid in lab.processes(host)]
        finally:
            os.killpg(demo.pid, how)
        assert "Traceback" not in demo.stderr.read()
    eventually(lambda: not any(start_time(pid) for pid in processes))
    assert how == signal.SIGKILL or list(tmp_path.iterdir()) == []
