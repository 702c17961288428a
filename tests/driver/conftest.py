"""Ways to run flowkeel-click, talk to it, and make and read packets."""

import os
import shlex
import socket
import struct
import subprocess
import time
from pathlib import Path

import pytest

TIMEOUT = 60


def wait_for(condition, what="the condition"):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)


@pytest.fixture(scope="session")
def eventually():
    """Waits until a function returns true."""
    return wait_for


class Click:
    """Runs the driver to its end, in the test's own folder."""

    def __init__(self, command, folder):
        self.command = command
        self.folder = folder

    def run(self, *arguments, **options):
        return subprocess.run(
            [*self.command, *map(str, arguments)],
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
            check=False,
            **options,
        )

    def succeed(self, graph, *arguments):
        result = self.run("-e", graph, *arguments)
        assert result.returncode == 0, result.stderr
        return result

    def output(self, graph, *arguments):
        return self.succeed(graph, *arguments).stdout

    def printed(self, graph, *arguments):
        """The lines on standard error, where Print writes, with single spaces."""
        return [" ".join(line.split()) for line in self.succeed(graph, *arguments).stderr.splitlines()]

    def values(self, graph, handlers, *arguments):
        """The one-line values that the handlers have after the run."""
        flags = [word for handler in handlers.split() for word in ("-h", handler)]
        lines = self.output(graph, *flags, *arguments).splitlines()
        return lines[1::3] if len(flags) > 2 else lines

    def refusal(self, graph, *arguments):
        result = self.run("-e", graph, *arguments)
        assert result.returncode == 1, result.stderr
        return result.stderr


@pytest.fixture
def click(driver, tmp_path):
    return Click([driver], tmp_path)


@pytest.fixture(scope="session")
def compile_package(root, tmp_path_factory):
    """Compiles NAME_package.cc of this folder, and returns the path of NAME.uo."""

    def run(source):
        path = tmp_path_factory.mktemp("package") / source.replace("_package.cc", ".uo")
        compiler = shlex.split(os.environ.get("CXX", "g++"))
        flags = ["-std=c++20", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
        includes = [f"-I{root}", f"-I{root}/driver/include"]
        subprocess.run(
            [*compiler, *flags, *includes, Path(__file__).with_name(source), "-o", path], check=True
        )
        return path

    return run


class Control:
    """A ControlSocket client."""

    def __init__(self, address):
        self.socket = socket.socket(socket.AF_INET if isinstance(address, tuple) else socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT)
        try:
            self.socket.connect(address)
        except OSError:
            self.socket.close()
            raise
        self.replies = self.socket.makefile("rb")
        self.greeting = self.replies.readline()

    def reply(self):
        """The code and the message."""
        lines = [self.replies.readline()]
        while lines[-1][3:4] == b"-":
            lines.append(self.replies.readline())
        return int(lines[0][:3]), "".join(line[4:].decode() for line in lines)

    def data(self):
        return self.replies.read(int(self.replies.readline().removeprefix(b"DATA "))).decode()

    def ask(self, command):
        self.socket.sendall(command.encode() + b"\r\n")
        return self.reply()

    def read(self, handler):
        code, message = self.ask(f"READ {handler}")
        assert code == 200, message
        return self.data()

    def number(self, handler):
        return int(self.read(handler))

    def write(self, call):
        code, message = self.ask(f"WRITE {call}")
        assert code == 200, message

    def close(self):
        self.replies.close()
        self.socket.close()


class Router:
    """A driver in the background, with a client on its Unix socket."""

    def __init__(self, command, path):
        self.path = path
        self.clients = []
        self.process = subprocess.Popen([*command, "-u", path.name], cwd=path.parent)

    def connect(self, address=None):
        def attempt():
            assert self.process.poll() is None, "the driver has exited"
            try:
                self.clients.append(Control(address or str(self.path)))
            except (FileNotFoundError, ConnectionRefusedError):
                return False
            return True

        wait_for(attempt, "the control socket")
        return self.clients[-1]

    def sleeps(self):
        """Whether every thread is blocked just now. One that spins never is."""
        stats = Path(f"/proc/{self.process.pid}/task").glob("*/stat")
        return all(stat.read_text().rpartition(") ")[2].startswith("S") for stat in stats)

    def stop(self):
        self.process.terminate()
        return self.process.wait(TIMEOUT)


@pytest.fixture
def start(driver, tmp_path):
    """Starts a graph and returns its Router, whose `control` is connected."""
    routers = []

    def run(graph, *arguments, prefix=(), name=None):
        path = tmp_path / (name or f"control{len(routers)}")
        router = Router([*prefix, driver, *arguments, "-e", graph], path)
        routers.append(router)
        router.control = router.connect()
        return router

    yield run
    for router in routers:
        router.process.kill()
        router.process.wait()
        for client in router.clients:
            client.close()


class Packets:
    """Builds frames, and writes and reads captures in the test's folder."""

    ETHERNET = bytes.fromhex("020000000001 020000000002 0800")

    def __init__(self, folder):
        self.folder = folder

    @staticmethod
    def checksum(data):
        return 0xFFFF - (int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF or 0xFFFF)

    def ip(
        self, payload=b"payload!", source="198.18.0.1", options=b"", first=None, length=None, protocol=253
    ):
        size = 20 + len(options)
        fields = (first or 0x40 + size // 4, 0, length or size + len(payload), 0, 0, 64, protocol, 0)
        header = (
            struct.pack("!BBHHHBBH", *fields) + socket.inet_aton(source) + bytes([198, 19, 0, 1]) + options
        )
        return header[:10] + self.checksum(header).to_bytes(2) + header[12:] + payload

    def frames(self, count, size=32):
        return [self.ETHERNET + self.ip(index.to_bytes(4) * (size // 4)) for index in range(count)]

    def write(self, name, frames, link_type=1, gap=1):
        """Frame i has the time 100 s + i * gap microseconds."""
        records = (
            struct.pack("<4I", *divmod(100_000_000 + index * gap, 1_000_000), len(frame), len(frame)) + frame
            for index, frame in enumerate(frames)
        )
        header = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, link_type)
        (self.folder / name).write_bytes(header + b"".join(records))

    def records(self, name):
        """Tuples of seconds, fraction, length on the wire, and bytes."""
        data, at = (self.folder / name).read_bytes(), 24
        while at < len(data):
            seconds, fraction, kept, length = struct.unpack_from("=4I", data, at)
            at += 16 + kept
            yield seconds, fraction, length, data[at - kept : at]

    def read(self, name):
        return [record[-1] for record in self.records(name)]


@pytest.fixture
def packets(tmp_path):
    return Packets(tmp_path)
