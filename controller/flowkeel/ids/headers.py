"""Works out the addresses and ports that a rule's header stands for."""

import re
from collections.abc import Callable, Iterable, Mapping
from ipaddress import ip_address, ip_network

from flowkeel.errors import InputError
from flowkeel.rules.ranges import Ranges, common, complement, merged

_SERVERS = ("HTTP", "SMTP", "SQL", "DNS", "TELNET", "SIP", "SSH", "FTP")
DEFAULT_VARIABLES = {
    "HOME_NET": "[10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,fc00::/7]",
    "EXTERNAL_NET": "!$HOME_NET",
    **{f"{name}_SERVERS": "$HOME_NET" for name in (*_SERVERS, "DC")},
    **{f"{name}_{role}": "$HOME_NET" for name in ("DNP3", "MODBUS", "ENIP") for role in ("SERVER", "CLIENT")},
    "AIM_SERVERS": "$EXTERNAL_NET",
    "HTTP_PORTS": "80",
    "SHELLCODE_PORTS": "!80",
    "ORACLE_PORTS": "1521",
    "SSH_PORTS": "22",
    "FTP_PORTS": "21",
    "SIP_PORTS": "[5060,5061]",
    "DNP3_PORTS": "20000",
    "MODBUS_PORTS": "502",
    "FILE_DATA_PORTS": "[$HTTP_PORTS,110,143]",
}

_MAPPED = 0xFFFF << 32
_HIGHEST_ADDRESS, _HIGHEST_PORT = (1 << 128) - 1, 65535
_DEEPEST = 32


class UnknownVariableError(ValueError):
    pass


class Variables:
    def __init__(self, given: Mapping[str, str]) -> None:
        self._texts = DEFAULT_VARIABLES | dict(given)
        self._known: dict[tuple[str, int], Ranges] = {}

    def addresses(self, text: str) -> Ranges:
        """In IPv6's numbers, with IPv4 mapped. Raises ValueError."""
        return self._resolve(text, _addresses, _HIGHEST_ADDRESS, 0)

    def ports(self, text: str) -> Ranges:
        return self._resolve(text, _ports, _HIGHEST_PORT, 0)

    def _resolve(
        self, text: str, plain: Callable[[str], tuple[int, int]], highest: int, depth: int
    ) -> Ranges:
        text = text.strip()
        if (text, highest) not in self._known:
            if depth > _DEEPEST:
                raise ValueError(f"{text[:40]} is nested too deeply, or refers to itself")
            self._known[text, highest] = self._work_out(
                text, lambda inner: self._resolve(inner, plain, highest, depth + 1), plain, highest
            )
        return self._known[text, highest]

    def _work_out(
        self, text: str, inner: Callable[[str], Ranges], plain: Callable[[str], tuple[int, int]], highest: int
    ) -> Ranges:
        if text.lower() == "any":
            return ((0, highest),)
        if text.startswith("$"):
            if text[1:] not in self._texts:
                raise UnknownVariableError(f"{text} has no value")
            return inner(self._texts[text[1:]])
        if len(items := _items(text)) > 1 or text.startswith("["):
            items = _items(text[1:-1]) if len(items) == 1 else items
            wanted = [item for item in items if not item.startswith("!")] or ["any"]
            barred = merged(each for item in items if item.startswith("!") for each in inner(item[1:]))
            return common(
                merged(each for item in wanted for each in inner(item)), complement(barred, highest)
            )
        return complement(inner(text[1:]), highest) if text.startswith("!") else (plain(text),)


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """From --var."""
    variables = {}
    for assignment in assignments:
        if not (match := re.fullmatch(r"\$?(\w+)=(.+)", assignment)):
            raise InputError(f"expected --var NAME=VALUE, not {assignment!r}")
        variables[match[1]] = match[2]
    return variables


def _items(text: str) -> list[str]:
    items, depth, first = [], 0, 0
    for match in re.finditer(r"[\[\],]", text):
        depth += {"[": 1, "]": -1}.get(match[0], 0)
        if depth < 0:
            break
        if match[0] == "," and depth == 0:
            items.append(text[first : match.start()].strip())
            first = match.end()
    if depth != 0 or (not items and text.startswith("[") and not text.endswith("]")):
        raise ValueError(f"the brackets of {text[:40]} do not match")
    return [*items, text[first:].strip()]


def _addresses(text: str) -> tuple[int, int]:
    try:
        if "-" in text:
            first, last = map(ip_address, text.split("-"))
        else:
            network = ip_network(text, strict=False)
            first, last = network[0], network[-1]
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not an address, a prefix or a range") from None
    if first.version != last.version or int(first) > int(last):
        raise ValueError(f"{text} is an empty range")
    base = _MAPPED if first.version == 4 else 0
    return base | int(first), base | int(last)


def _ports(text: str) -> tuple[int, int]:
    if text and (match := re.fullmatch(r"([0-9]{0,5})(:([0-9]{0,5}))?", text)):
        first = int(match[1] or 0)
        last = int(match[3] or _HIGHEST_PORT) if match[2] else first
        if first <= last <= _HIGHEST_PORT:
            return first, last
    raise ValueError(f"{text[:40]!r} is not a port or a range of ports")
