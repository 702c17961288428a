"""Addresses of the daemons' sockets, and the tokens that guard them."""

import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from ipaddress import ip_address
from pathlib import Path

from flowkeel.errors import FlowkeelError, InputError


@dataclass(frozen=True)
class Endpoint:
    """HOST:PORT, or unix:PATH."""

    host: str = ""
    port: int = 0
    path: Path | None = None
    tls: bool = False

    @classmethod
    def parse(cls, text: str) -> "Endpoint":
        if text.startswith("unix:") and len(text) > len("unix:"):
            return cls(path=Path(text.removeprefix("unix:")).absolute())
        host, _, port = text.rpartition(":")
        if not host or not port.isdecimal() or not 0 < int(port) < 65536:
            raise InputError(f"{text!r} is neither HOST:PORT nor unix:PATH")
        return cls(host.strip("[]"), int(port))

    @classmethod
    def of_url(cls, text: str) -> "Endpoint":
        """Also takes http:// or https:// before HOST:PORT."""
        scheme, separator, rest = text.partition("://")
        if not separator or text.startswith("unix:"):
            return cls.parse(text)
        if scheme not in ("http", "https") or rest.startswith("unix:"):
            raise InputError(f"{text!r} is not http://HOST:PORT, https://HOST:PORT or unix:PATH")
        return replace(cls.parse(rest.rstrip("/")), tls=scheme == "https")

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"unix:{self.path}" if self.path else f"{host}:{self.port}"

    @property
    def url(self) -> str:
        return str(self) if self.path else f"http{'s' * self.tls}://{self}"

    @property
    def local(self) -> bool:
        """What goes there stays on this machine."""
        try:
            return self.path is not None or self.host == "localhost" or ip_address(self.host).is_loopback
        except ValueError:
            return False

    def listen(self) -> socket.socket:
        try:
            if self.path is None:
                family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
                return socket.create_server((self.host, self.port), family=family, backlog=256)
            listener = bind_unix(self.path, socket.SOCK_STREAM)
        except OSError as error:
            raise FlowkeelError(f"cannot listen on {self}: {error.strerror or error}") from None
        listener.listen(256)
        return listener

    def connect(self, timeout: float) -> socket.socket:
        if self.path is None:
            return socket.create_connection((self.host, self.port), timeout)
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.settimeout(timeout)
            with _short(self.path) as address:
                connection.connect(address)
        except OSError:
            connection.close()
            raise
        return connection


def bind_unix(path: Path, kind: socket.SocketKind) -> socket.socket:
    if path.is_socket():
        path.unlink()
    with _short(path) as address:
        bound = socket.socket(socket.AF_UNIX, kind)
        bound.bind(address)
    return bound


@contextmanager
def _short(path: Path) -> Iterator[str]:
    """A name for `path` that fits the 108 bytes of a socket address, however deep its directory."""
    directory = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{directory}/{path.name}"
    finally:
        os.close(directory)


def read_token(path: Path) -> str:
    try:
        token = path.read_text(errors="replace").strip()
    except OSError as error:
        raise InputError(f"cannot read the token in {path}: {error.strerror}") from None
    if len(token) < 16 or not token.isascii() or not token.isprintable():
        raise InputError(f"{path} does not hold a token: one line of 16 or more ASCII characters")
    return token


def ensure_token(path: Path) -> str:
    """Reads a token, after making one that only its owner can read if there is none."""
    if not path.exists():
        write_private(path, f"{secrets.token_urlsafe(32)}\n".encode())
    return read_token(path)


def write_private(path: Path, content: bytes) -> None:
    """The file appears whole or not at all, even in a power cut, and only its owner can read it."""
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
