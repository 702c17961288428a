"""The command line, the scheduler and threads."""

import signal

import pytest


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-j", "0"], "-j takes a number from 1"),
        (["--nonsense"], "--nonsense"),
        (["other.click"], "more than one graph"),
        (["--simtime", "-j2"], "--simtime needs a single thread"),
        (["-h", "nobody.count"], "no such element"),
        (["-p", "nonsense"], "PORT: expected a port from 0 to 65535"),
    ],
)
def test_bad_flags(click, arguments, cause):
    assert cause in click.refusal("Idle", *arguments)


def test_missing_file(click):
    result = click.run("absent.click")
    assert (result.returncode, result.stderr) == (1, "absent.click: No such file or directory\n")


def test_version(click):
    assert click.run("--version").stdout.split() == [
        "flowkeel-click",
        click.output("", "-h", "version").strip(),
    ]


def test_check_opens_nothing(click, tmp_path):
    graph = """FromDevice(absent0) -> ToDump(out.pcap); FromDump(absent.pcap) -> ToDevice(absent0);
               FromDPDKDevice(0) -> ToDPDKDevice(1); ControlSocket(UNIX, socket); require(package flowkeel)"""
    assert click.output(graph, "--check") == ""
    assert not list(tmp_path.iterdir())
    assert "no network device is named 'absent0'" in click.refusal(graph, "-q")


def test_agnostic_ports_follow_their_neighbours(click):
    graph = "Idle -> a :: Null -> q :: Queue -> b :: Null -> d :: Discard"
    assert click.output(graph, "-q", "-h", "a.ports").count("push~") == 2
    assert (
        click.output(graph, "-q", "-h", "b.ports") == "1 input\npull~\t-\tq [0]\n1 output\npull~\t-\t[0] d\n"
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_cleanly(start, packets, eventually, number):
    router = start("InfiniteSource(abc, 5) -> d :: ToDump(out.pcap); DriverManager(pause 9)", "-j2")
    eventually(lambda: router.control.number("d.count") == 5)
    router.process.send_signal(number)
    assert router.process.wait() == 0
    assert packets.read("out.pcap") == [b"abc"] * 5
    assert not router.path.exists()


def test_idle_threads_sleep_and_wake_each_other(start, eventually):
    router = start(
        """s :: InfiniteSource(LIMIT 1000, ACTIVE false) -> Queue(8) -> Null -> d :: Discard;
           Idle -> Queue -> Unqueue -> Discard; StaticThreadSched(d 1)""",
        "-j2",
    )
    eventually(router.sleeps)
    router.control.write("s.active true")
    eventually(lambda: router.control.number("d.count") == 1000)
    eventually(router.sleeps)
    assert router.stop() == 0


def test_overload_starves_neither_timers_nor_tasks_nor_the_socket(start, eventually):
    router = start(
        """InfiniteSource(BURST 32) -> Discard; RatedSource(RATE 1000) -> slow :: Discard;
           Script(wait 0, loop); s :: Script(export ticks 0, wait 1ms, set ticks $(add $ticks 1), loop)"""
    )
    eventually(lambda: router.control.number("s.ticks") >= 20 and router.control.number("slow.count") >= 20)
    assert router.stop() == 0


def test_handlers_see_other_threads_between_batches(click):
    graph = """s :: InfiniteSource(BURST 32) -> a :: Counter -> Tee -> b :: Counter -> Discard;
               StaticThreadSched(s 1);
               DriverManager(set n 0, label again, wait 100us, goto again $(eq $(a.count) 0),
                             print $(sub $(a.count) $(b.count)), set n $(add $n 1), goto again $(lt $n 50))"""
    assert click.output(graph, "-j2").split() == ["0"] * 50


def test_queue_between_threads_loses_nothing(click):
    graph = """a, b :: InfiniteSource(LIMIT 50000, BURST 7); StaticThreadSched(a 1, b 2);
               a -> Tee => q :: Queue(200000), Discard;
               b -> q -> Counter(COUNT_CALL 100000 stop) -> d :: Discard"""
    assert click.values(graph, "d.count q.drops", "-j3") == ["100000", "0"]


def test_simulated_time_fires_timers_in_order(click):
    delays = [7, 3, 9, 1, 8, 2, 6, 4, 5]
    graph = "".join(f"Script(wait {delay}h, print {delay});" for delay in delays)
    *order, now = click.output(graph + "DriverManager(wait 1d, print $(now))", "--simtime").split()
    assert order == sorted(map(str, delays))
    assert round(float(now)) == 1_000_000_000 + 86_400


def test_task_handlers(click):
    graph = """s :: InfiniteSource(LIMIT 1) -> Queue -> u :: Unqueue -> pushed :: Discard;
               busy :: InfiniteSource -> Discard; StaticThreadSched(u 1); ScheduleInfo(u 2);
               DriverManager(label again, wait 1ms, goto again $(or $(s.scheduled) $(eq $(pushed.count) 0)),
                             print $(busy.scheduled) $(s.home_thread) $(u.home_thread) $(u.tickets),
                             write s.tickets 7, write s.tickets 0, print $(s.tickets))"""
    result = click.succeed(graph, "-j2")
    assert result.stdout.split() == ["true", "0", "1", "2048", "7"]
    assert "from 1 to 32768" in result.stderr
    assert "no such read handler" in click.refusal(graph, "-j2", "-h", "pushed.tickets")
