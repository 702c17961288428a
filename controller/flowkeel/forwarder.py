"""Brings the leading controller to a port on loopback, for a browser.

A browser cannot open a Unix socket, and does not know the controller's authority. No token is added here,
so the port gives this machine's other users nothing that the controller would not.
"""

import asyncio
import socket
from contextlib import suppress

from flowkeel.client import Client
from flowkeel.endpoints import Endpoint
from flowkeel.errors import FlowkeelError
from flowkeel.relay import relay

_CONNECT_TIMEOUT = 5.0
_LEADER_INTERVAL = 1.0


class Forwarder:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._sessions: dict[asyncio.StreamWriter, Endpoint] = {}

    @property
    def _leader(self) -> Endpoint:
        return self._client.transport.endpoints[0]

    async def serve(self, listener: socket.socket) -> None:
        async with await asyncio.start_server(self._forward, sock=listener) as server:
            if len(self._client.transport.endpoints) > 1:
                await self._follow_leader()
            await server.serve_forever()

    async def _follow_leader(self) -> None:
        """A browser would keep its connections to a controller that now only stands by."""
        while True:
            await asyncio.sleep(_LEADER_INTERVAL)
            with suppress(FlowkeelError):
                await asyncio.to_thread(self._client.history, limit=1)
            for writer, endpoint in self._sessions.items():
                if endpoint != self._leader:
                    writer.close()

    async def _forward(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        endpoint = self._sessions[writer] = self._leader
        context = self._client.transport.context if endpoint.tls else None
        try:
            # The page itself says that the controller is away. asyncio would log a cancelled session.
            with suppress(OSError, asyncio.CancelledError):
                plain = await asyncio.to_thread(endpoint.connect, _CONNECT_TIMEOUT)
                name = endpoint.host if context else None
                far = await asyncio.open_connection(sock=plain, ssl=context, server_hostname=name)
                await relay((reader, writer), far)
        finally:
            del self._sessions[writer]
            writer.close()
