"""The echo servers. Each tells its clients the address that it sees them at, and ends with its input."""

import asyncio
import os
import resource
import socket
import sys
import threading
from typing import cast


class Echo(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if peer := transport.get_extra_info("peername"):
            self._transport.write(f"{peer[0]}:{peer[1]}\n".encode())

    def data_received(self, data: bytes) -> None:
        self._transport.write(data)


async def serve_tcp(address: tuple[str, int]) -> None:
    server = await asyncio.get_running_loop().create_server(Echo, *address, backlog=4096)
    print("{}", flush=True)
    await server.serve_forever()


def serve_udp(address: tuple[str, int]) -> None:
    sock = socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET, socket.SOCK_DGRAM)
    sock.bind(address)
    print("{}", flush=True)
    while True:
        data, peer = sock.recvfrom(2048)
        sock.sendto(data + f" {peer[0]}:{peer[1]}".encode(), peer)


def allow_many_sockets() -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _end_with_input() -> None:
    os.read(0, 1)
    os._exit(0)


def main(protocol: str, host: str, port: str) -> None:
    threading.Thread(target=_end_with_input, daemon=True).start()
    if protocol == "tcp":
        allow_many_sockets()
        asyncio.run(serve_tcp((host, int(port))))
    else:
        serve_udp((host, int(port)))


if __name__ == "__main__":
    main(*sys.argv[1:])
