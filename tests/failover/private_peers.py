"""Run on the hosts of a private chain's lab: `private_peers.py COMMAND ARGUMENT...`."""

import errno
import json
import select
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path


def serve(*ports):
    """On TCP and UDP, answers a line with "PORT PEER LINE". A line of input asks for each port's count."""
    heard = dict.fromkeys(ports, 0)

    def answer(port, peer, line):
        heard[port] += 1
        return f"{port} {peer[0].removeprefix('::ffff:')} ".encode() + line

    def converse(port, connection, peer):
        with connection, suppress(OSError):
            for line in connection.makefile("rb"):
                connection.sendall(answer(port, peer, line))

    def accept(port, listener):
        while True:
            spawn(converse, port, *listener.accept())

    def receive(port, datagrams):
        while True:
            line, peer = datagrams.recvfrom(65536)
            datagrams.sendto(answer(port, peer, line), peer)

    for port in ports:
        datagrams = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
        datagrams.bind(("::", int(port)))
        spawn(receive, port, datagrams)
        spawn(
            accept, port, socket.create_server(("::", int(port)), family=socket.AF_INET6, dualstack_ipv6=True)
        )
    print("ready", flush=True)
    for _ in sys.stdin:
        print(json.dumps(heard), flush=True)


def spawn(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def exchange(connection, line, patience):
    """A datagram is repeated, and an answer to an earlier line is skipped."""
    deadline = time.monotonic() + patience
    connection.sendall(line)
    while time.monotonic() < deadline:
        if select.select([connection], [], [], 0.3)[0]:
            if (reply := connection.recv(65536)).endswith(line):
                return reply.removesuffix(line).decode().strip()
        elif connection.type == socket.SOCK_DGRAM:
            connection.send(line)
    raise TimeoutError


def talk():
    """Takes [NAME, PROTOCOL, ADDRESS, PORT, TEXT, PATIENCE], and prints "PORT PEER", "silence" or the error.

    A name that has been used before stands for the same connection.
    """
    connections = {}
    for number, (name, protocol, address, port, text, patience) in enumerate(map(json.loads, sys.stdin)):
        try:
            if name not in connections:
                kind = socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM
                connections[name] = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
                connections[name].settimeout(patience)
                connections[name].connect((address, port))
            print(exchange(connections[name], f"{number} {text}\n".encode(), patience), flush=True)
        except TimeoutError:
            print("silence", flush=True)
        except OSError as error:
            print(errno.errorcode[error.errno], flush=True)


def knock(address, port):
    """Until the input ends, a datagram from a new port every 5 ms. Prints how many."""
    count = 0
    while not select.select([0], [], [], 0.005)[0]:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as own:
            own.sendto(b"knock\n", (address, int(port)))
        count += 1
    print(count)


def capture(file):
    """Until the input ends, every frame on every interface of this host, a line of hexadecimal each."""
    with (
        socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3)) as tap,
        Path(file).open("w") as out,
    ):
        tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 << 20)
        print("ready", flush=True)
        while 0 not in select.select([tap, 0], [], [])[0]:
            print(tap.recv(1 << 17).hex(), file=out)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
