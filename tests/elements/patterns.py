"""Seeded IPClassifier patterns, each with a function that says which IP packets it should match."""

import ipaddress
import operator

from .traffic import HOSTS, OPTIONS, PORTS, datagram, fragment, with_options

RELATIONS = {"": operator.eq, "==": operator.eq, ">": operator.gt, ">=": operator.ge}
DENIALS = {"!=": "==", "<=": ">", "<": ">="}
ENDS = {"": any, "src or dst": any, "src and dst": all, "src": lambda v: v[0], "dst": lambda v: v[1]}
# The text, then the position, size, shift and mask, then values worth trying.
IP_FIELDS = [
    ("ip hl", 0, 1, 0, 15, [5, 6]),
    ("ip vers", 0, 1, 4, 15, [4, 5]),
    ("ip tos", 1, 1, 0, 255, [0, 3, 16]),
    ("ip dscp", 1, 1, 2, 63, [0, 4, 46]),
    ("ip len", 2, 2, 0, 65535, [40, 100, 628]),
    ("ip id", 4, 2, 0, 65535, [0, 30000, 65535]),
    ("ip ttl", 8, 1, 0, 255, [0, 1, 64, 255]),
    ("ip proto", 9, 1, 0, 255, [1, 6, 17, 47]),
    ("ip[18:2]", 18, 2, 0, 65535, [0x0101, 0x0201]),
]
TRANSPORT_FIELDS = [
    ("tcp win", [6], 14, 2, [0, 1]),
    ("icmp type", [1], 0, 1, [0, 3, 8]),
    ("udp[4:2]", [17], 4, 2, [8, 20, 108]),
    ("tcp[13]", [6], 13, 1, [2, 16, 18]),
]


def _number(data, at, size):
    return int.from_bytes(data[at : at + size])


def _transport(packet, protocols):
    first = packet[9] in protocols and _number(packet, 6, 2) & 0x1FFF == 0
    return packet[(packet[0] & 15) * 4 :] if first else b""


def _comparison(chance, values, relations=(*RELATIONS, *DENIALS), show=str):
    """The text after a field's name, and a function of the field's values and of how to join results."""
    relation, value = chance.choice(relations), chance.choice(values)
    holds = RELATIONS[DENIALS.get(relation, relation)]
    return (
        f"{relation} {show(value)}",
        lambda found, join=any: join([holds(one, value) for one in found]) != (relation in DENIALS),
    )


def _ip_field(chance):
    name, at, size, shift, mask, values = chance.choice(IP_FIELDS)
    text, holds = _comparison(chance, values)
    return f"{name} {text}", lambda p: holds([_number(p, at, size) >> shift & mask])


def _transport_field(chance):
    name, protocols, at, size, values = chance.choice(TRANSPORT_FIELDS)
    text, holds = _comparison(chance, values)
    return f"{name} {text}", lambda p: bool(t := _transport(p, protocols)) and holds([_number(t, at, size)])


def _port(chance):
    end, (name, protocols) = (
        chance.choice([*ENDS]),
        chance.choice([("", [6, 17]), ("tcp", [6]), ("udp", [17])]),
    )
    text, holds = _comparison(chance, PORTS)
    return (
        f"{end} {name} port {text}",
        lambda p: (
            bool(t := _transport(p, protocols)) and holds([_number(t, 0, 2), _number(t, 2, 2)], ENDS[end])
        ),
    )


def _address(chance):
    end, length = chance.choice([*ENDS]), chance.choice([15, 16, 24, 25, 32, 32])
    networks = [int(ipaddress.ip_address(host)) >> (32 - length) for host in HOSTS]

    def show(network):
        return str(ipaddress.ip_address(network << (32 - length))) + f"/{length}" * (length < 32)

    text, holds = _comparison(chance, networks, ("", "==", "!="), show)
    return (
        f"{end} {'host' if length == 32 else 'net'} {text}",
        lambda p: holds([_number(p, at, 4) >> (32 - length) for at in (12, 16)], ENDS[end]),
    )


def _word(chance):
    def flag(bit):
        return lambda p: bool(t := _transport(p, [6])) and bool(t[13] & bit)

    return chance.choice(
        [
            ("tcp", lambda p: p[9] == 6),
            ("udp", lambda p: p[9] == 17),
            ("icmp", lambda p: p[9] == 1),
            ("syn", flag(2)),
            ("tcp opt ack", flag(16)),
            ("fin", flag(1)),
            ("ip frag", lambda p: _number(p, 6, 2) & 0x3FFF != 0),
            ("unfrag", lambda p: _number(p, 6, 2) & 0x3FFF == 0),
            ("ip ect", lambda p: p[1] & 3 != 0),
            ("ip ce", lambda p: p[1] & 3 == 3),
            ("ip[6] & 0x40 != 0", lambda p: p[6] & 0x40 != 0),
            ("true", lambda _: True),
            ("false", lambda _: False),
        ]
    )


def pattern(chance, depth=3):
    if depth == 0 or chance.random() < 0.15:
        return chance.choice([_ip_field, _transport_field, _port, _address, _word])(chance)
    (a, f), (b, g), (c, h) = (pattern(chance, depth - 1) for _ in range(3))
    return chance.choice(
        [
            (f"not ({a})", lambda p: not f(p)),
            (f"({a}) and ({b})", lambda p: f(p) and g(p)),
            (f"({a}) ({b}) && !({c})", lambda p: f(p) and g(p) and not h(p)),
            (f"({a}) or ({b})", lambda p: f(p) or g(p)),
            (f"({a}) || ({b}) and ({c})", lambda p: f(p) or (g(p) and h(p))),
            (f"({a}) ? {b} : {c}", lambda p: g(p) if f(p) else h(p)),
        ]
    )


def samples(chance, count=300):
    """IP packets with whole transport headers, which the functions above count on."""
    packets = [packet for _ in range(count) if len(packet := datagram(chance)) >= 52]
    variants = [
        lambda p: p,
        lambda p: p,
        lambda p: with_options(p, chance.choice(OPTIONS)),
        lambda p: fragment(p, *chance.choice([(0, 24), (8, None)])),
    ]
    return [chance.choice(variants)(packet) for packet in packets]
