"""FromHost, ToHost and KernelTun, with the kernels of unprivileged namespaces."""

# ruff: noqa: F811 (`network` is an imported fixture)

import pytest

from .test_devices import network, peer  # noqa: F401 (a fixture)

TAPS = """FromHost(a, {}) -> a :: ToHost(b);
          FromHost(b) -> Queue -> ToHost(a)"""
TUNS = """near :: KernelTun(198.18.0.1/24, DEVNAME a); far :: KernelTun(198.18.9.1/24, DEVNAME b);
          near -> far -> Queue -> near"""


def join(network, address):
    """Gives device b to another host, so that the graph is the only way between the two."""
    network.middle.shell(f"ip link set dev b netns {network.right.pid}")
    network.right.shell(f"ip link set dev b up; ip address add {address} dev b")


def assert_stream_passes(network, address):
    receiver = network.right.spawn(*peer("receive_stream", address))
    assert network.middle.run(*peer("send_stream", address, 2_000_001)) == receiver.stdout.readline()


@pytest.mark.parametrize(
    ("graph", "far"),
    [
        (TAPS.format("198.18.0.1/24"), "198.18.0.2/24"),
        (TAPS.format("DST6 fd00::1/64"), "fd00::2/64 nodad"),
        (TUNS, "198.18.0.2/24"),
    ],
    ids=["tap", "tap-ipv6", "tun"],
)
def test_kernel_tcp_passes_through_the_graph(network, eventually, graph, far):
    network.middle.shell("echo 0 > /proc/sys/net/ipv6/conf/default/accept_dad")
    router = network.start(graph)
    join(network, far)
    assert_stream_passes(network, far.partition("/")[0])
    eventually(router.sleeps)


def test_settings_reach_the_kernel_and_go_with_the_router(network):
    router = network.start("""
        AddressInfo(me 198.18.0.1/25 02:00:00:00:00:07);
        f :: FromHost(a, me, ETHER me, MTU 9000, GATEWAY 198.18.0.9) -> Discard;
        t :: KernelTun(198.18.1.1/255.255.255.0, MTU 1280) -> Discard""")
    assert [router.control.read(f"{name}.dev_name") for name in "ft"] == ["a", "tun0"]
    tap, tun = (network.middle.shell(f"ip address show dev {name}") for name in ("a", "tun0"))
    assert all(text in tap for text in (",UP", "mtu 9000", "02:00:00:00:00:07", "inet 198.18.0.1/25"))
    assert all(text in tun for text in (",UP", "mtu 1280", "inet 198.18.1.1/24"))
    assert "default via 198.18.0.9 dev a" in network.middle.shell("ip route")
    assert router.stop() == 0
    assert "198.18" not in network.middle.shell("ip address")


def test_what_the_kernel_cannot_take_is_counted(network, packets, eventually):
    whole, long = packets.ip().hex(), packets.ip(bytes(1000)).hex()
    control = network.start(f"""
        t :: KernelTun(198.18.1.1/24, MTU 1000) -> Discard;
        FromHost(a) -> Discard;
        InfiniteSource(\\<{whole}>, LIMIT 5), InfiniteSource(\\<{long}>, LIMIT 2) -> t;
        InfiniteSource(text, LIMIT 1) -> t;
        InfiniteSource(short, LIMIT 4) -> h :: ToHost(a)""").control
    eventually(lambda: (control.number("t.drops"), control.number("h.drops")) == (3, 4))
    eventually(lambda: network.middle.shell("grep tun0 /proc/net/dev").split()[2] == "5")


def test_a_deleted_device_leaves_the_router_idle(network, eventually):
    router = network.start("f :: FromHost(a) -> Discard")
    network.middle.shell("ip link delete dev a")
    assert router.control.read("f.dev_name") == "a"
    eventually(router.sleeps)


def test_a_hot_swap_keeps_the_devices_and_a_failed_one_changes_nothing(network, start):
    graph = "FromHost(a, 198.18.0.1/24, MTU {0}) -> ToHost(a); KernelTun(198.18.1.1/24, MTU {0}) -> Discard"
    control = start(graph.format(1400), "-R", prefix=network.middle.prefix).control
    before = network.middle.shell("ip -o link | grep 'mtu 1400'")
    assert len(before.splitlines()) == 2
    assert control.ask(f"WRITE hotconfig {graph.format(1300)}; FromDevice(absent) -> Discard")[0] != 200
    assert network.middle.shell("ip -o link | grep 'mtu 1400'") == before
    control.write(f"hotconfig Idle -> Discard; {graph.format(1300)}")
    control.read("version")
    assert network.middle.shell("ip -o link | grep 'mtu 1300'") == before.replace("mtu 1400", "mtu 1300")


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ("Idle -> ToHost", "needs the DEVNAME of a FromHost"),
        ("FromHost(a) -> ToHost(b)", "no FromHost(b)"),
        ("FromHost(a, DST6 fd00::1) -> Discard", "DST6"),
        ("FromHost(a-name-that-is-too-long) -> Discard", "at most 15 characters"),
        ("KernelTun(198.18.0.1/24, 198.18.1.1) -> Discard", "198.18.1.1 is not in 198.18.0.1/24"),
        ("KernelTun(198.18.0.1/24, ETHER 02:00:00:00:00:01) -> Discard", "ETHER"),
    ],
)
def test_bad_arguments_are_refused_before_a_device_is_made(click, graph, cause):
    assert cause in click.refusal(graph, "--check")


def test_a_device_that_cannot_be_had_is_explained(network, driver):
    def refusal(graph, prefix=""):
        return network.middle.shell(f"! {prefix} {driver} -q -e '{graph}' 2>&1")

    assert "a device of another kind" in refusal("FromHost(left) -> Discard")
    assert "another element or program has it" in refusal("FromHost(a), FromHost(a) -> Discard")
    assert "CAP_NET_ADMIN" in refusal("FromHost(a) -> Discard", "unshare -U")
