"""FabricDevice at both ends of a veth pair, in a namespace of its own."""

import subprocess

import pytest

from .wire import read_capture, write_capture

VETH = """echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6
    ip link add near up type veth peer name far; ip link set far up; exec "$@" """
GRAPH = """
FromDump(in.pcap) -> near :: FabricDevice(near) -> echoed :: Counter -> Discard;
Idle -> far :: FabricDevice(far, MTU 100) -> arrived :: Counter -> ToDump(out.pcap);
DriverManager(label again, wait 0.01s, goto again $(lt $(arrived.count) %d),
              print $(echoed.count), print $(near.drops), print $(far.drops), stop)
"""


def frame(number, payload):
    return bytes(12) + b"\x88\xb5" + bytes([number]) * payload


def test_frames_cross_in_order_and_those_that_do_not_fit_are_counted(host):
    if subprocess.run(["unshare", "-Urn", "true"], check=False).returncode != 0:
        pytest.skip("this machine does not allow user namespaces")
    fitting = [frame(number, number + 1) for number in range(100)]
    write_capture(host.folder / "in.pcap", [(1, one) for one in (frame(0, 2000), frame(0, 101), *fitting)])
    result = subprocess.run(
        ["unshare", "-Urn", "sh", "-c", VETH, "sh", *host.command(GRAPH % len(fitting))],
        cwd=host.folder,
        env=host.environment,
        capture_output=True,
        text=True,
        timeout=60,
        check=True,
    )
    assert " ".join(result.stdout.split()) == "0 refused 1 too_long 0 refused 0 too_long 1"
    assert read_capture(host.folder / "out.pcap") == fitting


@pytest.mark.parametrize(
    ("arguments", "cause"), [("absent0", "there is no interface absent0"), ("absent0, MTU 67", "MTU")]
)
def test_bad_arguments_are_refused_by_name(host, arguments, cause):
    assert cause in host.refusal(f"FabricDevice({arguments})", ports=1)
