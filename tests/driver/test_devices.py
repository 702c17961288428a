"""FromDevice and ToDevice on veths, in unprivileged namespaces:

left (eth0) --- (left) middle (right) --- (eth0) right
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

WIRE = """a :: FromDevice(left, PROMISC true) -> big :: Classifier({longest}/00%01, {longest}/01%01, -);
          big[0,1] -> oversized :: Discard; big[2] -> out :: ToDevice(right);
          FromDevice(right, PROMISC true) -> Queue -> ToDevice(left)"""
# The EtherType is for local experiments, so no kernel answers it.
FRAME = bytes.fromhex("020000000001 020000000002 88b5") + bytes(range(50))


class Host:
    """A network namespace, which lasts as long as the process that holds it."""

    def __init__(self, *unshare, users=True):
        self.processes = []
        self.prefix = ()
        holder = self.spawn(*unshare, "sh", "-c", "echo ready; exec cat")
        self.pid = holder.pid
        self.prefix = (
            "nsenter",
            "--preserve-credentials",
            *(["-U"] if users else []),
            "-n",
            "-t",
            str(self.pid),
        )
        # Without link-local addresses, the kernel sends nothing of its own accord.
        self.shell("echo 1 > /proc/sys/net/ipv6/conf/default/addr_gen_mode")

    def spawn(self, *command):
        """Returns once the command has printed its first line."""
        process = subprocess.Popen(
            [*self.prefix, *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.processes.append(process)
        assert process.stdout.readline() == "ready\n"
        return process

    def run(self, *command):
        environment = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
        return subprocess.check_output([*self.prefix, *command], text=True, timeout=60, env=environment)

    def shell(self, script):
        return self.run("sh", "-ec", script)

    def send(self, *frames, count=1, device="eth0"):
        self.run(*peer("send_frames", device, count, *(frame.hex() for frame in frames)))

    def close(self):
        for process in self.processes:
            process.kill()
            process.communicate()


def peer(*arguments):
    return [sys.executable, "-IS", Path(__file__).with_name("veth_peer.py"), *map(str, arguments)]


class Network:
    def __init__(self, start):
        self.middle = Host("unshare", "-Urn")
        self.left, self.right = (Host(*self.middle.prefix, "unshare", "-n") for _ in range(2))
        self.start = lambda graph: start(graph, prefix=self.middle.prefix)
        for name, host in (("left", self.left), ("right", self.right)):
            self.middle.shell(f"ip link add {name} up type veth peer name eth0 netns {host.pid}")
            host.shell("ip link set eth0 up")

    def address(self, left, right, mtu):
        self.middle.shell(f"ip link set left mtu {mtu}; ip link set right mtu {mtu}")
        for host, address in ((self.left, left), (self.right, right)):
            suffix = "/64 nodad" if ":" in address else "/24"
            host.shell(f"ip link set eth0 mtu {mtu}; ip address add {address}{suffix} dev eth0")


@pytest.fixture
def network(start):
    if subprocess.run(["unshare", "-Urn", "true"], check=False).returncode:
        pytest.skip("user namespaces are not allowed here")
    network = Network(start)
    yield network
    for host in (network.left, network.right, network.middle):
        host.close()


@pytest.mark.parametrize(
    ("left", "right", "mtu"),
    [("198.18.0.1", "198.18.0.2", 1500), ("198.18.0.1", "198.18.0.2", 9000), ("fd00::1", "fd00::2", 1500)],
)
def test_kernel_tcp_and_udp_with_offloads_on(network, eventually, left, right, mtu):
    network.address(left, right, mtu)
    router = network.start(WIRE.format(longest=mtu + 14))

    receiver = network.right.spawn(*peer("receive_stream", right))
    assert network.left.run(*peer("send_stream", right, 8_000_001)) == receiver.stdout.readline()
    receiver = network.right.spawn(*peer("receive_datagrams", right, 4))
    network.left.run(*peer("send_datagrams", right, 3704, 1201))
    assert receiver.stdout.readline().split() == ["1201", "1201", "1201", "101"]

    assert [router.control.number(name) for name in ("oversized.count", "a.offload_drops")] == [0, 0]
    counters = network.right.shell("nstat -asz TcpInCsumErrors IpExtInCsumErrors").split()
    assert counters[2::3] == ["0", "0"]
    eventually(router.sleeps)


def test_vlan_tags_are_kept_and_outgoing_frames_ignored(network, packets, eventually):
    tags = ("", "8100 a005", "8100 0000", "88a8 0007 8100 0009")
    frames = [FRAME[:12] + bytes.fromhex(tag) + FRAME[12:] for tag in tags]
    router = network.start("FromDevice(left) -> d :: ToDump(in.pcap) -> ToDevice(left)")
    network.middle.send(FRAME, device="left")
    network.left.send(*frames)
    eventually(lambda: router.control.number("d.count") >= len(frames))
    assert router.stop() == 0
    assert packets.read("in.pcap") == frames


def test_bursts_wait_in_the_ring_and_the_excess_is_counted(network, eventually):
    control = network.start("f :: FromDevice(left, ACTIVE false) -> Discard").control
    network.left.send(FRAME, count=6000)
    control.write("f.active true")
    eventually(lambda: control.number("f.count") + control.number("f.kernel_drops") == 6000)
    assert 4096 <= control.number("f.count") < 6000


@pytest.mark.parametrize("path", ["", "-> Queue"], ids=["push", "pull"])
@pytest.mark.parametrize(
    ("host", "device"), [("middle", "right"), ("right", "eth0")], ids=["down", "no-carrier"]
)
def test_link_failure_neither_spins_nor_wedges(network, start, eventually, path, host, device):
    router = network.start(
        f"""s :: InfiniteSource(\\<{FRAME.hex()}>, LIMIT 0, BURST 25) {path} -> t :: ToDevice(right);
            f :: FromDevice(right) -> Discard"""
    )
    far = start("f :: FromDevice(eth0) -> Discard", prefix=network.right.prefix).control
    control = router.control

    getattr(network, host).shell(f"ip link set {device} down")
    control.write("s.limit 1000")
    eventually(lambda: control.number("t.drops") + control.number("t.count") == 1000)
    eventually(router.sleeps)

    getattr(network, host).shell(f"ip link set {device} up")
    eventually(lambda: "state UP" in network.middle.shell("ip link show right"))
    eventually(lambda: "state UP" in network.right.shell("ip link show eth0"))
    control.write("s.limit 1700")
    eventually(lambda: far.number("f.count") == 700)
    network.right.send(FRAME)
    eventually(lambda: control.number("f.count") == 1)
    assert control.number("t.drops") + control.number("t.count") == 1700


def test_refused_frames_do_not_take_their_batch_along(network, start, packets, eventually):
    # Too short; too long for this end; and too long only for the far end, which the kernel finds out.
    network.right.shell("ip link set eth0 mtu 1000")
    refused = [FRAME[:10], FRAME + bytes(2000), FRAME + bytes(1200)]
    good = [FRAME + bytes([n]) for n in range(150)]
    packets.write("in.pcap", [frame for n in range(150) for frame in (refused[n % 3], good[n])])
    far = start("FromDevice(eth0) -> d :: ToDump(out.pcap)", prefix=network.right.prefix)
    control = network.start("FromDump(in.pcap) -> t :: ToDevice(right)").control
    eventually(lambda: far.control.number("d.count") == 150)
    assert [control.number("t.count"), control.number("t.drops")] == [150, 150]
    assert far.stop() == 0
    assert packets.read("out.pcap") == good


def test_mtu_raised_while_running(network, eventually):
    graph = "FromDevice(left) -> c :: Counter -> t :: ToDevice(right)"
    control = network.start(graph).control
    network.address("198.18.0.1", "198.18.0.2", 9000)
    network.left.send(FRAME.ljust(9014, b"x"))
    eventually(lambda: control.number("t.count") == 1)
    assert control.number("c.byte_count") == 9014


@pytest.mark.parametrize(
    "element",
    [
        "FromDevice(netmap:eth0) -> Discard",
        'Idle -> ToDevice("vale0:1")',
        "FromDevice(eth0, METHOD NETMAP) -> Discard",
        "Idle -> ToDevice(eth0, METHOD NETMAP)",
        "FromNetmapDevice(netmap:eth0) -> Discard",
        "Idle -> t :: ToNetmapDevice(netmap:eth0)",
        "NetmapInfo",
    ],
)
def test_netmap_is_refused_by_name(click, element):
    assert "the bundled driver does not support netmap" in click.refusal(element, "--check")
