"""BlindBox's proxies and middlebox on loopback, before an application that echoes."""

import json
import shutil
import socket
import socketserver
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from random import Random

import pytest

from ..elements.pair import eventually

RULES = r"""
drop tcp any any -> any any (msg:"blocked"; content:"forbidden-word"; sid:1;)
alert http any any -> any any (msg:"noted"; http.uri; content:"/admin"; sid:2;)
drop tcp any any -> any any (msg:"opened"; content:"zq-token"; pcre:"/^=\d+x/R"; sid:3;)
"""
TOKENS, CIRCUIT = 4, 6  # frames, as in tools/dpi/link.hh; a message with tokens is a 4 too


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64


class Deployment(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.delivered, self.overheard = folder, bytearray(), bytearray()
        self.tamper = lambda _, body: body

    def serve(self, attend):
        def handle(link, *_):
            with suppress(OSError):
                attend(link)

        server = self.enter_context(Server(("127.0.0.1", 0), handle))
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        self.callback(server.shutdown)
        return server.server_address[1]

    def echo(self, link):
        while data := link.recv(1 << 16):
            self.delivered += data
            link.sendall(data)

    def relay_to(self, port):
        """Stands for a client that cheats: tamper(type, body) gives a frame's body, or None."""

        def back(source, sink):
            with suppress(OSError):
                while data := source.recv(1 << 16):
                    sink.sendall(data)
            with suppress(OSError):
                sink.shutdown(socket.SHUT_WR)

        def attend(link):
            with socket.create_connection(("127.0.0.1", port)) as onward, link.makefile("rb") as frames:
                answers = threading.Thread(target=back, args=[onward, link], daemon=True)
                answers.start()
                while head := frames.read(5):
                    kind, size = struct.unpack("<BI", head)
                    if (body := self.tamper(kind, frames.read(size))) is not None:
                        self.overheard += body
                        onward.sendall(struct.pack("<BI", kind, len(body)) + body)
                onward.shutdown(socket.SHUT_WR)
                answers.join()

        return self.serve(attend)

    def start(self, role, to, options):
        """Its port, or None if it has given up."""
        command = [
            sys.executable,
            "-m",
            "flowkeel",
            "ids",
            role,
            "--listen",
            "127.0.0.1:0",
            "--to",
            f"127.0.0.1:{to}",
        ]
        with (self.folder / f"{role}.log").open("w") as log:
            process = subprocess.Popen(
                [*command, *options.split()], cwd=self.folder, stdout=subprocess.PIPE, stderr=log
            )
        self.enter_context(process)
        self.callback(process.kill)
        return json.loads(process.stdout.readline() or "{}").get("port")

    def start_all(self, client="--name app.example --signer generator.pub --probable-cause", *, relayed=True):
        options = "--cert cert.pem --key key.pem --signer generator.pub --probable-cause"
        port = self.start(
            "middlebox", self.start("server", self.serve(self.echo), options), "rules --eve eve.json"
        )
        self.port = self.start("client", self.relay_to(port) if relayed else port, f"--ca cert.pem {client}")
        return self.port

    def exchange(self, data):
        """What comes back, or None if the connection is cut."""

        def send():
            with suppress(OSError):
                link.sendall(data)
                link.shutdown(socket.SHUT_WR)

        with socket.create_connection(("127.0.0.1", self.port), 60) as link, link.makefile("rb") as file:
            sender = threading.Thread(target=send)
            sender.start()
            try:
                return file.read() or None
            except ConnectionResetError:
                return None
            finally:
                sender.join()

    def log(self, role):
        return (self.folder / f"{role}.log").read_text()

    def alerts(self):
        alerts = (json.loads(line)["alert"] for line in (self.folder / "eve.json").read_text().splitlines())
        return [(alert["signature"], alert["action"]) for alert in alerts]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blindbox")
    (folder / "a.rules").write_text(RULES)
    for line in (
        "keygen -o generator",
        "keygen -o other",
        "sign a.rules --key generator --probable-cause -o rules",
    ):
        subprocess.run([sys.executable, "-m", "flowkeel", "ids", *line.split()], cwd=folder, check=True)
    request = "req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=app.example"
    subprocess.run(["openssl", *request.split()], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def box(files, tmp_path):
    with Deployment(shutil.copytree(files, tmp_path / "box")) as deployment:
        yield deployment


def test_the_middlebox_judges_what_it_cannot_read(box):
    assert box.start_all()
    request = b"GET /%61dmin HTTP/1.1\r\nHost: private.example\r\n\r\n"
    for text in (b"a private forbidden-wor", request, b"zq-token=private"):
        assert box.exchange(text) == text
    for text in (b"a private forbidden-word", b"private zq-token=12x"):
        assert box.exchange(text) is None
        assert text not in box.delivered
    assert box.alerts() == [("noted", "allowed"), ("blocked", "blocked"), ("opened", "blocked")]
    assert b"private" not in box.overheard
    assert box.log("server").count("\n") <= 2


def test_bulk_data_passes_both_ways_on_many_connections(box):
    assert box.start_all(relayed=False)
    texts = [Random(size).randbytes(size) for size in (1, 16_384, 16_385, 100_000, 3 << 20, *range(500, 520))]
    with ThreadPoolExecutor(8) as pool:
        assert [*pool.map(box.exchange, texts)] == texts
    assert [box.log(role) for role in ("client", "middlebox", "server")] == [""] * 3


def blanked(messages):
    """With zeros in place of the tokens, and all else sound."""
    result = b""
    while messages:
        kind, size = struct.unpack_from("<BI", messages)
        message, messages = messages[: 5 + size], messages[5 + size :]
        result += message[:25].ljust(len(message), b"\0") if kind == TOKENS else message
    return result


@pytest.mark.parametrize("change", [lambda _: None, blanked], ids=["omitted", "false"])
def test_a_sender_that_cheats_with_its_tokens_is_cut_off(box, change):
    assert box.start_all()
    box.tamper = lambda kind, body: change(body) if kind == TOKENS else body
    assert box.exchange(b"an ordinary beginning, and then the forbidden-word" + bytes(200)) is None
    eventually(lambda: "tokens do not match its data" in box.log("server"))
    assert box.delivered == b""
    box.tamper = lambda _, body: body
    assert box.exchange(b"honest") == b"honest"


def test_a_client_that_garbles_other_circuits_is_refused(box):
    box.tamper = lambda kind, body: (
        body[:-1] + bytes([body[-1] ^ 1]) if kind == CIRCUIT and len(body) > 100 else body
    )
    assert box.start_all() is None
    assert "garbled different circuits" in box.log("client")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--name app.example --signer other.pub --probable-cause", "the signature is wrong"),
        ("--name app.example --signer generator.pub", "need --probable-cause"),
        ("--name other.example --signer generator.pub --probable-cause", "hostname mismatch"),
    ],
)
def test_a_client_refuses_rules_and_servers_that_it_does_not_trust(box, options, cause):
    assert box.start_all(options) is None
    assert cause in box.log("client")
