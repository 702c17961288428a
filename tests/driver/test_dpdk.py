"""The DPDK elements on real DPDK, with software devices and no huge pages."""

import os

import pytest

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
    ],
)
def test_errors_name_the_mend(click, graph, arguments, cause):
    assert cause in click.refusal(graph, *arguments)


def test_nat_rate_example(click, packets, root):
    udp = bytes.fromhex("0400 0035 0008 0000")
    packets.write("flows.pcap", [packets.ETHERNET + packets.ip(udp, protocol=17)] * 64)
    graph = (root / "conf/nat-rate.click").read_text().replace("131071", "1023")
    device = "net_pcap0,rx_pcap=flows.pcap,infinite_rx=1"
    assert float(click.output(graph, "WARM_UP=0", "MEASURE=0.1", *eal(device))) > 0
