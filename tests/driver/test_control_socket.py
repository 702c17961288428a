"""ControlSocket's protocol, and clients that misbehave."""

import socket
from pathlib import Path

import pytest

GRAPH = "s :: InfiniteSource(ACTIVE false) -> box :: { input -> c :: Counter -> Discard }; calc :: Script"


@pytest.fixture
def router(start):
    return start(GRAPH)


def test_reads_and_writes(router):
    control = router.control
    assert control.greeting == b"Click::ControlSocket/1.3\r\n"
    assert control.read("config") == GRAPH
    assert control.read("box/c.class") == control.read("2.class") == "Counter"
    assert control.read("calc.add 1 2") == "3"
    assert "limit\trw\n" in control.read("s.handlers")
    control.write('s.data {"url": "a//b"}')
    assert control.read("s.data") == '{"url": "a//b"}'
    control.write("stop")
    assert router.process.wait() == 0


def test_reply_codes(router):
    expected = {
        "checkread s.count": 200,
        "CHECKWRITE s.reset": 200,
        "READ": 500,
        "WRITEDATA s.data many": 500,
        "LLRPC s#1": 501,
        "READ nobody.count": 510,
        "READ s.nothing": 511,
        "WRITE s.limit soon": 520,
        "READ s.count 1": 520,
        "CHECKWRITE s.count": 530,
        "READ s.reset": 530,
        "QUIT": 200,
    }
    assert {command: router.control.ask(command)[0] for command in expected} == expected
    assert router.control.replies.read() == b""


def test_data_commands_a_byte_at_a_time(router):
    control = router.control
    script = (
        b"WRITEDATA s.data 4\r\n\na\0bREAD s.data\nWRITEUNTIL s.data END\rx\r\nEND \nREADDATA calc.neg 1\n5"
    )
    for byte in script:
        control.socket.send(bytes([byte]))
    assert [control.reply()[0], control.reply()[0], control.data()] == [200, 200, "\na\0b"]
    assert [control.reply()[0], control.reply()[0], control.data()] == [200, 200, "-5"]
    assert control.read("s.data") == "x\n"


def test_commands_sent_at_once_are_all_answered(router):
    control = router.control
    control.socket.sendall(b"".join(b"READ calc.abs %d\n" % n for n in range(500)).rstrip())
    control.socket.shutdown(socket.SHUT_WR)
    assert [(control.reply()[0], control.data()) for _ in range(500)] == [(200, str(n)) for n in range(500)]


@pytest.mark.parametrize(
    "flood", [b"WRITEDATA s.data 99999999999\n", b"x" * (2**20 + 1)], ids=["data", "line"]
)
def test_oversized_request_ends_only_that_session(router, flood):
    greedy = router.connect()
    greedy.socket.sendall(flood)
    assert greedy.reply()[0] == 500
    assert greedy.replies.read() == b""
    assert router.control.read("s.count") == "0"


def test_client_that_never_reads_blocks_nobody(router, eventually):
    router.control.write("s.data " + "x" * 500_000)
    router.connect().socket.sendall(b"READ s.data\n" * 1000)
    assert router.control.read("s.count") == "0"
    eventually(router.sleeps)


def test_port_flag_listens_on_loopback_only(start):
    router = start("ControlSocket(UNIX, readonly, READONLY true)", "-p", "0")
    port = router.control.number("click_driver@@ControlSocket0.port")
    assert f"0100007F:{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()
    assert router.connect(("127.0.0.1", port)).read("1.filename") == "readonly"
    assert router.connect(str(router.path.with_name("readonly"))).ask("WRITE stop")[0] == 530


def test_only_a_dead_routers_socket_is_replaced(start, click):
    first = start("Idle", name="socket")
    assert "Address already in use" in click.refusal("Idle", "-u", "socket")
    first.process.kill()
    first.process.wait()
    assert start("second :: Idle", name="socket").control.read("1.name") == "second"


def test_a_script_s_files_and_signals_are_out_of_reach(start):
    control = start("s :: Script(TYPE PASSIVE)").control
    assert control.read("s.add 1 2") == "3"
    assert [control.ask(f"READ s.{call}")[0] for call in ("cat absent", "catq absent", "kill")] == [511] * 3


def test_retries_until_the_address_is_free(start, click, tmp_path):
    first = start("Idle", name="wanted")
    result = click.succeed("ControlSocket(UNIX, wanted, RETRIES 2)", "--simtime")
    assert [" yet: " in line for line in result.stderr.splitlines()] == [True, True, False]

    second = start("ControlSocket(UNIX, wanted, RETRIES 60, RETRY_WARNINGS false); second :: Idle")
    first.stop()
    assert second.connect(str(tmp_path / "wanted")).read("second.class") == "Idle"


def test_a_read_only_socket_refuses_reads_with_effects(start):
    router = start("""ControlSocket(UNIX, readonly, READONLY true); Idle -> sw :: Switch -> Idle;
        s :: Script(TYPE PASSIVE, export v a b, write sw.switch -1);
        p :: Script(TYPE PROXY, write sw.switch -1)""")
    assert router.control.ask("CHECKREAD p.known")[0] == 200
    guest = router.connect(str(router.path.with_name("readonly")))
    for read in ["s.run", "s.shift v", "s.random", "s.readable p.new", "p.known", "p.new"]:
        assert guest.ask(f"READ {read}")[0] == 530, read
    assert (guest.read("sw.switch"), guest.read("s.get v")) == ("0", "a b")
    assert "new" not in guest.read("p.handlers").split()
    router.control.read("s.run")
    assert guest.read("sw.switch") == "-1"
