"""The firewall, inside a NAT, before and after it loses its server."""

import json
import sys

import pytest

from flowkeel.flow_schema import FlowFilter
from flowkeel.traffic.api import Traffic

from ..support import firewall_peer
from ..support.firewall_peer import BULK_PORT

pytestmark = pytest.mark.failover

PUBLIC, CLIENT6, SERVER6 = "198.18.2.254", "fd00:1::1", "fd00:2::1"
SIDES = {
    "inside": {"interface": "lan", "address": ["198.18.1.254/24", "fd00:1::fe/64"]},
    "outside": {"interface": "wan", "address": [f"{PUBLIC}/24", "fd00:2::fe/64"]},
}
RULES = f"""
reject with host-prohibited udp to @blocked port 9
accept outbound tcp to port {BULK_PORT} timeout 900 name "bulk"
reject outbound tcp to port 25
reject with admin-prohibited outbound udp to port 53
accept outbound
reject
"""


@pytest.mark.parametrize(("mode", "shards"), [("chain", 1), ("rollback", 2)])
def test_the_firewall_across_a_crash(
    relaxed, tmp_path, background, command, eventually, intact, mode, shards
):
    # Enough rules for a second page of counters.
    unused = "".join(f"drop to 198.19.{n // 256}.{n % 256}\n" for n in range(10_000))
    (tmp_path / "fw.rules").write_text(unused + RULES)
    (tmp_path / "blocked.txt").write_text("198.19.255.0/24\n")
    firewall = {"name": "fw", "type": "firewall", "rules": "fw.rules", "sets": {"blocked": "blocked.txt"}}
    forwards = [{"protocol": protocol, "port": 8080, "to": "198.18.1.1"} for protocol in ("tcp", "udp")]
    lab = relaxed(
        firewall | {"capacity": 2000},
        {"name": "nat", "type": "nat", "forwards": forwards},
        protection={"mode": mode},
        keys={"shards": shards} | SIDES,
        spares=1,
    )

    def peer(host):
        process = background(lab, host, sys.executable, firewall_peer.__file__)

        def ask(*request):
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        return ask

    def dropped(reason):
        return int(dict(map(str.split, lab.read("fw", "drops").splitlines())).get(reason, 0))

    def expect_progress():
        def moved():
            count, fault = server("progress")
            assert fault is None
            return count

        start = moved()
        eventually(lambda: moved() > start + 4e6)

    def check(traffic, at_port_9):
        expect_progress()
        assert dropped("out_of_window") == 0
        client("forge", lab.server, 20)
        eventually(lambda: dropped("out_of_window") >= 19)

        for asker, *request, error in (
            (client, "tcp", lab.server, 25, "ECONNREFUSED"),
            (client, "udp", lab.server, 53, "EHOSTUNREACH"),
            (client, "tcp", SERVER6, 25, "ECONNREFUSED"),
            (client, "udp", SERVER6, 53, "EACCES"),
            (server, "tcp", CLIENT6, 22, "ECONNREFUSED"),
            (server, "tcp", PUBLIC, 8080, "ECONNREFUSED"),
            (server, "udp", PUBLIC, 8080, "ECONNREFUSED"),
        ):
            before = dropped("rejected")
            assert asker("knock", *request) == error
            assert dropped("rejected") > before

        # The server's own error shows that it got all the fragments, and is let in as related.
        for address in (lab.server, SERVER6):
            before = dropped("rejected")
            assert client("knock", "udp", address, 10, 4000) == "ECONNREFUSED"
            assert dropped("rejected") == before
        assert client("knock", "udp", lab.server, 9) == at_port_9

        (bulk,) = lab.api.flows("edge", FlowFilter(function="fw", protocol="tcp", port=str(BULK_PORT)))
        assert 800_000 < bulk.expires_ms <= 900_000 * 1.25
        (counted,) = command(lab, "rules", "counters", "--used", "--json")["firewalls"]
        assert [rule["bytes"] > 4e6 for rule in counted["rules"] if rule["name"] == "bulk"] == [True]

        client("burst", lab.server, 3000)
        eventually(lambda: dropped("table_full") >= 500)
        assert sum("198.18." in line for line in lab.read("fw", "connections").splitlines()) == 2000
        traffic.open(10)
        expect_progress()
        assert dropped("out_of_window") <= 20
        lab.api.delete_flows("edge", FlowFilter(function="fw", protocol="udp", port=str(BULK_PORT)))

    client, server = peer("client"), peer("server")
    with Traffic(lab, connections=20) as traffic:
        server("sink")
        client("source", lab.server)
        check(traffic, "ECONNREFUSED")
        (tmp_path / "blocked.txt").write_text(f"{lab.server}\n")
        assert command(lab, "apply", tmp_path / "chain.yaml", "--json")["result"] == "updated"
        node = lab.wait_ready().function("fw").active
        lab.crash(node)
        lab.wait_ready(without=[node])
        check(traffic, "EHOSTUNREACH")
        assert "default drop" in command(lab, "rules", "counters", "-f", "fw").splitlines()[-1]
        sent, fault = client("finish")
        assert fault is None
        assert server("finish") == [sent, None]
        intact(traffic, added=20)
    if mode == "rollback":
        assert not lab.status().problems
