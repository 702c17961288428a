"""The names that netfilter's tools give to numbers. A look-up that fails raises ValueError."""

import socket
from collections.abc import Mapping
from ipaddress import IPv4Address, IPv6Address

from flowkeel.rules.conditions import V4

TCP_FLAGS = {"fin": 1, "syn": 2, "rst": 4, "psh": 8, "ack": 16, "urg": 32, "ecn": 64, "cwr": 128}
DSCP = (
    {f"cs{level}": 8 * level for level in range(8)}
    | {f"af{level}{drop}": 8 * level + 2 * drop for level in range(1, 5) for drop in range(1, 4)}
    | {"be": 0, "df": 0, "lephb": 1, "va": 44, "ef": 46}
)


# A table's keys are the names of one number, with spaces between.
def _table(names: Mapping[str, int]) -> dict[str, int]:
    return {name: number for aliases, number in names.items() for name in aliases.split()}


def _codes(kind: int, names: str) -> dict[str, tuple[int, int]]:
    return {name: (kind, code) for code, name in enumerate(names.split()) if name != "-"}


ICMP_TYPES = _table(
    {
        "echo-reply pong": 0,
        "destination-unreachable": 3,
        "source-quench": 4,
        "redirect": 5,
        "echo-request ping": 8,
        "router-advertisement": 9,
        "router-solicitation": 10,
        "time-exceeded ttl-exceeded": 11,
        "parameter-problem": 12,
        "timestamp-request": 13,
        "timestamp-reply": 14,
        "info-request": 15,
        "info-reply": 16,
        "address-mask-request": 17,
        "address-mask-reply": 18,
    }
)
ICMPV6_TYPES = _table(
    {
        "destination-unreachable": 1,
        "packet-too-big": 2,
        "time-exceeded ttl-exceeded": 3,
        "parameter-problem": 4,
        "echo-request ping": 128,
        "echo-reply pong": 129,
        "mld-listener-query": 130,
        "mld-listener-report": 131,
        "mld-listener-done mld-listener-reduction": 132,
        "nd-router-solicit router-solicitation": 133,
        "nd-router-advert router-advertisement": 134,
        "nd-neighbor-solicit neighbour-solicitation neighbor-solicitation": 135,
        "nd-neighbor-advert neighbour-advertisement neighbor-advertisement": 136,
        "nd-redirect redirect": 137,
        "router-renumbering": 138,
        "ind-neighbor-solicit": 141,
        "ind-neighbor-advert": 142,
        "mld2-listener-report": 143,
    }
)

# iptables names a type and a code together.
ICMP_MESSAGES = (
    _codes(
        3,
        "network-unreachable host-unreachable protocol-unreachable port-unreachable fragmentation-needed "
        "source-route-failed network-unknown host-unknown - network-prohibited host-prohibited "
        "tos-network-unreachable tos-host-unreachable communication-prohibited host-precedence-violation "
        "precedence-cutoff",
    )
    | _codes(5, "network-redirect host-redirect tos-network-redirect tos-host-redirect")
    | _codes(11, "ttl-zero-during-transit ttl-zero-during-reassembly")
    | _codes(12, "ip-header-bad required-option-missing")
)
ICMPV6_MESSAGES = (
    _codes(
        1,
        "no-route communication-prohibited beyond-scope address-unreachable port-unreachable failed-policy "
        "reject-route",
    )
    | _codes(3, "ttl-zero-during-transit ttl-zero-during-reassembly")
    | _codes(4, "bad-header unknown-header-type unknown-option")
)

# nftables names a code alone, whatever the type.
ICMP_CODES = {
    "net-unreachable": 0,
    "host-unreachable": 1,
    "prot-unreachable": 2,
    "port-unreachable": 3,
    "frag-needed": 4,
    "net-prohibited": 9,
    "host-prohibited": 10,
    "admin-prohibited": 13,
}
ICMPV6_CODES = {
    "no-route": 0,
    "admin-prohibited": 1,
    "addr-unreachable": 3,
    "port-unreachable": 4,
    "policy-fail": 5,
    "reject-route": 6,
}

# Those that iptables knows without /etc/protocols.
_PROTOCOLS = _table(
    {
        "icmp": 1,
        "tcp": 6,
        "udp": 17,
        "esp": 50,
        "ah": 51,
        "icmpv6 ipv6-icmp": 58,
        "sctp": 132,
        "mh ipv6-mh": 135,
        "udplite": 136,
    }
)


def number(text: str, highest: int, names: Mapping[str, int] | None = None) -> int:
    """As C reads one: hexadecimal after 0x, and octal after 0."""
    if names and text.lower() in names:
        return names[text.lower()]
    try:
        if not (text.isascii() and text.isalnum()):
            raise ValueError
        value = int(text, 16 if text[:2].lower() == "0x" else 8 if text[0] == "0" else 10)
    except ValueError:
        raise ValueError(f"{text!r} is not a number{' or a known name' if names else ''}") from None
    if value > highest:
        raise ValueError(f"{text} is more than {highest}")
    return value


def protocol(text: str) -> int:
    if text[:1].isdigit() or text.lower() in _PROTOCOLS:
        return number(text, 255, _PROTOCOLS)
    try:
        return socket.getprotobyname(text.lower())
    except (OSError, ValueError):
        raise ValueError(f"{text!r} is not a protocol in /etc/protocols") from None


def port(text: str) -> int:
    if text[:1].isdigit():
        return number(text, 0xFFFF)
    try:
        return socket.getservbyname(text.lower())
    except (OSError, ValueError):
        raise ValueError(f"{text!r} is not a port, or a service in /etc/services") from None


def address(text: str, version: int) -> int:
    try:
        return int(IPv4Address(text) if version == V4 else IPv6Address(text))
    except ValueError:
        kind = "IPv4" if version == V4 else "IPv6"
        raise ValueError(f"{text!r} is not an {kind} address") from None
