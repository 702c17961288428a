"""The DPDK elements on real DPDK, with software devices and no huge pages."""

import os
import subprocess
from pathlib import Path

import pytest

from .test_devices import Host, peer
from .test_hotswap import offer, swap

PATHS = {
    "in place": "Strip(14) -> CheckIPHeader -> EtherEncap(0x0800, 2:0:0:0:0:2, 2:0:0:0:0:1)",
    "shared": "t :: Tee; t[1] -> Queue -> Discard; t",
    "moved": "Unstrip(500) -> Strip(500)",
}


def eal(*devices, cores=1):
    # Threads may use every CPU, so that the tests run wherever they are put.
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:64]))
    lcores = ",".join(f"{core}@({cpus})" for core in range(cores))
    options = ["--no-huge", "-m", "128", "--no-pci", "--no-shconf", "--no-telemetry", "--lcores", lcores]
    return ["--dpdk", *options, *(f"--vdev={device}" for device in devices), "--"]


@pytest.fixture(autouse=True)
def runtime_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path))


# net_ring makes the driver use an ordinary pool, as a NIC does.
@pytest.mark.parametrize("others", [[], ["net_ring0"]], ids=["packed", "ordinary"])
@pytest.mark.parametrize("path", PATHS)
def test_forwarding_returns_every_mbuf(click, packets, others, path):
    frames = packets.frames(3000)
    packets.write("in.pcap", frames)
    graph = f"""DPDKInfo(511); FromDPDKDevice(net_pcap0) -> Counter(COUNT_CALL 3000 stop) -> {PATHS[path]}
                -> ToDPDKDevice(net_pcap0)"""
    click.succeed(graph, *eal("net_pcap0,rx_pcap=in.pcap,tx_pcap=out.pcap", *others))
    assert packets.read("out.pcap") == frames


def test_no_packet_waits_for_the_pools_pages(start):
    def resident(mbufs):
        graph = f"DPDKInfo({mbufs}); FromDPDKDevice(0, ACTIVE false) -> Discard"
        router = start(graph, *eal("net_null0"))
        assert router.control.read("version")
        pages = int(Path(f"/proc/{router.process.pid}/statm").read_text().split()[1])
        assert router.stop() == 0
        return pages * os.sysconf("SC_PAGE_SIZE")

    assert resident(32_767) - resident(511) > 30_000 * 2048


def test_jumbo_frames_span_mbufs(click, packets):
    frames = packets.frames(5, size=8000)
    packets.write("in.pcap", frames)
    graph = "DPDKInfo(511); FromDPDKDevice(0) -> Counter(COUNT_CALL 5 stop) -> ToDump(out.pcap, 0)"
    click.succeed(graph, *eal("net_pcap0,rx_pcap=in.pcap"))
    assert packets.read("out.pcap") == frames


def test_a_queue_on_each_core(click):
    graph = """DPDKInfo(2047); StaticThreadSched(b 1); DriverManager(pause 2);
               FromDPDKDevice(0) -> Counter(COUNT_CALL 9000 stop) -> x :: ToDPDKDevice(0);
               b :: FromDPDKDevice(0) -> Counter(COUNT_CALL 9000 stop) -> y :: ToDPDKDevice(0, TIMEOUT 1)"""
    counts = click.values(graph, "x.count y.count", *eal("net_null0", cores=2))
    assert min(map(int, counts)) > 8900


def test_one_element_deals_its_queues_out_to_threads(click, packets):
    frames = packets.frames(900)
    for queue in range(3):
        packets.write(f"in{queue}.pcap", frames[queue::3])
    device = (
        "net_pcap0,rx_pcap=in0.pcap,rx_pcap=in1.pcap,rx_pcap=in2.pcap,tx_pcap=out0.pcap,tx_pcap=out1.pcap"
    )
    graph = """DPDKInfo(2047); f :: FromDPDKDevice(0, N_QUEUES 3, MAXTHREADS 2, THREADOFFSET 1)
               -> t :: ToDPDKDevice(0, N_QUEUES -1);
               DriverManager(label again, wait 0.01, goto again $(lt $(t.count) 900))"""
    assert click.output(graph, "-h", "f.queue_counts", *eal(device, cores=2)).split() == ["300"] * 3
    # Queues 0 and 2 went to thread 1, and each thread sends on its own queue.
    assert packets.read("out0.pcap") == frames[1::3]
    assert sorted(packets.read("out1.pcap")) == sorted(frames[0::3] + frames[2::3])


@pytest.mark.parametrize(
    ("options", "queues"),
    [("", 1), ("MAXTHREADS -1", 2), ("MAXTHREADS 2, MAXQUEUES 1", 1), ("MINQUEUES 3", 3), ("-1, 4", 4)],
)
def test_the_number_of_queues(click, options, queues):
    graph = f"DPDKInfo(63); f :: FromDPDKDevice(0, {options}) -> Discard"
    assert click.values(graph, "f.nb_queues", "-q", *eal("net_null0", cores=2)) == [str(queues)]


def test_queue_numbers_are_painted(click, packets):
    packets.write("in.pcap", packets.frames(5))
    graph = """DPDKInfo(511); FromDPDKDevice(0, N_QUEUES 2, PAINT_QUEUE true) -> Counter(COUNT_CALL 10 stop)
               -> ToIPSummaryDump(-, FIELDS paint, HEADER false)"""
    paints = click.output(graph, *eal("net_pcap0,rx_pcap=in.pcap,rx_pcap=in.pcap")).split()
    assert sorted(paints) == ["0"] * 5 + ["1"] * 5


def test_a_receive_queue_that_nobody_polls_gets_a_warning(click):
    graph = "DPDKInfo(63); FromDPDKDevice(0, QUEUE 1) -> Discard; FromDPDKDevice(0, QUEUE {}) -> Discard"
    assert (
        "no element polls receive queue 0" in click.succeed(graph.format(2), "-q", *eal("net_null0")).stderr
    )
    assert "no element polls" not in click.succeed(graph.format(0), "-q", *eal("net_null0")).stderr


def test_handlers_about_the_port(click, packets):
    frames = packets.frames(5)
    packets.write("in.pcap", frames)
    graph = """DPDKInfo(511); f :: FromDPDKDevice(0, BURST 8) -> Counter(COUNT_CALL 5 stop)
               -> t :: ToDPDKDevice(0);
               DriverManager(pause, print $(f.hw_bytes) $(t.hw_bytes) $(f.xstats rx_good_packets),
                             print $(f.nb_rx_queues) $(f.nb_tx_queues) $(f.burst),
                             print $(f.speed) $(f.duplex) $(f.autoneg),
                             write f.reset_count, print $(f.count),
                             print f.xstats, print $(f.xstats nothing))"""
    result = click.succeed(graph, *eal("net_pcap0,rx_pcap=in.pcap,tx_pcap=out.pcap"))
    size = sum(map(len, frames))
    expected = [f"{size} {size} 5", "1 1 8", "10000 1 0", "0", "rx_good_packets[0] = 5"]
    assert result.stdout.splitlines()[:5] == expected
    assert "no statistic 'nothing'" in result.stderr


def test_a_port_that_may_be_missing(click):
    graph = """FromDPDKDevice(4, ALLOW_NONEXISTENT true) -> t :: ToDPDKDevice(4, ALLOW_NONEXISTENT true);
               InfiniteSource(LIMIT 3, STOP true) -> t"""
    assert click.values(graph, "t.count t.hw_count", *eal()) == ["0", "0"]


def test_ports_run_on_through_a_hot_swap(start, packets, eventually):
    frames = packets.frames(20)
    packets.write("in.pcap", frames)
    graph = "DPDKInfo(511); f :: FromDPDKDevice(0, {}) -> t :: ToDPDKDevice(0, {})"
    device = "net_pcap0,rx_pcap=in.pcap,rx_pcap=in.pcap,tx_pcap=out.pcap"
    router = start(graph.format("N_QUEUES 2", "BURST 256, TIMEOUT 999999"), "-R", *eal(device, cores=2))
    control = router.control
    eventually(lambda: control.number("f.count") == 40)
    assert control.number("t.count") == 0
    assert "cannot change the number of receive queues" in offer(control, graph.format("", ""))[1]
    swap(control, graph.format("MAXTHREADS 2", ""))
    # A port that had been restarted would read its files again.
    assert [control.number("f.count"), control.number("t.count")] == [40, 40]
    assert router.stop() == 0
    assert packets.read("out.pcap") == frames * 2


@pytest.fixture
def privileged_hosts():
    """Three network namespaces outside any user namespace, where the kernel lets root load BPF."""
    if subprocess.run(["unshare", "-n", "true"], check=False).returncode:
        pytest.skip("AF_XDP needs the machine's root")
    hosts = [Host("unshare", "-n", users=False) for _ in range(3)]
    yield hosts
    for host in hosts:
        host.close()


def test_kernel_tcp_through_af_xdp_across_a_hot_swap(privileged_hosts, start):
    middle, left, right = privileged_hosts
    for name, host, address in (("left", left, "198.18.0.1"), ("right", right, "198.18.0.2")):
        middle.shell(f"ip link add {name} up type veth peer name eth0 netns {host.pid}")
        host.shell(f"ethtool -K eth0 tx off; ip link set eth0 up; ip address add {address}/24 dev eth0")
    graph = "DPDKInfo(16383); f :: FromDPDKDevice(0) -> ToDPDKDevice(1); FromDPDKDevice(1) -> ToDPDKDevice(0)"
    devices = eal("net_af_xdp0,iface=left", "net_af_xdp1,iface=right")
    router = start(graph, "-R", *devices, prefix=middle.prefix)
    for _ in range(2):
        receiver = right.spawn(*peer("receive_stream", "198.18.0.2"))
        assert left.run(*peer("send_stream", "198.18.0.2", 2_000_001)) == receiver.stdout.readline()
        receiver.wait()
        swap(router.control, graph)
    assert router.control.number("f.count") > 4_000_000 // 1500
    assert router.stop() == 0
    assert "xdp" not in middle.shell("ip link show left")


def test_memif_between_processes_and_a_dead_peer(start, packets, eventually, tmp_path):
    frames = packets.frames(500) + packets.frames(3, size=8000)
    packets.write("in.pcap", frames)
    device = f"net_memif0,socket={tmp_path}/memif,socket-abstract=no,role="
    server = start(
        "DPDKInfo(4095); FromDPDKDevice(0) -> d :: ToDump(out.pcap, 0)",
        *eal(device + "server"),
    )
    client = start(
        """DPDKInfo(4095); f :: FromDump(in.pcap, ACTIVE false) -> t :: ToDPDKDevice(0);
           s :: InfiniteSource(LIMIT 5000, BURST 32, ACTIVE false) -> t""",
        *eal(device + "client"),
    )
    control = client.control
    eventually(lambda: control.read("t.carrier") == "1")
    control.write("f.active true")
    eventually(lambda: server.control.number("d.count") == len(frames))
    assert server.stop() == 0
    assert packets.read("out.pcap") == frames

    control.write("s.active true")
    eventually(lambda: control.number("s.count") == 5000)
    assert control.number("t.dropped") > 0
    assert client.stop() == 0


@pytest.mark.parametrize(
    ("graph", "arguments", "cause"),
    [
        ("FromDPDKDevice(0) -> Discard", [], "start the driver with --dpdk"),
        ("FromDPDKDevice(3) -> Discard", eal("net_null0"), "no DPDK port 3; DPDK found 0 (net_null0)"),
        ("DPDKInfo(63); a, b :: FromDPDKDevice(0, 0); a, b -> Discard", eal("net_null0"), "both use receive"),
        ("DPDKInfo(999999); FromDPDKDevice(0) -> Discard", eal("net_ring0"), "more memory with -m"),
        ("Idle", [*eal(), "-j2"], "-j 2 needs as many DPDK cores"),
        ("Idle", eal("net_nothing0"), "needs that driver's package"),
        ("Idle", [*eal()[:-1], "--nothing", "--"], "refuses one of the arguments"),
        ("Idle", ["--dpdk", "--no-huge", "--no-pci", "-l", "127", "--"], "cannot use the cores"),
        ("Idle", [*eal()[:-1], "-m", "99999999", "--"], "Lower -m"),
        ("FromDPDKDevice(0) -> Discard", eal(), "Add a --vdev, or take out --no-pci"),
        ("FromDPDKDevice(lo) -> Discard", eal(), "reach it with --vdev=net_af_xdp0,iface=lo"),
        ("FromDPDKDevice(0) -> Discard", eal("net_af_xdp0,iface=missing0"), "no network device is named"),
        ("FromDPDKDevice(0, THREADOFFSET 1) -> Discard", eal("net_null0"), "more cores with -l"),
        ("FromDPDKDevice(0, MODE vmdq) -> Discard", [], "MODE: 'vmdq' is not supported"),
        (
            "DPDKInfo(63); Idle -> ToDPDKDevice(0, N_QUEUES 2)",
            eal("net_pcap0,tx_pcap=out.pcap"),
            "needs transmit queue 1, but the device has 1. Lower N_QUEUES",
        ),
    ],
)
def test_errors_name_the_mend(click, graph, arguments, cause):
    result = click.run("-e", graph, *arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr


# These stand in for the machine's own files, in a mount namespace.
NO_HUGE_PAGES = "mount -t tmpfs none /sys/kernel/mm"
PCI_DEVICE = "mount -t tmpfs none /sys/bus/pci/devices; mkdir /sys/bus/pci/devices/0000:7f:00.0;"


@pytest.mark.parametrize(
    ("machine", "arguments", "cause"),
    [
        (NO_HUGE_PAGES, [word for word in eal() if word != "--no-huge"], "no huge pages are free. Reserve"),
        ("mount -t tmpfs none /sys/bus/pci/devices", eal(), "no such PCI device"),
        (
            PCI_DEVICE + "ln -s ../ixgbe /sys/bus/pci/devices/0000:7f:00.0/driver",
            eal(),
            "bound to the kernel's ixgbe driver; run `dpdk-devbind.py --bind vfio-pci 0000:7f:00.0`",
        ),
        (
            PCI_DEVICE + "ln -s ../vfio-pci /sys/bus/pci/devices/0000:7f:00.0/driver",
            eal(),
            "Take --no-pci out",
        ),
        (
            "ip link add name near type veth",
            eal("net_af_xdp0,iface=near,queue_count=2"),
            "near has too few queues",
        ),
        (
            "ip link add name near type veth",
            eal("net_af_xdp0,iface=near"),
            "no permission for AF_XDP: run as root",
        ),
    ],
    ids=["huge pages", "no device", "not bound", "no pci", "queues", "permission"],
)
def test_errors_that_lie_with_the_machine(click, machine, arguments, cause):
    click.command = [
        "unshare",
        "-Urnm",
        "sh",
        "-ec",
        f'PATH=$PATH:/sbin; {machine}; exec "$@"',
        "sh",
        *click.command,
    ]
    port = 0 if "veth" in machine else "0000:7f:00.0"
    assert cause in click.refusal(f"DPDKInfo(8191); FromDPDKDevice({port}) -> Discard", *arguments)


def test_nat_rate_example(click, packets, root):
    udp = bytes.fromhex("0400 0035 0008 0000")
    packets.write("flows.pcap", [packets.ETHERNET + packets.ip(udp, protocol=17)] * 64)
    graph = (root / "conf/nat-rate.click").read_text().replace("131071", "1023")
    device = "net_pcap0,rx_pcap=flows.pcap,infinite_rx=1"
    assert float(click.output(graph, "WARM_UP=0", "MEASURE=0.1", *eal(device))) > 0
