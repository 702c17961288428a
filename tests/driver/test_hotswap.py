"""Replacing a running graph through the hotconfig handler."""

import os

import pytest

from .test_devices import FRAME, network  # noqa: F401 (a fixture)

# Each of the hundred packets of flows.pcap is a flow of its own.
METER = """{source} -> Strip(14) -> CheckIPHeader -> {name} :: Monitor({options}) -> Discard;
           Idle -> [1]{name}[1] -> Discard;"""


def meter(source="Idle", name="m", options=""):
    return METER.format(source=source, name=name, options=options)


def offer(control, graph, handler="hotconfig"):
    control.socket.sendall(f"WRITEDATA {handler} {len(graph)}\r\n{graph}".encode())
    return control.reply()


def swap(control, graph):
    code, message = offer(control, graph)
    assert code == 200, message


@pytest.fixture
def metered(start, packets, eventually):
    frames = [packets.ETHERNET + packets.ip(source=f"198.18.0.{host}") for host in range(1, 101)]
    packets.write("flows.pcap", frames)
    control = start(meter("FromDump(flows.pcap)"), "-R").control
    eventually(lambda: control.number("m.count") == 100)
    return control


def test_there_is_no_hotconfig_without_the_flag(start):
    assert offer(start("Idle").control, "Idle")[0] == 511


@pytest.mark.parametrize(
    ("graph", "count", "warning"),
    [
        (meter(), 100, ""),
        (meter(options="CAPACITY 100"), 100, ""),
        (meter(options="CAPACITY 60"), 60, "m.flows is kept in part: 40 of its entries did not fit"),
        (meter(name="other") + "m :: Counter; Idle -> m -> Idle", 0, "the state of m is not kept"),
    ],
    ids=["same", "smaller", "too small", "renamed"],
)
def test_declared_state_is_kept_or_reported(metered, graph, count, warning):
    swap(metered, graph)
    assert metered.read("config") == graph
    assert metered.number("m.count") == count
    warnings = metered.read("hotswap_warnings")
    assert warning in warnings if warning else not warnings


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ("\nIdle -> -> Idle", "config:2:"),
        ("\nCountr", "config:2: undeclared element or unknown element class 'Countr'"),
        ("\nIdle -> Queue(x) -> Idle", "config:2: Queue@2 :: Queue: CAPACITY"),
        (meter() + "\nFromDevice(missing0) -> Discard", "config:3: FromDevice@"),
        ("Script(TYPE DRIVER, stop); InfiniteSource(STOP true) -> ToDevice(missing0)", "no network device"),
    ],
)
def test_a_bad_graph_changes_nothing(metered, graph, cause):
    before = metered.read("config")
    code, message = offer(metered, graph)
    assert code == 520
    assert cause in message
    assert metered.read("config") == before
    assert metered.number("m.count") == 100
    swap(metered, meter())
    assert metered.number("m.count") == 100


def test_hotcheck_swaps_nothing(metered):
    assert offer(metered, "s :: Script(stop)", "hotcheck")[0] == 200
    assert offer(metered, "FromDevice(missing0) -> Discard", "hotcheck")[0] == 520
    assert metered.number("m.count") == 100


def test_clients_stay_connected_and_later_commands_reach_the_new_graph(start):
    own = "ControlSocket(TCP, 0, LOCALHOST true{})"
    router = start("first :: " + own.format(""), "-R")
    port = router.control.number("first.port")
    other = router.connect(("127.0.0.1", port))
    router.control.socket.sendall(
        f"WRITE hotconfig second :: {own.format(', READONLY true')}\r\n".encode() + b"READ second.port\r\n"
    )
    assert [router.control.reply()[0], router.control.reply()[0]] == [200, 200]
    assert int(router.control.data()) == port
    assert other.read("second.class") == "ControlSocket"
    assert other.ask("WRITE stop")[0] == 530
    assert router.connect().read("second.name") == "second"
    assert router.stop() == 0
    assert not router.path.exists()


def test_a_graph_swaps_itself_and_handlers_are_read_from_the_last(click):
    graph = """c :: Counter; Idle -> c -> Idle;
               Script(writeq hotconfig 'InfiniteSource(LIMIT $N, STOP true) -> c :: Counter -> Discard')"""
    assert click.output(graph, "-R", "N=7", "-h", "c.count") == "7\n"


def test_the_flat_configuration_can_be_swapped_in(metered):
    swap(metered, meter())
    swap(metered, metered.read("flatconfig"))
    assert metered.number("m.count") == 100


def test_threads_that_call_handlers_do_not_hold_up_a_swap(start):
    graph = """StaticThreadSched(s 1, t 2, u 1);
               s :: InfiniteSource -> q :: Queue -> t :: Unqueue -> c :: Counter -> Discard;
               u :: Script(label again, set n $(c.count), write q.reset_counts, wait 0, goto again)"""
    router = start(graph, "-R", "-j3")
    for number in range(20):
        swap(router.control, f"{graph} // {number}")
        assert router.control.read("config").endswith(f"// {number}")
    assert router.stop() == 0


@pytest.mark.parametrize("options", ["", ", PROMISC true, FRAMES 64"], ids=["same ring", "new ring"])
def test_frames_that_wait_at_a_device_pass_to_the_new_graph(network, start, packets, eventually, options):  # noqa: F811
    frames = [FRAME + number.to_bytes(2) for number in range(500)]
    far = start("FromDevice(eth0) -> d :: ToDump(out.pcap)", prefix=network.right.prefix)
    graph = "FromDevice(left, ACTIVE false{}) -> ToDevice(right)"
    control = start(graph.format(""), "-R", prefix=network.middle.prefix).control
    network.left.send(*frames[:450])
    assert offer(control, graph.format(options) + "; Idle -> ToDevice(missing0)")[0] == 520
    swap(control, graph.format(options))
    network.left.send(*frames[450:499])
    swap(control, f"Idle; f :: FromDevice(left{options}) -> t :: ToDevice(right)")
    eventually(lambda: control.number("t.count") == 499)
    network.left.send(frames[499])
    eventually(lambda: far.control.number("d.count") >= 500)
    assert far.stop() == 0
    assert packets.read("out.pcap") == frames


def test_a_device_that_was_made_anew_is_opened_anew(network, start, eventually):  # noqa: F811
    graph = "f :: FromDevice(left) -> Discard"
    control = start(graph, "-R", prefix=network.middle.prefix).control
    network.middle.shell(
        f"ip link del left; ip link add left up type veth peer name eth0 netns {network.left.pid}"
    )
    network.left.shell("ip link set eth0 up")
    swap(control, graph)
    eventually(lambda: "state UP" in network.left.shell("ip link show eth0"))
    network.left.send(FRAME)
    eventually(lambda: control.number("f.count") == 1)


@pytest.mark.parametrize("handler", ["hotcheck", "hotconfig"])
def test_a_pipe_with_no_peer_is_refused(start, tmp_path, handler):
    os.mkfifo(pipe := tmp_path / "pipe")
    control = start("old :: Idle", "-R").control
    for graph in [
        f"FromDump({pipe}) -> Discard",
        f"FromIPSummaryDump({pipe}) -> Discard",
        f"Idle -> ToDump({pipe})",
        f"Idle -> ToIPSummaryDump({pipe}, FIELDS ip_src)",
        f"Idle -> IPPrint(OUTFILE {pipe}) -> Discard",
        f"Script(init x $(cat {pipe}))",
    ]:
        code, message = offer(control, graph, handler)
        assert (code, "nothing is at the other end" in message) == (520, True), message
    assert control.read("old.class") == "Idle"


@pytest.mark.parametrize(
    "writer",
    ["ToDump({}, UNBUFFERED true)", "IPPrint(OUTFILE {}) -> Discard"],
)
def test_files_are_matched_by_inode_and_emptied_only_by_a_swap(start, packets, eventually, tmp_path, writer):
    packets.write("in.pcap", [packets.ETHERNET + packets.ip()])
    out, link, other = (tmp_path / name for name in ("out", "link", "other"))
    control = start(f"FromDump(in.pcap) -> CheckIPHeader(14) -> a :: {writer.format(out)}", "-R").control
    eventually(lambda: out.stat().st_size > 24)
    written = out.read_bytes()
    link.hardlink_to(out)
    other.write_text("precious" * 10)
    graph = f"Idle -> b :: {writer.format(link)}; Idle -> {writer.format(other)};"
    assert offer(control, graph, "hotcheck")[0] == 200
    assert offer(control, graph + "Idle -> ToDump(no/such/folder)")[0] == 520
    assert (out.read_bytes(), other.read_text()) == (written, "precious" * 10)
    swap(control, graph)
    assert control.read("b.name") == "b"
    assert out.read_bytes() == written
    assert other.stat().st_size == (24 if "ToDump" in writer else 0)


def test_a_rule_file_that_is_a_pipe_with_no_peer_is_refused(start, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    graph = f"Idle -> f :: Firewall(RULES {pipe}) -> Discard; Idle -> [1]f[1] -> Discard"
    code, message = offer(start("Idle", "-R").control, graph)
    assert (code, "nothing was written to it" in message) == (520, True), message
