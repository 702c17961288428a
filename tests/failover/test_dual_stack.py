"""IPv6, fragments and VLAN tags through whole chains, across a crash."""

import json
import shutil
import sys

import pytest
import yaml

from flowkeel.chain.composer import virtual_ether
from flowkeel.chain.loader import load_chain
from flowkeel.lab.state import SWITCH
from flowkeel.programs import find_program
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover

ECHO_PORT = "7100"
LONGEST_PAYLOAD = {4: 65_507, 6: 65_479}


@pytest.fixture
def variant(root, tmp_path):
    """Writes conf/dual-stack.yaml with some keys changed."""

    def write(mode="chain", **keys):
        chain = yaml.safe_load((root / "conf/dual-stack.yaml").read_text())
        shutil.copy(root / "conf/edge.rules", tmp_path)
        path = tmp_path / "chain.yaml"
        path.write_text(json.dumps(chain | {"protection": {"mode": mode, "profile": "relaxed"}} | keys))
        return path

    return write


@pytest.fixture
def peer(root):
    return ["env", f"PYTHONPATH={root}", sys.executable, "-Sm", "tests.failover.datagram_peer"]


def output(lab, host, *argv):
    result = lab.run(host, *argv, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def crash(lab, node):
    lab.crash(node)
    lab.wait_ready(without=[node])


@pytest.mark.parametrize(("mode", "shards"), [("chain", 1), ("rollback", 2)])
def test_ipv6_and_fragments_survive_a_crash(start_lab, variant, peer, background, intact, mode, shards):
    lab = start_lab(variant(mode, shards=shards), spares=2 if mode == "rollback" else 1, far_mtu=1400)
    assert background(lab, "server", *peer, "echo", ECHO_PORT).stdout.readline() == "ready\n"
    ends = {4: (lab.state.client, lab.server), 6: (lab.state.client6, lab.server6)}

    def check_datagrams():
        for version, (client, server) in ends.items():
            for size in (4096, LONGEST_PAYLOAD[version]):
                echoed = output(lab, "client", *peer, "exchange", client, server, ECHO_PORT, str(size))
                assert echoed == "8\n", (version, size)
        # The router's "packet too big" must come back through the firewall.
        output(lab, "client", find_program("ip"), "-6", "route", "flush", "cache")
        assert "mtu=1400" in lab.run("client", "ping", "-c1", "-w30", "-Mdo", "-s1452", lab.server6).stdout
        output(lab, "client", "ping", "-c1", "-w30", "-s1452", lab.server6)
        expired = lab.run("client", "ping", "-nc1", "-w30", "-t1", lab.server6).stdout
        assert "From fd00:1::fe icmp_seq=1 Time exceeded" in expired
        # A hairpin: out through the NAT, answered by the outside gateway, and back in.
        output(lab, "client", "ping", "-c1", "-w30", "-s3000", "198.18.2.254")

    with Traffic(lab, connections=30, server=lab.server6) as traffic:
        check_datagrams()
        status = lab.wait_ready()
        crash(lab, status.master if mode == "rollback" else status.function("fw").active)
        check_datagrams()
        # Now the node that holds the outside's addresses.
        status = lab.wait_ready()
        crash(lab, status.logger if mode == "rollback" else status.function("nat").active)
        intact(traffic)
        assert output(lab, "client", *peer, "exchange", *ends[6], ECHO_PORT, "4096") == "8\n"


def test_an_ipv6_only_chain_with_a_narrow_outside_on_a_snooping_switch(start_lab, variant, intact):
    inside = {"interface": "lan", "address": "fd00:1::fe/64"}
    outside = {"interface": "wan", "address": "fd00:2::fe/64", "mtu": 1300}
    functions = [{"name": "fw", "type": "firewall", "rules": "edge.rules"}]
    lab = start_lab(variant(inside=inside, outside=outside, functions=functions), spares=1)
    assert lab.server == lab.server6
    output(lab, SWITCH, find_program("ip"), "link", "set", "lan", "type", "bridge", "mcast_snooping", "1")
    with Traffic(lab, connections=10) as traffic:
        crash(lab, lab.active("fw"))
        intact(traffic)
    groups = output(lab, SWITCH, find_program("bridge"), "mdb", "show")
    assert f"port {lab.state.ports[lab.active('fw')]['lan']} grp ff02::1:ff00:fe " in groups
    refused = lab.run("client", "ping", "-nc1", "-w30", "-Mdo", "-s1400", lab.server).stdout
    assert "From fd00:1::fe icmp_seq=1 Packet too big: mtu=1300" in refused


@pytest.mark.parametrize("mode", ["chain", "rollback"])
def test_tagged_frames_cross_a_chain_on_a_trunk(start_lab, variant, peer, mode):
    """A lab's own hosts would need 802.1Q devices, so this chain is applied beside an untagged one."""
    functions = [{"name": "fw", "type": "firewall", "rules": "edge.rules"}]
    lab = start_lab(variant(mode, functions=functions), spares=1)
    sides = {
        name: {"interface": "lan", "vlan": 10 * n, "address": [f"198.18.{n}.254/24", f"fd00:{n}::fe/64"]}
        for n, name in enumerate(("inside", "outside"), 1)
    }
    bundle = load_chain(variant(mode, name="trunk", functions=functions, **sides)).bundle
    lab.api.apply(bundle)
    cross = [*peer, "cross_vlans", *(virtual_ether(bundle.chain, side) for side in sides)]
    output(lab, "client", find_program("ip"), "link", "set", "eth0", "promisc", "on")

    node = lab.wait_ready(chain="trunk").function("fw").active
    assert output(lab, "client", *cross, "out", "in").split() == ["20", "10"] * 2
    lab.crash(node)
    lab.wait_ready(chain="trunk", without=[node])
    # The firewall lets these in only if it still knows their flows.
    assert output(lab, "client", *cross, "in", "out").split() == ["10", "20"] * 2
