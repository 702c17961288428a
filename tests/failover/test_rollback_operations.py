"""What an operator does to rollback chains, and a backup that two of them share."""

from dataclasses import dataclass

import pytest

from flowkeel.lab.api import Lab
from flowkeel.programs import find_program
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover

# It numbers packets with a counter that it does not declare, and cannot bear one of 999 bytes.
CARELESS = """
#include <click/config.h>
#include <click/element.hh>
#include <unistd.h>
struct Careless : Element {
  const char* class_name() const override { return "Careless"; }
  const char* port_count() const override { return PORTS_1_1; }
  Packet* simple_action(Packet* packet) override {
    if (packet->length() == 999) _exit(1);
    if (packet->length() != 500) return packet;
    WritablePacket* changed = packet->uniqueify();
    changed->data()[499] = ++_count + getpid();
    return changed;
  }
  unsigned _count = 0;
};
EXPORT_ELEMENT(Careless)
"""
SEND = """
import socket, sys
for _ in range(int(sys.argv[3])):
    socket.socket(socket.AF_INET, socket.SOCK_DGRAM).sendto(bytes(int(sys.argv[2]) - 28), (sys.argv[1], 7001))
"""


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


def test_a_fatal_packet_and_a_replay_that_differs_are_reported(
    relaxed, compile_element, command, python, tmp_path
):
    (tmp_path / "careless.cc").write_text(CARELESS)
    compile_element(tmp_path / "careless.cc", "careless", bundled=True)
    (tmp_path / "f.click").write_text(
        "elementclass Function { input[0] -> c :: Careless -> [0]output; input[1] -> [1]output }"
    )
    mine = {"name": "mine", "click": "f.click", "packages": "careless.uo", "waive": "c"}
    lab = relaxed(mine, "nat", protection={"mode": "rollback", "snapshot_ms": 60_000}, spares=1, click=None)
    assert lab.run("client", "ping", "-c1", "-w30", lab.server).returncode == 0

    python(lab, "client", SEND, lab.server, "999", "1")
    assert lab.wait_for(lambda status: status.ready and status.quarantined).quarantined == 1
    assert "warning: 1 packet(s) crashed two masters" in command(lab, "status")

    python(lab, "client", SEND, lab.server, "500", "3")
    assert lab.run("client", "ping", "-c1", "-w30", lab.server).returncode == 0
    lab.wait_for(lambda status: status.ready and status.backup)
    lab.api.switchover("edge", "mine")
    assert not lab.wait_for(lambda status: status.diverged).protected
    assert "is not declared" in command(lab, "verify", status=1)
    kinds = {entry.kind for entry in lab.api.history()}
    assert kinds & {"quarantined", "diverged", "state_lost"} == {"quarantined", "diverged"}
