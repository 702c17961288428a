"""Run on the lab's hosts: a backend that answers with its own port, or clients that say who answers them.

All their IPv6 packets carry a Destination Options header.
"""

import json
import socket
import sys
import threading
import time

# One option, of a type for experiments that a receiver skips (RFC 4727).
DESTINATION_OPTIONS = bytes([0, 0, 0x1E, 4]) + b"mark"


def backend(port):
    port = int(port)
    listener, datagrams = (
        socket.socket(socket.AF_INET6, kind) for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM)
    )
    for each in (listener, datagrams):
        each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        each.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVDSTOPTS, 1)
        each.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_DSTOPTS, DESTINATION_OPTIONS)
        each.bind(("::", port))
    listener.listen(128)

    def answer_datagrams():
        while True:
            request, headers, _, client = datagrams.recvmsg(9000, 100)
            # Over IPv6, only a probe may come without the client's options.
            marked = [header[2][1:] for header in headers] == [DESTINATION_OPTIONS[1:]]
            if marked or client[0].startswith("::ffff:") or request.endswith(b"?"):
                datagrams.sendto(b"%d" % port + request, client)

    def answer(connection):
        with connection:
            while request := connection.recv(100):
                connection.sendall(b"%d" % port + request)

    threading.Thread(target=answer_datagrams, daemon=True).start()
    print("ready", flush=True)
    while True:
        threading.Thread(target=answer, args=[listener.accept()[0]], daemon=True).start()


def ask(connection, number):
    """The backend's port. The number keeps a late answer from being taken for this one."""
    request, stream = b" %d" % number, connection.type == socket.SOCK_STREAM
    # Some datagrams are large enough to travel as fragments.
    request += b"" if stream or number % 4 else b" " * 4000
    connection.settimeout(30 if stream else 0.3)
    for _ in range(100):
        connection.send(request)
        try:
            while not (reply := connection.recv(9000)).endswith(request):
                assert not stream, reply
            return int(reply.split()[0])
        except TimeoutError:
            assert not stream, "the connection has stalled"
    raise TimeoutError


def connect(address, kind):
    connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
    if ":" in address:
        connection.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_DSTOPTS, DESTINATION_OPTIONS)
    connection.connect((address, 80))
    return connection


def burst(address, first, last):
    """One datagram from each of the ports."""
    for port in range(int(first), int(last) + 1):
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as own:
            own.bind(("", port))
            own.sendto(b" once", (address, 80))
        time.sleep(0.0005)


def clients(*addresses):
    """Takes lines of `open|ask|close NAME`, and prints the backend of each connection of that name."""
    groups, asked = {}, 0
    for verb, name in map(str.split, sys.stdin):
        if verb == "open":
            kinds = (socket.SOCK_STREAM, socket.SOCK_DGRAM)
            groups[name] = [connect(address, kind) for address in addresses * 12 for kind in kinds]
        backends = [ask(connection, asked := asked + 1) for connection in groups[name]]
        for connection in groups[name] if verb == "close" else ():
            connection.close()
        print(json.dumps({"tcp": backends[::2], "udp": backends[1::2]}), flush=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
