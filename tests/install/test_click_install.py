"""click-install, click-uninstall and flowkeel-handler, as an operator uses them."""

import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from ..driver.conftest import Control
from ..elements.pair import node_graph, rollback_graph
from ..elements.wire import ether, udp, write_capture

# Its state is one mapping for each packet of flows.pcap.
REWRITER = """{source} -> Strip(14) -> CheckIPHeader
  -> rw :: IPRewriter(pattern 198.18.2.254 1024-65535 - - 0 0)
  -> m :: Monitor -> Discard; Idle -> [1]m[1] -> Discard;
"""
QUIET = REWRITER.format(source="Idle")


@pytest.fixture
def busy(server, eventually):
    """A server whose router has state."""
    packets = [udp(("198.18.1.1", 5000 + number), ("198.18.2.1", 53)) for number in range(20)]
    frames = [(0, ether("02:00:00:00:00:01", "02:00:00:00:00:02", packet)) for packet in packets]
    write_capture(server.folder / "flows.pcap", frames)
    assert server.install("-e", REWRITER.format(source="FromDump(flows.pcap)")) == ""
    eventually(lambda: server.read("m.count") == "20")
    return server


def test_install_read_write_uninstall(server, eventually):
    graph = "define($N 1, $B 2); s :: InfiniteSource(LIMIT $N, BURST $B) -> c :: Counter -> Discard"
    server.install("N=3", "N=12", input=graph)
    eventually(lambda: server.read("c.count") == "12")
    assert server.run("flowkeel-handler", "-w", "c.reset").returncode == 0
    assert server.read("c.count") == "0"
    missing = server.run("flowkeel-handler", "c.nothing")
    assert (missing.returncode, missing.stdout) == (1, "")
    assert "c.nothing" in missing.stderr

    (pid,) = server.routers()
    assert os.getsid(pid) == pid
    server.uninstall()
    assert server.routers() == []
    assert "no router is installed" in server.run("flowkeel-handler", "list").stderr


def test_a_hot_swap_keeps_state_and_takes_new_files_and_variables(busy):
    elsewhere = busy.folder / 'odd "$folder", é'
    (elsewhere / "conf").mkdir(parents=True)
    (elsewhere / "conf/parts.click").write_text(
        "elementclass Line { $n | input -> q :: Queue($n) -> output }"
    )
    (elsewhere / "conf/new.click").write_text(
        f"""require(library parts.click); define($N 1); {QUIET}
        Idle -> l :: Line($N) -> Discard; Idle -> ToDump(out.pcap)"""
    )
    before = busy.routers()
    assert busy.install("-h", "N=77", "conf/new.click", cwd=elsewhere) == ""
    assert busy.routers() == before
    assert [busy.read("m.count"), busy.read("l/q.capacity")] == ["20", "77"]
    assert busy.read("rw.table_size") == "20"
    assert (elsewhere / "out.pcap").exists()


def test_a_hot_swap_loads_a_package_and_keeps_its_annotated_state(server, build, eventually):
    (server.folder / "mine").mkdir()
    host = server.host_options[1] if server.host_options else "bundled"
    compiler = [build / "bin/flowkeel-c++", "--click", host, Path(__file__).with_name("ticker.cc")]
    subprocess.run([*compiler, "-O0", "-o", server.folder / "mine/ticker.uo"], check=True)
    (server.folder / "mine/graph.click").write_text("require(package ticker); t :: Ticker($TERM)")
    server.install("-e", "Idle")
    for term in (1, 2, 3):
        assert server.install("-h", "mine/graph.click", f"TERM={term}") == ""
        eventually(lambda term=term: server.read("t.terms") == f"{term} since 1")


def test_a_hot_swap_reports_what_it_does_not_keep(busy):
    messages = busy.install(
        "-h", "-j2", "-e", "Idle -> m :: Monitor(CAPACITY 5) -> Discard; Idle -> [1]m[1] -> Discard"
    )
    assert "the state of rw is not kept" in messages
    assert "m.flows is kept in part: 15 of its entries did not fit" in messages
    assert "cannot change -j" in messages


@pytest.mark.parametrize("mode", [["-h"], ["-u"], []], ids=["hotswap", "uninstall", "plain"])
def test_a_bad_graph_leaves_the_running_one_untouched(busy, mode):
    before = busy.routers()
    for graph, status in [
        ("Idle -> -> ;", 1),
        ("Idle -> Countr -> Idle", 2),
        ("Idle -> Queue(many) -> Idle", 2),
        ("FromDevice(missing0) -> Discard", 2),
    ]:
        (busy.folder / "bad.click").write_text(f"// A comment.\n\n{graph}\n")
        assert "bad.click:3:" in busy.install(*mode, "-f", "bad.click", status=status)
    assert busy.routers() == before
    assert busy.read("m.count") == "20"


def test_without_h_the_router_starts_afresh_and_u_forgets_its_options(busy):
    def threads():
        (pid,) = busy.routers()
        return len(list(Path(f"/proc/{pid}/task").iterdir()))

    busy.install("-j", "3", "-e", QUIET)
    assert (busy.read("m.count"), threads()) == ("0", 3)
    busy.install("-e", QUIET)
    assert threads() == 3
    busy.install("-u", "-e", QUIET)
    assert threads() == 1


def test_a_graph_may_want_the_running_ones_socket(server):
    graph = "ControlSocket(UNIX, own.sock); {} :: Idle"
    server.install("-e", graph.format("first"))
    server.install("-u", "-j2", "-e", graph.format("second"))
    control = Control(str(server.folder / "own.sock"))
    assert control.read("second.class").strip() == "Idle"
    control.close()


def test_a_socket_that_a_stranger_holds_brings_the_former_graph_back(busy):
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        graph = f"ControlSocket(TCP, {stranger.getsockname()[1]}, LOCALHOST true)"
        assert "the former one was restarted" in busy.install("-u", "-j2", "-e", graph, status=2)
    assert busy.read("m.class") == "Monitor"


def test_concurrent_commands_leave_one_router(server):
    commands = [
        subprocess.Popen(
            server.command("click-install", *server.host_options, *mode, "-e", f"n{number} :: Idle")
        )
        for number, mode in enumerate([["-h"], ["-u"], [], ["-h"], ["-h"], ["-u"]])
    ]
    assert [command.wait(120) for command in commands] == [0] * 6
    assert len(server.routers()) == 1


def test_a_crashed_router_is_replaced(server, eventually):
    server.install("-e", "a :: Idle")
    os.kill(*server.routers(), signal.SIGKILL)
    eventually(lambda: not server.routers())
    server.install("-h", "-e", "b :: Idle")
    assert server.read("b.class") == "Idle"


def test_other_users_may_read_but_not_write(server, monkeypatch):
    server.install("-e", "Idle")
    server.install("-h", "-e", "Idle -> c :: Counter -> Idle")
    monkeypatch.chdir(server.run_dir)
    assert Path("private").stat().st_mode & 0o077 == 0
    assert Path("read.sock").stat().st_mode & 0o777 == (0o600 if server.host_options else 0o666)
    control = Control("read.sock")
    assert control.number("c.count") == 0
    assert control.ask("WRITE stop")[0] == 530
    control.close()
    server.install("-p", "-e", "Idle")
    assert not Path("read.sock").exists()


def test_a_graph_that_ends_by_itself(server):
    server.install("-e", 'DriverManager(print "said and done")')
    server.uninstall()
    assert "said and done" in (server.run_dir / "private/router.log").read_text()


@pytest.mark.parametrize(("graph", "kind"), [(node_graph, "ChainNode"), (rollback_graph, "RollbackNode")])
def test_a_chain_is_not_hot_swapped(server, graph, kind):
    chain = graph("n1", "m :: Monitor;", ["m"])
    chain = re.sub(r"ToDevice\(.*?\)", "Discard", re.sub(r"FromDevice\(.*?\)", "Idle", chain))
    server.install("-e", "a :: Idle")
    assert f"the new graph has node :: {kind}" in server.install("-h", "-e", chain, status=2)
    server.install("-e", chain)
    assert f"the running graph has node :: {kind}" in server.install("-h", "-e", "Idle", status=2)


def test_an_upstream_host_without_the_package_says_so(upstream_server):
    (upstream_server.folder / "flowkeel.uo").write_text("This one is found first, and does not load.")
    graph = "Idle -> IPRewriter(drop) -> Discard"
    assert "a hot-swap will not keep state" in upstream_server.install("-e", graph)
    assert "was NOT kept" in upstream_server.install("-h", "-e", graph)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-h", "-u"], "exclude each other"),
        (["-j", "0"], "expected a number from 1 to 256"),
        (["a.click", "-e", "Idle"], "more than one graph"),
        (["missing.click"], "missing.click: No such file"),
        (["-G"], "is for Click's kernel module"),
        (["--click-prefix", "nowhere"], "nowhere/bin/click is missing"),
        (["--nothing"], "unrecognized arguments"),
    ],
)
def test_bad_usage_has_status_1(bundled_server, arguments, cause):
    assert cause in bundled_server.install(*arguments, status=1)


def test_a_namespace_cannot_replace_anothers_router(bundled_server, network):
    bundled_server.prefix = network.left.prefix
    bundled_server.install("-n", "7", "-e", "FromDevice(eth0) -> Discard")
    assert os.getpriority(os.PRIO_PROCESS, *bundled_server.routers()) >= 7
    bundled_server.prefix = network.right.prefix
    assert "another network namespace" in bundled_server.install("-e", "Idle", status=1)
    bundled_server.prefix = ()


def test_a_file_named_hot_swap_gets_no_second_trial(bundled_server):
    server = bundled_server
    server.install("-e", "Idle -> ToDump(out.pcap)")
    (server.folder / "cannot hot-swap.click").write_text("FromDump(missing.pcap) -> ToDump(out.pcap)")
    messages = server.install("-V", "cannot hot-swap.click", status=2)
    assert "beside the running one" in messages
    assert "a process of its own" not in messages
