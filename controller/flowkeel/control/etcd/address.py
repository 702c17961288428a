"""The URL of a store in etcd."""

import ipaddress
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from flowkeel.errors import InputError

_URL = re.compile(r"(?P<scheme>etcds?)://(?P<members>[^/?]+)(?P<prefix>/[^?]*)?(?:\?(?P<options>.*))?")
_MEMBER = re.compile(r"(?:\[(?P<ipv6>[0-9A-Fa-f:.]+)\]|(?P<host>[\w.-]+))(?::(?P<port>\d{1,5}))?", re.ASCII)
_FILES = ("ca", "cert", "key", "credentials")
_OPTIONS = (*_FILES, "ttl", "plaintext")


@dataclass(frozen=True)
class EtcdAddress:
    members: tuple[tuple[str, int], ...]
    prefix: str = "/flowkeel"
    tls: bool = False
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    credentials: tuple[str, str] | None = field(default=None, repr=False)
    ttl: int = 5
    """Seconds for which a leader that has fallen silent keeps the others waiting."""

    @classmethod
    def parse(cls, url: str) -> "EtcdAddress":
        if "@" in url.partition("?")[0]:
            raise InputError("every user could read a password in the store's URL: use ?credentials=FILE")
        if not (match := _URL.fullmatch(url)):
            raise InputError("the store must be etcd://HOST:PORT,…/PREFIX, or etcds://… for TLS")
        members = tuple(map(_member, match["members"].split(",")))
        prefix = (match["prefix"] or "").rstrip("/") or cls.prefix
        if not re.fullmatch(r"(/[\w.-]+)+", prefix, re.ASCII):
            raise InputError(f"the store's prefix {prefix!r} may have only letters, digits and _ . - /")
        options, tls = _options(match["options"] or ""), match["scheme"] == "etcds"
        if tls:
            _check_certificates(options)
        elif needless := options.keys() & {"ca", "cert", "key"}:
            raise InputError(f"the store's option {min(needless)!r} needs etcds://")
        elif options.get("plaintext") != "yes" and (far := [h for h, _ in members if not _is_loopback(h)]):
            raise InputError(
                f"the store holds keys, and {far[0]} is not loopback: use etcds://, or add ?plaintext=yes"
            )
        ttl = options.get("ttl", str(cls.ttl))
        if not re.fullmatch("[0-9]{1,3}", ttl) or not 2 <= int(ttl) <= 300:
            raise InputError(f"the store's ttl is from 2 to 300 seconds, not {ttl!r}")
        credentials = _credentials(options["credentials"]) if "credentials" in options else None
        ca, cert, key = map(options.get, ("ca", "cert", "key"))
        return cls(members, prefix, tls, ca, cert, key, credentials, int(ttl))

    def __str__(self) -> str:
        members = ",".join(f"[{h}]:{port}" if ":" in h else f"{h}:{port}" for h, port in self.members)
        return f"{'etcds' if self.tls else 'etcd'}://{members}{self.prefix}"


def _member(text: str) -> tuple[str, int]:
    match = _MEMBER.fullmatch(text)
    if not match or not 0 < (port := int(match["port"] or 2379)) < 65536:
        raise InputError(f"the etcd member {text!r} is neither HOST nor HOST:PORT")
    return match["ipv6"] or match["host"], port


def _options(query: str) -> dict[str, str]:
    options: dict[str, str] = {}
    for name, _, value in (pair.partition("=") for pair in query.split("&") if pair):
        if name not in _OPTIONS:
            raise InputError(f"the store has no option {name!r}; it has {', '.join(_OPTIONS)}")
        if name in options or not value:
            raise InputError(f"the store's option {name!r} needs exactly one value")
        options[name] = unquote(value)
        if name in _FILES and not Path(options[name]).is_file():
            raise InputError(f"the store's {name}, {options[name]}, is not a file")
    return options


def _check_certificates(options: dict[str, str]) -> None:
    if ("cert" in options) != ("key" in options):
        raise InputError("the store's options 'cert' and 'key' go together")
    try:
        context = ssl.create_default_context(cafile=options.get("ca"))
        if "cert" in options:
            context.load_cert_chain(options["cert"], options["key"], password="")
    except OSError as error:
        raise InputError(f"cannot use the store's ca, cert or key: {error}") from None


def _credentials(path: str) -> tuple[str, str]:
    user, _, password = Path(path).read_text("utf-8-sig", "replace").strip("\r\n").partition(":")
    if not user or not password or "\n" in user + password:
        raise InputError(f"{path} must hold one line: USER:PASSWORD")
    return user, password


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
