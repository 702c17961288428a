"""Serves the application with waitress, which takes in a whole request before it spends a thread on it."""

import asyncio
import json
import logging
import socket
import threading
from typing import Any

from flask import Flask
from waitress.adjustments import Adjustments
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.server import BaseWSGIServer
from waitress.task import ErrorTask

from flowkeel.control.identity import Identity
from flowkeel.control.web import limits
from flowkeel.control.web.access import Tokens
from flowkeel.errors import FlowkeelError, InputError
from flowkeel.relay import relay

log = logging.getLogger(__name__)

_HANDSHAKE_SECONDS = 10


def serve(app: Flask, listener: socket.socket, tokens: Tokens, identity: Identity | None) -> None:
    """With an identity, speaks TLS. Returns at once. The server's threads end with the process."""

    class Parser(HTTPRequestParser):
        def parse_header(self, header_plus: bytes) -> None:
            super().parse_header(header_plus)
            # Most requests have no use for a body, and a large one would go to disk.
            given = self.headers.get("AUTHORIZATION", "")
            small = 0 < self.content_length <= limits.MAX_SMALL_REQUEST_BYTES
            if self.body_rcv and tokens.access(given) != "admin" and not (small and tokens.grant(given)):
                self.body_rcv.buf.append = lambda _: None  # type: ignore[method-assign, assignment]

    class Channel(HTTPChannel):
        parser_class = Parser
        error_task_class = _Refusal

    server = _TlsServer(app, listener, identity) if identity else _Server(app, listener)
    server.channel_class = Channel
    threading.Thread(target=server.run, name="api", daemon=True).start()


class _Server(BaseWSGIServer):
    def __init__(self, app: Flask, listener: socket.socket) -> None:
        settings = Adjustments(
            threads=limits.THREADS,
            ident="flowkeel",
            connection_limit=limits.MAX_CONNECTIONS,
            channel_timeout=limits.IDLE_SECONDS,
            cleanup_interval=5,
            max_request_header_size=limits.MAX_HEADER_BYTES,
            # Past this it hangs up, and a client that is still sending does not learn why.
            max_request_body_size=2 * limits.MAX_REQUEST_BYTES,
            asyncore_use_poll=True,
            log_socket_errors=False,
        )
        kind = (listener.family, listener.type, listener.proto, None)
        super().__init__(app, _sock=listener, adj=settings, sockinfo=kind, bind_socket=False)

    def getsockname(self) -> Any:
        return ("localhost", 0)

    def fix_addr(self, addr: Any) -> Any:
        return addr or ("unix", None)

    def set_socket_options(self, conn: socket.socket) -> None:
        if conn.family != socket.AF_UNIX:
            conn.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # Frees the slot of a stream whose reader has vanished.
            conn.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, limits.IDLE_SECONDS * 1000)


class _TlsServer(_Server):
    """Waitress has no TLS. It gets one end of a socket pair for each client, and so its limits still hold."""

    def __init__(self, app: Flask, listener: socket.socket, identity: Identity) -> None:
        super().__init__(app, listener)
        self._identity = identity
        self._loop = asyncio.new_event_loop()  # Not the one that decides failovers.
        self._sessions: set[object] = set()
        threading.Thread(target=self._loop.run_forever, name="tls", daemon=True).start()

    def accept(self) -> Any:
        if (accepted := super().accept()) is None:
            return None
        client, address = accepted
        self.set_socket_options(client)
        ours, theirs = socket.socketpair()
        session = asyncio.run_coroutine_threadsafe(self._decrypt(client, address, ours), self._loop)
        self._sessions.add(session)
        session.add_done_callback(self._sessions.discard)
        return theirs, address

    async def _decrypt(self, client: socket.socket, address: Any, plain: socket.socket) -> None:
        reader = asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(reader)
        try:
            transport, _ = await self._loop.connect_accepted_socket(
                lambda: protocol, client, ssl=self._identity.api, ssl_handshake_timeout=_HANDSHAKE_SECONDS
            )
        except OSError as error:
            log.debug("no TLS with %s: %s", address[0], error)
            plain.close()
            return
        writer = asyncio.StreamWriter(transport, protocol, reader, self._loop)
        await relay((reader, writer), await asyncio.open_connection(sock=plain))


class _Refusal(ErrorTask):
    """What waitress itself refuses has the API's error shape too."""

    def execute(self) -> None:
        fault: Any = self.request.error  # type: ignore[attr-defined]
        error: FlowkeelError = InputError(f"{fault.reason}: {fault.body}")
        if fault.code == 500:
            error.code = "internal"
        body = json.dumps(error.document()).encode()
        self.status = f"{fault.code} {fault.reason}"
        self.response_headers = [("Content-Type", "application/json")]
        self.set_close_on_finish()
        self.content_length = len(body)
        self.write(body)
