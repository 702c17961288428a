"""The example NAT gateway, as a `click:` function, loses its server under each protection."""

import json
import re
import shutil

import pytest
import yaml

from flowkeel.traffic.api import Traffic

from ..support.gateway_peer import CLOSED_PORT, ECHO_PORT, Peer

pytestmark = pytest.mark.failover

PUBLIC = "198.18.2.254"


@pytest.mark.parametrize(("mode", "shards"), [("chain", 1), ("chain", 3), ("rollback", 1), ("rollback", 3)])
def test_the_gateway_survives_a_crash(start_lab, root, tmp_path, background, intact, mode, shards):
    conf = shutil.copytree(root / "conf", tmp_path / "conf")
    chain = yaml.safe_load((conf / "gateway.yaml").read_text())
    chain["protection"] = {"mode": mode, "profile": "relaxed"}
    if shards > 1:
        # The port forward changes the inside port, and the firewall must get both directions in one shard.
        chain |= {"shards": shards, "service_ports": [80, ECHO_PORT]}
    (conf / "gateway.yaml").write_text(json.dumps(chain))
    lab = start_lab(conf / "gateway.yaml", spares=1)
    client, server = (Peer(background(lab, host, *Peer.COMMAND)) for host in ("client", "server"))
    assert [peer.process.stdout.readline() for peer in (client, server)] == ["ready\n"] * 2

    def shift():
        return int(re.search(r"seq (\S+)", lab.read("nat", "control.table"))[1])

    def ping():
        result = lab.run("client", "ping", "-c1", "-w30", "-e7", lab.server)
        assert result.returncode == 0, result.stdout
        return [line.partition(" exp")[0] for line in lab.read("nat", "pings.table").splitlines()]

    with Traffic(lab, connections=100) as traffic:
        forwarded = server.ask("tcp", PUBLIC, 80)
        assert forwarded.startswith(f"{lab.server}:")
        pings = ping()
        assert client.ask("fetch_until_told", lab.server) == "True"
        before = shift()
        assert before > 0

        node = lab.wait_ready().function("nat").active
        lab.crash(node)
        lab.wait_ready(without=[node])

        assert client.ask("stop") == "True"
        assert shift() > before
        assert server.ask("tcp", PUBLIC, 80) == forwarded
        assert ping() == pings
        assert client.ask("udp", lab.server, ECHO_PORT, 100).startswith(f"{PUBLIC}:")
        assert client.ask("udp", lab.server, CLOSED_PORT, 100) == "refused"
        intact(traffic)
    if mode == "rollback":
        assert not lab.status().problems
