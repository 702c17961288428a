"""A real etcd on loopback, and a relay in front of it that can fail."""

import asyncio
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

from flowkeel.control.etcd.client import Etcd
from flowkeel.errors import UnavailableError
from flowkeel.lab.cluster import member_command


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def running_etcd(directory, members, scheme="http", options=()):
    """Gives the port of each member."""
    ports = free_ports(2 * members)
    peers = {f"m{n}": f"http://127.0.0.1:{port}" for n, port in enumerate(ports[members:])}
    with ExitStack() as stack:
        for name, port in zip(peers, ports, strict=False):
            command = member_command(name, directory / name, f"{scheme}://127.0.0.1:{port}", peers)
            log = stack.enter_context((directory / f"{name}.log").open("w"))
            stack.callback(stack.enter_context(subprocess.Popen([*command, *options], stderr=log)).kill)
        yield ports[:members]


def wait_for_etcd(address):
    deadline = time.monotonic() + 60
    while True:
        try:
            return Etcd(address).get("leader")
        except UnavailableError:
            if time.monotonic() > deadline:
                raise


class Relay:
    def __init__(self, port):
        self.requests, self.replies = asyncio.Event(), asyncio.Event()
        """Each direction flows while its event is set. What was held back then arrives late."""
        self.requests.set()
        self.replies.set()
        self._target = port

    async def start(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        return self._server.sockets[0].getsockname()[1]

    def close(self):
        self._server.close()

    async def _serve(self, reader, writer):
        with suppress(asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target)
            await asyncio.gather(
                self._pump(reader, far_writer, self.requests), self._pump(far_reader, writer, self.replies)
            )

    async def _pump(self, reader, writer, flowing):
        try:
            with suppress(OSError):
                while data := await reader.read(1 << 16):
                    await flowing.wait()
                    writer.write(data)
                await asyncio.sleep(0.2)  # etcd drops a request whose sender has left.
        finally:
            writer.close()
