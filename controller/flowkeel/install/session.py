"""A conversation with the installed router's ControlSocket."""

import socket
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from flowkeel.endpoints import Endpoint
from flowkeel.errors import FlowkeelError


@dataclass(frozen=True)
class Reply:
    code: int
    summary: str
    messages: tuple[str, ...]  # the handler's own errors and warnings

    @property
    def ok(self) -> bool:
        return self.code // 100 == 2

    def __str__(self) -> str:
        return "\n".join([self.summary, *self.messages])


class Session:
    """Raises ConnectionError if the router goes, and TimeoutError if it is silent for `timeout` seconds."""

    def __init__(self, path: Path, timeout: float) -> None:
        self._socket = Endpoint(path=path).connect(timeout)
        self._replies = self._socket.makefile("rb")
        self._greeted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._replies.close()
        self._socket.close()

    @property
    def router_pid(self) -> int:
        """Known even if the router is stuck."""
        return int(struct.unpack("3i", self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])

    def greet(self) -> None:
        """Returns once the router has initialized its whole graph and runs."""
        if not self._greeted and not self._line().startswith("Click::ControlSocket/"):
            raise ConnectionError("this is not a ControlSocket")
        self._greeted = True

    def read(self, handler: str, parameter: str = "") -> bytes:
        reply = self._ask("READDATA", handler, parameter.encode(errors="surrogateescape"))
        if not reply.ok:
            raise FlowkeelError(str(reply))
        length = int(self._line().removeprefix("DATA "))
        if len(data := self._replies.read(length)) < length:
            raise ConnectionResetError("the router closed its ControlSocket")
        return data

    def write(self, handler: str, text: str) -> Reply:
        return self._ask("WRITEDATA", handler, text.encode(errors="surrogateescape"))

    def _ask(self, command: str, handler: str, data: bytes) -> Reply:
        if handler.split() != [handler] or not handler.isprintable():
            raise FlowkeelError(f"{handler!r} is not a handler's name")
        self.greet()
        self._socket.sendall(f"{command} {handler} {len(data)}\r\n".encode() + data)
        lines = [self._line()]
        while lines[-1][3:4] == "-":
            lines.append(self._line())
        return Reply(int(lines[-1][:3]), lines[0][4:], tuple(line[4:] for line in lines[1:]))

    def _line(self) -> str:
        line = self._replies.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError("the router closed its ControlSocket")
        return line.decode(errors="replace").rstrip("\r\n")
