"""Makes short conversations that lie on and beside the addresses and numbers in a rule file's text."""

import re
import struct
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address, ip_network

from ..elements.wire import ACK, FIN, RST, SYN, checksum, icmp, ip, tcp, udp

OUT, IN = 0, 1
PSH, URG, ECE, CWR = 0x08, 0x20, 0x40, 0x80

_ANYWHERE = {4: ["198.18.1.1", "198.18.2.1", "198.19.3.4"], 6: ["fd00:8::1", "fd00:9::1", "fd77::4"]}
_SERVICES = {"ssh": 22, "domain": 53, "http": 80, "https": 443}
_ICMP_TYPES = {4: [0, 3, 5, 8, 9, 11, 12, 13, 14, 17, 42], 6: [1, 2, 3, 4, 128, 129, 133, 135, 139, 160]}
_ODD_FLAGS = [0, FIN, RST, ACK, SYN | FIN, SYN | RST, FIN | PSH | URG, SYN | ACK, FIN | ACK, RST | ACK, 0x3F]
_ODD_FLAGS += [SYN | ECE | CWR, SYN | PSH, SYN | URG, ACK | PSH, ACK | URG]
_PADDING = [(60, bytes([1, 4, 0, 0, 0, 0]))]


@dataclass(frozen=True)
class Packet:
    conversation: int
    way: int
    data: bytes

    @property
    def source(self):
        return ip_address(self.data[12:16] if self.data[0] >> 4 == 4 else self.data[8:24])


def _changed(data, at4, at6, value):
    if data[0] >> 4 == 6:
        return data[:at6] + value + data[at6 + len(value) :]
    header = data[:at4] + value + data[at4 + len(value) : 20]
    header = header[:10] + bytes(2) + header[12:]
    return header[:10] + struct.pack("!H", checksum(header)) + header[12:] + data[20:]


def numbered(data, number):
    """In IPv4's identification, or IPv6's flow label."""
    return _changed(data, 4, 2, struct.pack("!H", number))


def number_of(data):
    return struct.unpack_from("!H", data, 4 if data[0] >> 4 == 4 else 2)[0]


def one_hop_on(data):
    """As a gateway gives it to the chain."""
    return _changed(data, 8, 7, bytes([data[8 if data[0] >> 4 == 4 else 7] - 1]))


def _with_dscp(data, dscp):
    return _changed(
        data, 0, 0, struct.pack("!H", 0x4500 | dscp << 2 if data[0] >> 4 == 4 else 0x6000 | dscp << 6)
    )


def _addresses(text):
    """Those at the edges of each prefix, inside and out, that Linux would route."""
    found = {4: [], 6: []}
    for word in re.findall(r"\d+\.\d+\.\d+\.\d+(?:/\d+(?![\d.]))?|\bfd[0-9a-f:]+(?:/\d+\b)?", text):
        with suppress(ValueError):
            network = ip_network(word, strict=False)
            inner = [network[0], network[-1], network[network.num_addresses // 3]]
            for address in [*inner, *inner, network[0] - 1, network[-1] + 1]:
                first = address.packed[0]
                if address.version == 6 or (0 < first < 224 and first != 127):
                    found[address.version].append(str(address))
    return found


def _numbers(text):
    text = re.sub(r"\[\d+:\d+\]|\d+\.\d+\.\S+|\bfd[0-9a-f]*:\S+|0x\w+", " ", text)
    named = [number for name, number in _SERVICES.items() if re.search(rf"\b{name}\b", text)]
    return [*named, *(int(word) for word in re.findall(r"\b\d+\b", text) if int(word) < 65536)]


class _Aim:
    def __init__(self, random, text, version):
        self._random, self.version = random, version
        lines = [line for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]
        self._all = self._values("\n".join(lines))
        self._lines = [(line, self._values(line)) for line in lines if len(line.split()) > 3] or [
            ("", self._all)
        ]

    def _values(self, text):
        return _addresses(text)[self.version], _numbers(text)

    def choose_rule(self):
        self.line, self._one = self._random.choice(self._lines)

    def _pick(self, kind, otherwise):
        chance = self._random.random()
        pool = (chance < 0.7 and self._one[kind]) or (chance < 0.9 and self._all[kind]) or otherwise
        return self._random.choice(pool)

    def address(self):
        return self._pick(0, _ANYWHERE[self.version])

    def number(self, low, high):
        value = self._pick(1, [self._random.randint(low, high)]) + self._random.choice([0, 0, 0, 0, -1, 1])
        return value if low <= value <= high else self._random.randint(low, high)


def conversations(random, text, versions, count):
    """The packets of `count` conversations, interleaved, and numbered from 1."""
    aims, taken, waiting = [_Aim(random, text, version) for version in versions], set(), []
    while len(waiting) < count:
        aim = random.choice(aims)
        aim.choose_rule()
        named = [name for name in _KINDS if name in aim.line.lower()]
        kind = random.choice(named if named and random.random() < 0.7 else ["tcp", "tcp", "udp", *_KINDS])
        first, second = ((aim.address(), aim.number(1, 65535)) for _ in range(2))
        ends = frozenset((first[0], second[0]) if kind == "esp" else (first, second))
        if first[0] == second[0] or (kind, ends) in taken:
            continue
        taken.add((kind, ends))
        way, dscp = random.choice([OUT, IN]), aim.number(0, 63) if random.random() < 0.5 else 0
        fields = {"ttl": aim.number(2, 255)}
        if aim.version == 6 and random.random() < 0.15:
            fields["extensions"] = _PADDING
        payload = bytes(
            max(0, aim.number(28, 300) - random.choice([28, 40] if aim.version == 4 else [48, 60]))
        )
        steps = _KINDS[kind](random, first, second, payload, fields, len(waiting) + 1)
        if random.random() < 0.25:
            at = random.randint(0, len(steps))
            steps.insert(at, (True, _error(random, aim, first[0], steps[0][1])))
        waiting.append([Packet(len(waiting), way ^ back, _with_dscp(data, dscp)) for back, data in steps])

    turns = [steps for steps in waiting for _ in steps]
    random.shuffle(turns)
    packets = [steps.pop(0) for steps in turns]
    return [Packet(p.conversation, p.way, numbered(p.data, number)) for number, p in enumerate(packets, 1)]


def _error(random, aim, to, cause):
    kind = random.choice([3, 11] if aim.version == 4 else [1, 3])
    sender = next(address for address in [aim.address(), *_ANYWHERE[aim.version]] if address != to)
    return icmp(sender, to, kind, body=cause[:100], code=random.choice([0, 1]))


def _tcp(random, client, server, payload, fields, _):
    def ask(flags, seq, ack=0, data=b""):
        return False, tcp(client, server, flags, data, seq=1000 + seq, ack=ack, window=8000, **fields)

    def answer(flags, seq, ack):
        return True, tcp(server, client, flags, seq=90000 + seq, ack=1000 + ack, window=8000, **fields)

    sent = 1 + len(payload)
    whole = [ask(SYN, 0), answer(SYN | ACK, 0, 1), ask(ACK | PSH, 1, 90001, payload), answer(ACK, 1, sent)]
    closing = [ask(FIN | ACK, sent, 90001), answer(FIN | ACK, 1, sent + 1), ask(ACK, sent + 1, 90002)]
    return random.choice(
        [
            whole[:1],
            whole,
            whole,
            [*whole, *closing],
            [*whole, answer(RST | ACK, 1, sent)],
            [whole[0], whole[0], answer(RST | ACK, 0, 1)],
            whole[2:],
            [ask(random.choice(_ODD_FLAGS), 0, 90001)],
            [ask(random.choice(_ODD_FLAGS), 0, 90001)],
        ]
    )


def _back_and_forth(random, request, reply):
    return [(False, request), (True, reply), (False, request)][: random.randint(1, 3)]


def _udp(random, client, server, payload, fields, _):
    return _back_and_forth(
        random, udp(client, server, payload, **fields), udp(server, client, payload, **fields)
    )


def _icmp(random, client, server, payload, fields, identifier):
    version = 6 if ":" in client[0] else 4
    if random.random() < 0.5:
        kind, code = random.choice(_ICMP_TYPES[version]), random.choice([0, 0, 1, 3, 4])
        quote = random.choice([bytes(56), udp((server[0], 0), (client[0], identifier), bytes(8))])
        return [(False, icmp(client[0], server[0], kind, identifier, quote, code=code, **fields))]
    request, reply = (8, 0) if version == 4 else (128, 129)
    return _back_and_forth(
        random,
        icmp(client[0], server[0], request, identifier, payload, **fields),
        icmp(server[0], client[0], reply, identifier, payload, **fields),
    )


def _portless(random, client, server, payload, fields, _):
    protocol, body = random.choice([50, 50, 99]), bytes(16) + payload
    there, back = (ip(a[0], b[0], protocol, body, **fields) for a, b in ((client, server), (server, client)))
    return _back_and_forth(random, there, back)


_KINDS = {"tcp": _tcp, "udp": _udp, "icmp": _icmp, "esp": _portless}
