"""ScanGuard and Sharing in real graphs."""

import json
import os
import subprocess
from contextlib import closing

import pytest

from .hosts import Wait
from .pair import IN, OUT, RefusedError, Router, eventually
from .wire import CLIENT, CLIENT6, SERVER, SERVER6, tcp, udp

SYN = 2


@pytest.mark.parametrize(("scanner", "target"), [(SERVER, CLIENT), (SERVER6, CLIENT6)])
def test_a_scanner_is_blocked_for_a_time(host, scanner, target):
    probes = [tcp(scanner, (target[0], port), SYN) for port in range(1, 6)]
    answer = udp(target, scanner)
    steps = [*((IN, probe) for probe in probes), (IN, probes[0]), (OUT, answer), Wait(4), (IN, probes[0])]
    result = host.play("ScanGuard(SCAN_TARGETS 3, SCAN_PERIOD 1, BLOCK 2)", steps, "drops", "blocked")
    assert result.outputs == [[answer], [*probes[:3], probes[0]]]
    assert (result.drops, result.handlers["blocked"]) == ({"scan": 3}, "")


def test_a_flood_is_cut_off_until_its_period_ends(host):
    flood, other = udp(SERVER, (CLIENT[0], 5000)), udp(SERVER, (CLIENT[0], 5001))
    steps = [*[(IN, flood)] * 5, (IN, other), Wait(2), (IN, flood)]
    result = host.play("ScanGuard(FLOOD_PACKETS 3)", steps, "drops", gap=1)
    assert (result.outputs[1], result.drops) == ([*[flood] * 3, other, flood], {"flood": 2})


class Instances(Router):
    def status(self, function="a"):
        return json.loads(self.read(f"{function}/Sharing.status"))


@pytest.fixture
def two_guards(host):
    """In one router, on a loopback address of their own. Only `a` sees a scan."""
    address = f"127.77.{os.getpid() >> 8 & 255}.{os.getpid() % 250 + 1}"
    graph = ""
    for number, name in enumerate("ab"):
        probe = tcp(SERVER, (CLIENT[0], number + 1), SYN).hex()
        graph += f"""{name} :: ScanGuard(SCAN_TARGETS 1);
                     {name}/Sharing :: Sharing({address}:{7700 + number});
                     Idle -> {name} -> Discard;  {name}[1] -> Discard;
                     InfiniteSource(\\<{probe}>, LIMIT 1) -> [1]a;"""
    command = host.command(graph + "Idle -> [1]b;", "-u", "control")
    with subprocess.Popen(command, cwd=host.folder, env=host.environment) as process:
        try:
            with closing(Instances("n1", process, str(host.folder / "control"))) as router:
                eventually(lambda: router.status("b")["active"])
                yield router
        finally:
            process.kill()


def test_a_roster_makes_two_instances_share(two_guards):
    router = two_guards
    eventually(lambda: router.read("a.blocked") == SERVER[0])
    assert router.read("b.blocked") == ""
    members = [
        {"seat": seat, "incarnation": own["incarnation"], "address": own["address"]}
        for seat, own in enumerate(map(router.status, "ab"))
    ]
    roster = {"version": 1, "epoch": 1, "key": "ab" * 16, "members": members}
    for bad, cause in (
        ({"key": "ab"}, "32 hexadecimal"),
        ({"members": members[:1] * 2}, "a seat of its own"),
    ):
        with pytest.raises(RefusedError, match=cause):
            router.write("a/Sharing.roster", json.dumps(roster | bad))
    for name in "ab":
        router.write(f"{name}/Sharing.roster", json.dumps(roster))
    eventually(lambda: router.read("b.blocked") == SERVER[0])
    router.write("b.unblock", SERVER[0])
    eventually(lambda: router.read("a.blocked") == "")


@pytest.mark.parametrize(
    ("element", "cause"),
    [
        ("ScanGuard(DIRECTION up)", "DIRECTION: expected"),
        ("ScanGuard(FLOOD_PER port)", "FLOOD_PER: expected"),
        ("ScanGuard(EXEMPT nobody)", "EXEMPT"),
    ],
)
def test_a_bad_argument_gives_its_cause(host, element, cause):
    assert cause in host.refusal(element)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("127.0.0.1", "ADDRESS: expected A.B.C.D:PORT"),
        ("127.0.0.1:7700, MULTICAST 127.0.0.1:7600", "a group in 224.0.0.0/4"),
        ("127.0.0.1:7700, LOG_LIMIT 1", "LOG_LIMIT is from 256 KiB"),
        ("127.0.0.1:7700", "name it FUNCTION/Sharing"),
    ],
)
def test_sharing_refuses_with_the_cause(host, arguments, cause):
    assert cause in host.refusal(f"Sharing({arguments})", ports=0)
