"""The example NAT, with real kernels and tools on both sides, before and after its server dies."""

import json
import re
import shutil

import pytest
import yaml

from flowkeel.programs import find_program
from flowkeel.traffic.api import Traffic

from ..support.gateway_peer import ECHO_PORT, Peer

pytestmark = pytest.mark.failover

INSIDE, OWN, ROUTER = "198.18.1.254", "198.18.2.254", "198.18.2.1"
POOL = [f"198.18.3.{number}" for number in range(4)]
NARROW = 1300


def output(lab, host, program, *arguments):
    result = lab.run(host, find_program(program), *map(str, arguments))
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def finds_the_narrow_link(lab, client, name):
    output(lab, "client", "ip", "route", "flush", "cache")
    assert "mtu" not in output(lab, "client", "ip", "route", "get", lab.server)
    assert client.ask("tcp", lab.server, ECHO_PORT, name).partition(":")[0] in POOL
    assert f"mtu {NARROW}" in output(lab, "client", "ip", "route", "get", lab.server)
    output(lab, "client", "ip", "route", "flush", "cache")
    assert f"Resume: pmtu {NARROW} hops 3" in output(lab, "client", "tracepath", "-n", "-m4", lab.server)


def traces_the_route(lab):
    for method in ("--udp", "--icmp", "--module=default"):
        text = output(lab, "client", "traceroute", method, "-n", "-q2", "-N1", "-m4", lab.server)
        assert re.findall(r"^ \d +[* ]*([\d.]+) ", text, re.MULTILINE) == [INSIDE, ROUTER, lab.server], text


@pytest.mark.parametrize(("mode", "shards"), [("chain", 2), ("rollback", 1)])
def test_paths_hairpins_and_forwards_across_a_crash(
    start_lab, root, tmp_path, background, intact, mode, shards
):
    chain = yaml.safe_load((root / "conf/office.yaml").read_text())
    chain |= {"protection": {"mode": mode, "profile": "relaxed"}, "shards": shards}
    forwards = chain["functions"][-1]["forwards"]
    forwards.append(forwards[0] | {"address": POOL[1]})
    shutil.copy(root / "conf/office.rules", tmp_path)
    (tmp_path / "office.yaml").write_text(json.dumps(chain))
    lab = start_lab(tmp_path / "office.yaml", spares=1)
    # Only the router knows of the narrow link, so TCP's segment size does not give it away.
    output(lab, "router", "ip", "route", "add", lab.server, "dev", "eth1", "mtu", "lock", NARROW)
    for host in ("router", "server"):  # Linux rations its ICMP errors.
        output(lab, host, "sh", "-c", "echo 0 > /proc/sys/net/ipv4/icmp_ratemask")
    client, server = (Peer(background(lab, host, *Peer.COMMAND)) for host in ("client", "server"))
    assert [peer.process.stdout.readline() for peer in (client, server)] == ["ready\n"] * 2

    def connections(names):
        """How the forward's server sees connections from outside and inside, opened on first use."""
        ends = [(address, 80, name) for address in (OWN, POOL[1]) for name in names]
        outer = [server.ask("tcp", *end) for end in ends]
        inner = [client.ask("tcp", *end) for end in ends]
        assert {seen.partition(":")[0] for seen in outer} == {lab.server}
        assert {seen.partition(":")[0] for seen in inner} == {public}
        return outer + inner

    def works(when):
        finds_the_narrow_link(lab, client, when)
        traces_the_route(lab)
        output(lab, "client", "ping", "-c1", "-w30", OWN)

    with Traffic(lab, connections=20) as traffic:
        works("before")
        public = client.ask("tcp", lab.server, ECHO_PORT).partition(":")[0]
        before = connections(range(4))

        node = lab.wait_ready().function("nat").active
        lab.crash(node)
        lab.wait_ready(without=[node])

        assert connections(range(4)) == before
        connections(range(4, 8))
        works("after")
        intact(traffic)
