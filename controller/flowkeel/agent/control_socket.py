"""A client of Click's ControlSocket."""

import asyncio
import socket
import struct
from pathlib import Path

from flowkeel.endpoints import Endpoint
from flowkeel.errors import FlowkeelError, NotFoundError

_NO_SUCH_HANDLER = ("510", "511", "530")


class ControlSocket:
    """One command at a time. Raises ConnectionError once the router has gone."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def open(cls, path: Path) -> "ControlSocket":
        """Returns without waiting for the router, which may be stopped. Call `greet` next."""
        return cls(*await asyncio.open_unix_connection(sock=Endpoint(path=path).connect(timeout=0)))

    @property
    def router_pid(self) -> int:
        credentials = self._writer.get_extra_info("socket").getsockopt(
            socket.SOL_SOCKET, socket.SO_PEERCRED, 12
        )
        return int(struct.unpack("3i", credentials)[0])

    async def greet(self) -> None:
        if not (await self._line()).startswith("Click::ControlSocket/"):
            raise ConnectionError("this is not a ControlSocket")

    async def read(self, handler: str, parameter: str = "") -> bytes:
        data = parameter.encode()
        command = f"READDATA {handler} {len(data)}" if data else f"READ {handler}"
        self._writer.write(f"{command}\r\n".encode() + data)
        await self._result()
        length = int((await self._line()).removeprefix("DATA "))
        try:
            return await self._reader.readexactly(length)
        except asyncio.IncompleteReadError:
            raise ConnectionResetError("the router closed its ControlSocket") from None

    async def write(self, handler: str, data: bytes) -> None:
        self._writer.write(f"WRITEDATA {handler} {len(data)}\r\n".encode() + data)
        await self._result()

    def close(self) -> None:
        self._writer.close()

    async def _result(self) -> None:
        lines = [await self._line()]
        while lines[-1][3:4] == "-":
            lines.append(await self._line())
        if not lines[-1].startswith("2"):
            kind = NotFoundError if lines[-1].startswith(_NO_SUCH_HANDLER) else FlowkeelError
            raise kind(" ".join(line[4:].strip() for line in lines))

    async def _line(self) -> str:
        line = await self._reader.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError("the router closed its ControlSocket")
        return line.decode(errors="replace").rstrip("\r\n")
