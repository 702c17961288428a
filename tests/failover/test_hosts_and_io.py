"""Chains on DPDK, and on a mixture of hosts."""

from pathlib import Path

import pytest

from flowkeel.lab.machine import is_privileged
from flowkeel.traffic.api import Traffic

MODES = ["chain", "rollback"]
LIBRARY = """elementclass Masquerade {
    patterns :: IPRewriterPatterns(public 198.18.2.254 20000-29999# - -);
    rw :: IPRewriter(pattern public 0 1, drop);
    input[0] -> [0]rw[0] -> [0]output;
    input[1] -> [1]rw[1] -> [1]output;
}"""
REWRITING = """require(library masquerade.click)
elementclass Function { input[0,1] => inner :: Masquerade => [0,1]output }"""


def crash_the_nat(lab):
    node = lab.wait_ready().function("nat").active
    lab.crash(node)
    return lab.wait_ready(without=[node]).function("nat").active


def command_line(pid):
    return Path(f"/proc/{pid}/cmdline").read_text().split("\0")


@pytest.mark.parametrize(
    ("mode", "io"),
    [("chain", {"driver": "af_xdp"}), ("rollback", {"driver": "af_packet", "queues": 2})],
    ids=["af_xdp", "two queues of af_packet"],
)
def test_a_chain_on_dpdk_survives_a_crash(relaxed, intact, router_pid, upstream, mode, io):
    configuration = (upstream[0] / "include/click/config-userlevel.h").read_text() if upstream else ""
    if upstream and "#define HAVE_DPDK 1" not in configuration:
        pytest.skip("this host was built without DPDK")
    if io["driver"] == "af_xdp" and not is_privileged():
        pytest.skip("AF_XDP loads a BPF program, which a user namespace may not")
    lab = relaxed("fw", "nat", protection={"mode": mode}, keys={"io": {"type": "dpdk", **io}}, spares=0)
    assert f"--vdev=net_{io['driver']}0,iface=lan" in " ".join(command_line(router_pid(lab, "n1")))
    with Traffic(lab, connections=30) as traffic:
        node = lab.wait_ready().function("nat").active
        lab.crash(node)
        lab.wait_for(lambda status: status.forwarding and node not in status.nodes)
        intact(traffic)


@pytest.mark.parametrize("mode", MODES)
def test_state_passes_between_hosts(package, relaxed, intact, router_pid, tmp_path, mode):
    prefix = package[0]
    (tmp_path / "masquerade.click").write_text(LIBRARY)
    (tmp_path / "nat.click").write_text(REWRITING)
    nat = {"name": "nat", "click": "nat.click"}
    keys = {"hosts": {"n1": "bundled", "n3": "bundled"}}
    lab = relaxed(
        "fw", "mon", nat, protection={"mode": mode}, keys=keys, click=prefix, nodes=["n1", "n2", "n3", "n4"]
    )
    upstream = [command_line(router_pid(lab, node))[0] == str(prefix / "bin/click") for node in lab.nodes]
    assert upstream == [False, True, False, True]
    if is_privileged():
        assert (
            lab.run("n2", "ss", "--packet", "--memory").stdout.count(f"rb{8 << 20},") == 3
        )  # Linux doubles it.
    with Traffic(lab, connections=100) as traffic:
        classes = []
        for node in ("n4", "n3", "n4"):
            lab.wait_ready()
            lab.api.switchover("edge", "nat", node)
            classes.append(lab.read("nat", "inner/rw.class").strip())
            intact(traffic)
        assert classes[::2] == ["FlowkeelIPRewriter"] * 2
        assert lab.api.verify("edge").problems == []
        for _ in range(2):
            crash_the_nat(lab)
            intact(traffic)
