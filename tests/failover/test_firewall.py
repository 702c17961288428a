"""The firewall, inside a NAT, before and after it loses its server."""

import json
import sys

import pytest

from flowkeel.traffic.api import Traffic

from ..support import firewall_peer

pytestmark = pytest.mark.failover

PUBLIC = "198.18.2.254"
RULES = """
drop to @blocked
reject outbound tcp to port 25
reject with admin-prohibited outbound udp to port 53
accept outbound
reject
"""


@pytest.mark.parametrize(("mode", "shards"), [("chain", 1), ("rollback", 2)])
def test_the_firewall_across_a_crash(relaxed, tmp_path, background, eventually, intact, mode, shards):
    (tmp_path / "fw.rules").write_text(RULES)
    (tmp_path / "blocked.txt").write_text("198.19.255.0/24\n")
    firewall = {"name": "fw", "type": "firewall", "rules": "fw.rules", "sets": {"blocked": "blocked.txt"}}
    forwards = [{"protocol": protocol, "port": 8080, "to": "198.18.1.1"} for protocol in ("tcp", "udp")]
    lab = relaxed(
        firewall | {"capacity": 200},
        {"name": "nat", "type": "nat", "forwards": forwards},
        protection={"mode": mode},
        keys={"shards": shards},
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
        start, _ = server("progress")
        _, fault = eventually(lambda: (now := server("progress"))[0] > start + 4e6 and now or now[1] and now)
        assert fault is None

    def check(traffic):
        expect_progress()
        assert dropped("out_of_window") == 0
        client("forge", lab.server, 20)
        eventually(lambda: dropped("out_of_window") == 20)

        for asker, *request, error in (
            (client, "tcp", lab.server, 25, "ECONNREFUSED"),
            (client, "udp", lab.server, 53, "EHOSTUNREACH"),
            (server, "tcp", PUBLIC, 8080, "ECONNREFUSED"),
            (server, "udp", PUBLIC, 8080, "ECONNREFUSED"),
        ):
            before = dropped("rejected")
            assert asker("knock", *request) == error
            assert dropped("rejected") > before

        client("burst", lab.server, 1000)
        eventually(lambda: dropped("table_full") >= 800)
        assert lab.read("fw", "count").strip() == "200"
        traffic.open(10)
        expect_progress()

    client, server = peer("client"), peer("server")
    with Traffic(lab, connections=20) as traffic:
        server("sink")
        client("source", lab.server)
        check(traffic)
        node = lab.wait_ready().function("fw").active
        lab.crash(node)
        lab.wait_ready(without=[node])
        check(traffic)
        sent, fault = client("finish")
        assert fault is None
        assert server("finish") == [sent, None]
        intact(traffic, added=20)
    if mode == "rollback":
        assert not lab.status().problems
