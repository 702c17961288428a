"""The example NAT, with real kernels and tools on both sides, before and after its server dies."""

import json
import random
import re
import sys
from collections import Counter

import pytest
import yaml

from flowkeel.flow_schema import FlowFilter
from flowkeel.programs import find_program
from flowkeel.traffic.api import Traffic

from ..elements.ipfix import decode
from ..elements.wire import fragments, udp
from ..support.gateway_peer import CLOSED_PORT, ECHO_PORT, Peer
from .test_flows import COLLECTOR, LISTEN, lines

pytestmark = pytest.mark.failover

INSIDE, OWN, ROUTER = "198.18.1.254", "198.18.2.254", "198.18.2.1"
POOL = [f"198.18.3.{number}" for number in range(4)]
NARROW = 1300
PAYLOAD = random.Random(1).randbytes(4096)

# Sends IP packets as they are. Given a UDP port, it repeats them until an answer comes there, and prints it.
SEND = """
import socket, sys
raw = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
own = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
own.bind(("", port := int(sys.argv[1])))
own.settimeout(1)
for _ in range(30):
    for packet in map(bytes.fromhex, sys.argv[2:]):
        raw.sendto(packet, (socket.inet_ntoa(packet[16:20]), 0))
    try:
        sys.exit(print(own.recv(65536).hex()) if port else None)
    except TimeoutError:
        pass
sys.exit("no answer")
"""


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


def send(lab, host, packets, port=0):
    result = lab.run(host, sys.executable, "-c", SEND, str(port), *(packet.hex() for packet in packets))
    assert result.returncode == 0, result.stderr
    return bytes.fromhex(result.stdout)


def echoes_reordered(lab, host, source, destination):
    """Sends 4 KB with the first fragment last. Returns the source as the other end saw it."""
    pieces = fragments(udp(source, destination, PAYLOAD), 1200, random.randrange(1, 1 << 16))
    seen, _, data = send(lab, host, [pieces[n] for n in (3, 1, 2, 0)], source[1]).partition(b" ")
    assert data == PAYLOAD
    address, port = seen.decode().split(":")
    return address, int(port)


def drops(lab):
    return Counter({line.split()[0]: int(line.split()[1]) for line in lab.read("nat", "drops").splitlines()})


@pytest.mark.parametrize(("mode", "shards"), [("chain", 2), ("rollback", 1)])
def test_paths_hairpins_and_forwards_across_a_crash(
    start_lab, root, tmp_path, background, command, eventually, intact, mode, shards
):
    chain = yaml.safe_load((root / "conf/office.yaml").read_text())
    chain |= {"protection": {"mode": mode, "profile": "relaxed"}, "shards": shards}
    forwards = chain["functions"][-1]["forwards"]
    forwards.append(forwards[0] | {"address": POOL[1]})
    rules = (root / "conf/office.rules").read_text() + f"accept inbound udp to any port {ECHO_PORT}\n"
    (tmp_path / "office.rules").write_text(rules)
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
        assert client.ask("udp", lab.server, CLOSED_PORT, 10) == "refused"
        assert echoes_reordered(lab, "server", (lab.server, 6100), (OWN, 80)) == (lab.server, 6100)
        mapped = echoes_reordered(lab, "client", (lab.state.client, 6100), (lab.server, ECHO_PORT))
        filtered = drops(lab)["filtered"]
        send(lab, "router", [udp((ROUTER, ECHO_PORT), mapped)])
        eventually(lambda: drops(lab)["filtered"] == filtered + 1)
        return mapped

    with Traffic(lab, connections=20) as traffic:
        forwards.append(forwards[0] | {"protocol": "udp"})
        (tmp_path / "office.yaml").write_text(json.dumps(chain))
        assert command(lab, "apply", tmp_path / "office.yaml", "--json")["result"] == "updated"
        mapped = works("before")
        public = client.ask("tcp", lab.server, ECHO_PORT).partition(":")[0]
        before = connections(range(4))

        node = lab.wait_ready().function("nat").active
        lab.crash(node)
        lab.wait_ready(without=[node])

        assert connections(range(4)) == before
        connections(range(4, 8))
        assert works("after") == mapped
        assert client.ask("udp", OWN, 80, 4000).partition(":")[0] == public
        intact(traffic)


@pytest.mark.parametrize("mode", ["chain", "rollback"])
def test_a_burst_that_fills_the_table_evicts_nothing_across_a_crash(
    relaxed, mode, background, command, eventually, intact, tmp_path
):
    capacity, host_limit, connections = 200, 100, 20
    nat = {"name": "nat", "type": "nat", "capacity": capacity, "host_limit": host_limit}
    lab = relaxed(nat, protection={"mode": mode})
    listener = background(lab, "controller", sys.executable, "-c", LISTEN, "4739", str(tmp_path / "ipfix"))
    assert listener.stdout.readline()
    # Only now, so that the collector gets the first templates.
    chain = json.loads((tmp_path / "chain.yaml").read_text()) | {"functions": [nat | {"ipfix": COLLECTOR}]}
    (tmp_path / "chain.yaml").write_text(json.dumps(chain))
    assert command(lab, "apply", tmp_path / "chain.yaml", "--json")["result"] == "updated"

    def burst(host, count):
        """One packet from each of so many new ports. Returns the refusals."""
        before, held = drops(lab), int(lab.read("nat", "count"))
        sources = [(f"198.18.1.{host}", next(ports)) for _ in range(count)]
        send(lab, "client", [udp(source, (lab.server, ECHO_PORT)) for source in sources])

        def refusals():
            new = drops(lab) - before
            return {reason: new[reason] for reason in ("host_limit", "table_full") if new[reason]}

        eventually(lambda: sum(refusals().values()) + int(lab.read("nat", "count")) - held == count)
        return refusals()

    def table():
        return {(str(f.inside), str(f.translated)) for f in lab.api.flows("edge")}

    def events():
        messages = [(sender, bytes.fromhex(data)) for sender, data in lines(tmp_path / "ipfix")]
        return Counter(
            (r["nat_event"], r.get("nat_quota_exceeded_event")) for r in decode(messages, tmp_path)
        )

    ports = iter(range(2000, 9000))
    with Traffic(lab, connections=connections, idle=True) as traffic:
        assert burst(101, 150) == {"host_limit": 150 - host_limit}
        room = capacity - host_limit - connections
        assert burst(102, 500) == {"table_full": 500 - room}
        full = table()
        assert len(full) == capacity
        intact(traffic)
        eventually(lambda: json.loads(lab.read("nat", "export"))["waiting"] == 0)

        node = lab.wait_ready().function("nat").active
        lab.crash(node)
        lab.wait_ready(without=[node])

        assert burst(101, 50) == {"host_limit": 50}
        assert burst(103, 500) == {"table_full": 500}
        assert table() == full
        assert lab.api.delete_flows("edge", FlowFilter(address="198.18.1.101")) == {"nat": host_limit}
        assert burst(101, 150) == {"host_limit": 150 - host_limit}
        intact(traffic)

    seen = eventually(lambda: (found := events())["8", None] == capacity + host_limit and found)
    assert seen["9", None] == host_limit
    assert min(seen["13", "2"], seen["13", "3"]) >= 2, "each kind of refusal, from each node"
