"""The connection between an agent and the controller: lines of JSON, after a mutual proof of the token.

Each side ignores message types and fields that it does not know, so either can be upgraded first.
"""

import asyncio
import hmac
import json
import secrets
import socket
from typing import Any

VERSION = 1
MAX_MESSAGE_BYTES = 64 << 20
PING_INTERVAL = 1.0
HANDSHAKE_TIMEOUT = 10.0
_MAX_HANDSHAKE_BYTES = 1024
_DEAD_PEER_MS = 10_000

Message = dict[str, Any]


class ProtocolError(ConnectionError):
    """The peer is not one that this side can talk to."""


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        sock = writer.get_extra_info("socket")
        if sock.family != socket.AF_UNIX:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _DEAD_PEER_MS)

    def send(self, kind: str, **fields: object) -> None:
        """Never waits. A peer that has stopped reading is cut off rather than buffered for."""
        if self._writer.is_closing():
            return
        self._writer.write(json.dumps({"type": kind, **fields}).encode() + b"\n")
        if self._writer.transport.get_write_buffer_size() > 2 * MAX_MESSAGE_BYTES:
            self.close()

    async def receive(self) -> Message:
        try:
            return _decode(await self._reader.readline())
        except ValueError:
            raise ProtocolError("the peer sent a message that is too long") from None

    def close(self) -> None:
        self._writer.transport.abort()

    async def greet_controller(self, node: str, token: str) -> None:
        ours = secrets.token_hex(16)
        self.send("hello", version=VERSION, node=node, nonce=ours)
        challenge = await self._expect("challenge")
        session = (node, ours, str(challenge.get("nonce")))
        self.send("proof", proof=_proof(token, "agent", session))
        _verify(await self._expect("proof"), _proof(token, "controller", session))

    async def greet_agent(self, token: str) -> str:
        """Returns the node's name."""
        hello = await self._expect("hello")
        if hello.get("version") != VERSION:
            raise self.refuse(f"the controller speaks protocol version {VERSION}")
        ours = secrets.token_hex(16)
        self.send("challenge", nonce=ours)
        session = (str(hello.get("node")), str(hello.get("nonce")), ours)
        answer = await self._expect("proof")
        try:
            _verify(answer, _proof(token, "agent", session))
        except ProtocolError as error:
            raise self.refuse(str(error)) from None
        self.send("proof", proof=_proof(token, "controller", session))
        return session[0]

    def refuse(self, why: str) -> ProtocolError:
        self.send("refused", message=why)
        return ProtocolError(why)

    async def _expect(self, kind: str) -> Message:
        """Reads byte by byte, so that a stranger's line is cut short."""
        line = b""
        async with asyncio.timeout(HANDSHAKE_TIMEOUT):
            while len(line) < _MAX_HANDSHAKE_BYTES and not line.endswith(b"\n"):
                if not (byte := await self._reader.read(1)):
                    break
                line += byte
        message = _decode(line)
        if message["type"] != kind:
            raise ProtocolError(f"expected {kind!r} from the peer")
        return message


def _decode(line: bytes) -> Message:
    if not line:
        raise ConnectionResetError("the peer closed the connection")
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict) or not isinstance(message.get("type"), str):
        raise ProtocolError("the peer does not speak Flowkeel's agent protocol")
    if message["type"] == "refused":
        raise ProtocolError(f"refused: {message.get('message')}")
    return message


def _proof(token: str, role: str, session: tuple[str, str, str]) -> str:
    return hmac.new(token.encode(), json.dumps([role, *session]).encode(), "sha256").hexdigest()


def _verify(message: Message, expected: str) -> None:
    proof = str(message.get("proof"))
    if not proof.isascii() or not hmac.compare_digest(proof, expected):
        raise ProtocolError("the agent tokens differ")
