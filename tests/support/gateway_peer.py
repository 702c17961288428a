"""A host on one side of the example gateway. As a script it serves, and runs each command that it reads."""

import ftplib
import functools
import random
import select
import socket
import socketserver
import sys
import threading

ECHO_PORT, CLOSED_PORT = 8080, 9
FILE = random.Random(1).randbytes(100_000)


class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write("{}:{}\n".format(*self.client_address).encode())
        while data := self.rfile.read1():
            self.wfile.write(data)


class DatagramEcho(socketserver.DatagramRequestHandler):
    def handle(self):
        self.wfile.write("{}:{} ".format(*self.client_address).encode() + self.packet)


class Ftp(socketserver.StreamRequestHandler):
    """Enough of RFC 959 to send a file from port 20. Like real servers, it connects only to its client."""

    def handle(self):
        self.reply(220)
        for line in self.rfile:
            verb, _, argument = line.decode().removesuffix("\r\n").partition(" ")
            if verb == "PORT":
                numbers = bytes(map(int, argument.split(",")))
                target = socket.inet_ntoa(numbers[:4]), int.from_bytes(numbers[4:])
                self.reply(200 if target[0] == self.client_address[0] else 501)
            elif verb == "RETR":
                self.send_file(target)
            else:
                self.reply(200 if (verb, argument) == ("TYPE", "I") else 500)

    def send_file(self, target):
        with socket.socket() as data:
            data.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            data.bind(("", 20))
            data.connect(target)
            self.reply(150)
            data.sendall(FILE)
        self.reply(226)

    def reply(self, code):
        self.wfile.write(b"%d text\r\n" % code)


@functools.cache
def ftp_session(host):
    session = ftplib.FTP(host, timeout=60)
    session.set_pasv(False)
    return session


@functools.cache
def connection(host, port, _name):
    stream = socket.create_connection((host, int(port)), timeout=60).makefile("rwb")
    return stream, stream.readline().decode().strip()


def fetch(host):
    parts = []
    ftp_session(host).retrbinary("RETR file", parts.append)
    return b"".join(parts) == FILE


def fetch_until_told(host):
    print(fetch(host), flush=True)
    while not select.select([sys.stdin], [], [], 0.02)[0]:
        assert fetch(host)
    sys.stdin.readline()
    return fetch(host)


def tcp(host, port, name=""):
    """How the other end sees this one. The connection is kept for the next call with its name."""
    stream, seen = connection(host, port, name)
    stream.write(FILE[:30_000])
    stream.flush()
    assert stream.read(30_000) == FILE[:30_000]
    return seen


def udp(host, port, size):
    """The same, or that an ICMP error came back."""
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.connect((host, int(port)))
        sock.settimeout(1)
        for _ in range(30):
            try:
                sock.send(FILE[: int(size)])
                seen, _, data = sock.recv(65536).partition(b" ")
                return seen.decode() if data == FILE[: int(size)] else "damaged"
            except ConnectionRefusedError:
                return "refused"
            except TimeoutError:
                continue
    return "unanswered"


class Peer:
    """The test's end of a running script."""

    COMMAND = (sys.executable, "-IS", __file__)

    def __init__(self, process):
        self.process = process

    def ask(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()


def main():
    socketserver.ThreadingTCPServer.daemon_threads = True
    for server in (
        socketserver.ThreadingTCPServer(("", ECHO_PORT), Echo),
        socketserver.ThreadingTCPServer(("", 21), Ftp),
        socketserver.UDPServer(("", ECHO_PORT), DatagramEcho),
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
    print("ready", flush=True)
    while words := sys.stdin.readline().split():
        print(globals()[words[0]](*words[1:]), flush=True)


if __name__ == "__main__":
    main()
