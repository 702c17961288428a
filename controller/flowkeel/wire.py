"""The connection between an agent and the controller: lines of JSON, after a mutual proof of the token.

It turns to TLS first. Both proofs cover the certificate that the controller showed, as in RFC 5929, so
nobody without the token can stand between the two, and the agent needs no authority.

Each side ignores message types and fields that it does not know, so either can be upgraded first.
"""

import asyncio
import hashlib
import hmac
import json
import secrets
import socket
import ssl
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any

VERSION = 1
MAX_MESSAGE_BYTES = 64 << 20
PING_INTERVAL = 1.0
REPORT_INTERVAL = 0.2
"""Unless the controller asks for a longer one."""
HANDSHAKE_TIMEOUT = 10.0
ON_STANDBY = "this controller is on standby"
_MAX_HANDSHAKE_BYTES = 1024
_DEAD_PEER_MS = 10_000

Message = dict[str, Any]


class ProtocolError(ConnectionError):
    """The peer is not one that this side can talk to."""


@dataclass(frozen=True)
class Encryption:
    context: ssl.SSLContext
    allow_plain: bool = False
    """Goes on without TLS if the peer is too old for it, even across a network."""
    certificate: bytes = b""
    """The controller's own, in DER form."""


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

    async def greet_controller(
        self, node: str, token: str, encryption: Encryption | None = None, host: str = ""
    ) -> None:
        """`host` is the name that the controller's certificate must have, if `encryption` checks it."""
        ours, binding = secrets.token_hex(16), []
        self.send("hello", version=VERSION, node=node, nonce=ours, tls=encryption is not None)
        challenge = await self._expect("challenge", "starttls")
        if encryption and challenge["type"] == "starttls":
            binding.append(await self._start_tls(encryption, host or "localhost"))
            challenge = await self._expect("challenge")
        elif encryption and not self._may_be_plain(encryption):
            raise ProtocolError("the controller offers no TLS: upgrade it first, or say --allow-plain")
        session = (node, ours, str(challenge.get("nonce")), *binding)
        self.send("proof", proof=_proof(token, "agent", session))
        _verify(await self._expect("proof"), _proof(token, "controller", session))

    async def greet_agent(self, token: str, encryption: Encryption | None = None) -> str:
        """Returns the node's name."""
        hello = await self._expect("hello")
        if hello.get("version") != VERSION:
            raise self.refuse(f"the controller speaks protocol version {VERSION}")
        node, ours, binding = str(hello.get("node")), secrets.token_hex(16), []
        if encryption and hello.get("tls"):
            self.send("starttls")
            binding.append(await self._start_tls(encryption))
            if (shown := self._writer.get_extra_info("peercert")) and node not in _certified_names(shown):
                raise self.refuse(f"the agent's certificate is not for the node {node!r}")
        elif encryption and not self._may_be_plain(encryption):
            raise self.refuse("the controller needs TLS: upgrade this agent; or see its --allow-plain-agents")
        self.send("challenge", nonce=ours)
        session = (node, str(hello.get("nonce")), ours, *binding)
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

    def _may_be_plain(self, encryption: Encryption) -> bool:
        peer = self._writer.get_extra_info("peername")
        local = not isinstance(peer, tuple) or ip_address(peer[0]).is_loopback
        return encryption.allow_plain or (local and encryption.context.verify_mode == ssl.CERT_NONE)

    async def _start_tls(self, encryption: Encryption, host: str | None = None) -> str:
        """Returns the hash of the controller's certificate."""
        await self._writer.start_tls(
            encryption.context, server_hostname=host, ssl_handshake_timeout=HANDSHAKE_TIMEOUT
        )
        shown = encryption.certificate or self._writer.get_extra_info("ssl_object").getpeercert(True)
        return hashlib.sha256(shown).hexdigest()

    async def _expect(self, *kinds: str) -> Message:
        """Reads byte by byte, so that a stranger's line is cut short."""
        line = b""
        async with asyncio.timeout(HANDSHAKE_TIMEOUT):
            while len(line) < _MAX_HANDSHAKE_BYTES and not line.endswith(b"\n"):
                if not (byte := await self._reader.read(1)):
                    break
                line += byte
        message = _decode(line)
        if message["type"] not in kinds:
            raise ProtocolError(f"expected {kinds[0]!r} from the peer")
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


def _certified_names(certificate: dict[str, Any]) -> set[str]:
    """A certificate for n1.example.org also serves the node n1."""
    names = {name for kind, name in certificate.get("subjectAltName", ()) if kind == "DNS"}
    names = names or {name for part in certificate["subject"] for kind, name in part if kind == "commonName"}
    return names | {name.partition(".")[0] for name in names}


def _proof(token: str, role: str, session: tuple[str, ...]) -> str:
    return hmac.new(token.encode(), json.dumps([role, *session]).encode(), "sha256").hexdigest()


def _verify(message: Message, expected: str) -> None:
    proof = str(message.get("proof"))
    if not proof.isascii() or not hmac.compare_digest(proof, expected):
        raise ProtocolError("the agent tokens differ")
