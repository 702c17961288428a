"""What an operator does to rollback chains, and a backup that two of them share."""

from dataclasses import dataclass

import pytest

from flowkeel.lab.api import Lab
from flowkeel.programs import find_program
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover


def test_moves_lose_nothing_and_the_commands_know_the_roles(relaxed, command, numbered_udp, intact):
    lab = relaxed(protection={"mode": "rollback"}, spares=1)
    (status,) = command(lab, "status", "--json")["chains"]
    assert [status[key] for key in ("mode", "master", "logger", "backup")] == ["rollback", "n1", "n2", "n3"]
    assert [(f["active"], f["replicas"]) for f in status["functions"]] == [("n1", ["n2"])] * 3
    with numbered_udp(lab):
        assert "master: n3, logger: n2, backup: n1" in command(lab, "switchover", "nat")
        assert lab.api.switchover("edge", "fw", "n1").chain.master == "n1"
    with Traffic(lab, connections=30, port=7100) as traffic:
        assert lab.api.drain("n2").roles == 0
        lab.api.undrain("n2")
        lab.crash("controller")
        lab.power_on("controller")
        lab.wait_for(lambda status: status.ready and status.backup == "n2")
        assert (lab.api.failover("edge", "n1").master, lab.status().logger) == ("n2", "n3")
        intact(traffic)
    kinds = [entry.kind for entry in lab.api.history()]
    assert (kinds.count("moved"), kinds.count("promoted"), kinds.count("state_lost")) == (3, 1, 0)


@dataclass
class SecondPath:
    """The same two hosts, with a server address that the client reaches through the second chain."""

    lab: Lab
    server = "198.18.2.2"

    def __post_init__(self):
        ip = find_program("ip")
        assert (
            self.lab.run("server", ip, "address", "add", f"{self.server}/24", "dev", "eth0").returncode == 0
        )
        assert self.lab.run("client", ip, "route", "add", self.server, "via", "198.18.1.253").returncode == 0

    def command(self, host, argv):
        return self.lab.command(host, argv)


def test_two_masters_share_one_backup(relaxed, command, intact, root, tmp_path):
    lab = relaxed(protection={"mode": "rollback"}, spares=3)
    text = (root / "conf/edge-rollback.yaml").read_text().replace("name: edge", "name: guest")
    text = text.replace(".254/", ".253/").replace("mode: rollback", "mode: rollback, profile: relaxed")
    (tmp_path / "guest.yaml").write_text(text)
    command(lab, "apply", tmp_path / "guest.yaml")

    def both(without=()):
        return {name: lab.wait_ready(chain=name, without=without) for name in ("edge", "guest")}

    with Traffic(lab, connections=30) as edge, Traffic(SecondPath(lab), connections=30) as guest:
        assert {seen.partition(":")[0] for seen in guest.baseline.mappings.values()} == {"198.18.2.253"}
        for name in ("edge", "guest"):
            before = both()
            (backup,) = {status.backup for status in before.values()}
            assert len({status.master for status in before.values()}) == 2
            assert all(backup in status.spares for status in before.values())
            lab.crash(before[name].master)
            assert both(without=[before[name].master])[name].master == backup
            intact(edge)
            intact(guest)
