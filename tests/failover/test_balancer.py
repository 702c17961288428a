"""The load balancer between the kernel's own TCP and UDP, through changes and a crash."""

import json
import sys
from pathlib import Path

import pytest

from flowkeel.flow_schema import FlowFilter

pytestmark = pytest.mark.failover

SCRIPT = str(Path(__file__).with_name("balanced.py"))
A, B, C = 8001, 8002, 8003
CAPACITY = 512
SIDES = {
    "inside": {"interface": "lan", "address": ["198.18.1.254/24", "fd00:1::fe/64"]},
    "outside": {"interface": "wan", "address": ["198.18.2.254/24", "fd00:2::fe/64"]},
}
# By the clients' side: their host and the backends', and each service address with the backends' address.
PLACES = {
    "outside": ("server", "client", {"198.18.2.254": "198.18.1.1", "fd00:2::fe": "fd00:1::1"}),
    "inside": ("client", "server", {"198.18.2.100": "198.18.2.1", "fd00:9::1": "fd00:2::1"}),
}


def chain(mode, clients, weights):
    """Probes must find their way through a firewall or a NAT, in the right shard."""
    checks = {"tcp": {"type": "tcp"}, "udp": {"type": "udp", "send": " are you there?"}}
    services = [
        {
            "name": f"{protocol}{number}",
            "address": address,
            "protocol": protocol,
            "port": 80,
            "check": check | {"interval_ms": 250, "fall": 8},
            "backends": [
                {"address": host, "port": port, "weight": weight} for port, weight in weights.items()
            ],
        }
        for number, (address, host) in enumerate(PLACES[clients][2].items())
        for protocol, check in checks.items()
    ]
    balancer = {
        "name": "lb",
        "type": "balancer",
        "clients": clients,
        "services": services,
        "capacity": CAPACITY,
    }
    firewall = {"name": "fw", "type": "firewall", "rules": "in.rules", "capacity": 8192}
    return SIDES | {
        "name": "front",
        "protection": {"mode": mode, "profile": "relaxed"},
        "shards": 2,
        "service_ports": [f"{A}-{C}"],
        "functions": [firewall, balancer]
        if clients == "outside"
        else [balancer, {"name": "nat", "type": "nat"}],
    }


@pytest.mark.parametrize(("mode", "clients"), [("chain", "outside"), ("rollback", "inside")])
def test_connections_stay_on_their_backends(
    mode, clients, start_lab, tmp_path, background, command, eventually
):
    path = tmp_path / "front.yaml"
    path.write_text(json.dumps(chain(mode, clients, {A: 1, B: 1})))
    (tmp_path / "in.rules").write_text("accept inbound\n")
    lab = start_lab(path, spares=1)
    near, far, addresses = PLACES[clients]
    users = background(lab, near, sys.executable, SCRIPT, "clients", *addresses)

    def serve(port):
        process = background(lab, far, sys.executable, SCRIPT, "backend", str(port))
        assert process.stdout.readline()
        return process

    def tell(line):
        print(line, file=users.stdin, flush=True)
        return json.loads(users.stdout.readline())

    def used(answer):
        return {*answer["tcp"], *answer["udp"]}

    def rows(port, protocol=""):
        lines = map(str.split, lab.read("lb", "backends").splitlines())
        return [row for row in lines if row[0].startswith(protocol) and row[1].endswith(f":{port}")]

    def states(port, protocol=""):
        return {row[3] for row in rows(port, protocol)}

    def healthy(port):
        return {(row[3], row[5]) for row in rows(port)} == {("up", "ok")}

    def listed(**filters):
        return list(lab.api.flows("front", FlowFilter(function="lb", **filters)))

    def refusals():
        drops = dict(map(str.split, lab.read("lb", "drops").splitlines()))
        return int(drops.get("table_full", 0))

    def burst(low, high):
        """Returns how many of its flows found room. Each of the others must be counted."""
        before = refusals()
        result = lab.run(near, sys.executable, SCRIPT, "burst", next(iter(addresses)), str(low), str(high))
        assert result.returncode == 0, result.stderr
        eventually(lambda: len(listed(port=f"{low}-{high}")) + refusals() - before == high - low + 1)
        return len(listed(port=f"{low}-{high}"))

    serve(A), serve(B)
    eventually(lambda: healthy(A) and healthy(B))
    first = tell("open first")
    assert used(first) == {A, B}

    # From here on, hashing alone would give A nothing. Nothing listens at C.
    path.write_text(json.dumps(chain(mode, clients, {A: 0, B: 1, C: 10})))
    command(lab, "apply", path)
    eventually(lambda: states(C) == {"down"})
    # Half of the first connections are in the IPv4 table.
    admitted = burst(20_000, 20_999)
    assert admitted == CAPACITY - len(first["tcp"])
    assert tell("ask first") == first

    node = lab.wait_ready().function("lb").active
    lab.crash(node)
    lab.wait_ready(without=[node])
    assert (states(A), states(B), states(C)) == ({"draining"}, {"up"}, {"down"})
    assert sum(int(row[4]) for row in rows(A, "tcp")) == first["tcp"].count(A)
    assert burst(21_000, 21_099) == 0
    assert tell("ask first") == first

    flows = listed(protocol="tcp")
    backends = [flow.inside if clients == "outside" else flow.outside for flow in flows]
    assert sorted(backend.port for backend in backends) == sorted(first["tcp"])
    assert {
        (flow.state, str(flow.translated.address), flow.translated.port, str(backend.address))
        for flow, backend in zip(flows, backends, strict=True)
    } == {("established", service, 80, host) for service, host in addresses.items()}
    assert (
        command(lab, "flows", "delete", "-f", "lb", "--port", "20000-20999", "--json")["deleted"] == admitted
    )
    assert sum(int(row[4]) for row in rows(B, "udp")) == first["udp"].count(B)
    assert used(tell("open second")) == {B}

    third = serve(C)
    eventually(lambda: healthy(C))
    assert C in tell("open third")["udp"]
    assert tell("close first") == first
    eventually(lambda: states(A, "tcp") == {"drained"})
    third.kill()
    eventually(lambda: states(C) == {"down"})
    assert used(tell("open fourth")) == {B}
    command(lab, "verify", "front")
