"""What each of iptables' matches asks of a packet."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from flowkeel.rules import names
from flowkeel.rules.conditions import (
    ALWAYS,
    ICMP,
    ICMPV6,
    STATES,
    TCP,
    UDP,
    V4,
    Condition,
    Every,
    Is,
    Not,
    Some,
    address_field,
    equals,
    highest,
    marked,
    tracked,
    unless,
)
from flowkeel.rules.ipsets import IpSet
from flowkeel.rules.model import Gap, Limit, Step
from flowkeel.rules.ranges import merged, only, under_mask

# With the number of values that each takes. Those with None are known, but cannot be honoured.
OPTIONS: dict[str, dict[str, int | None]] = {
    "tcp": {"--sport": 1, "--dport": 1, "--tcp-flags": 2, "--syn": 0, "--tcp-option": None},
    "udp": {"--sport": 1, "--dport": 1},
    "icmp": {"--icmp-type": 1},
    "icmp6": {"--icmpv6-type": 1},
    "multiport": {"--sports": 1, "--dports": 1, "--ports": 1, "--sport": 1, "--dport": 1},
    "iprange": {"--src-range": 1, "--dst-range": 1},
    "state": {"--state": 1},
    "conntrack": {"--ctstate": 1, "--ctdir": 1}
    | dict.fromkeys(["--ctproto", "--ctstatus", "--ctexpire"])
    | dict.fromkeys(
        f"--ct{way}{end}" for way in ("orig", "repl") for end in ("src", "dst", "srcport", "dstport")
    ),
    "mark": {"--mark": 1},
    "limit": {"--limit": 1, "--limit-burst": 1},
    "length": {"--length": 1},
    "ttl": {"--ttl-eq": 1, "--ttl-lt": 1, "--ttl-gt": 1, "--ttl": 1},
    "hl": {"--hl-eq": 1, "--hl-lt": 1, "--hl-gt": 1},
    "dscp": {"--dscp": 1, "--dscp-class": 1},
    "comment": {"--comment": 1},
    "set": {"--match-set": 2},
}
IMPLICIT = {
    TCP: "tcp",
    UDP: "udp",
    ICMP: "icmp",
    ICMPV6: "icmp6",
    33: "dccp",
    50: "esp",
    51: "ah",
    132: "sctp",
}

_UNITS = ("second", "minute", "hour", "day")
_PORT_ENDS = {"--s": ["source"], "--d": ["destination"], "--p": ["source", "destination"]}


@dataclass
class Option:
    name: str
    negated: bool
    values: list[str]

    @property
    def value(self) -> str:
        return self.values[0]

    def require(self, count: int, *, negatable: bool = True) -> None:
        if len(self.values) != count:
            raise ValueError(f"{self.name} takes {count} value{'s' * (count != 1)}, not {len(self.values)}")
        if self.negated and not negatable:
            raise ValueError(f"'!' is not allowed with {self.name}")


@dataclass(frozen=True)
class Context:
    version: int
    protocol: int | None
    sets: Mapping[str, IpSet]


def module_name(text: str) -> str:
    return {"icmpv6": "icmp6", "ipv6-icmp": "icmp6"}.get(text.lower(), text.lower())


def read_match(module: str, options: Sequence[Option], context: Context) -> list[Step]:
    if module not in OPTIONS:
        return [Gap(module, f"the match '{module}'")]
    if module in IMPLICIT.values() and IMPLICIT.get(context.protocol or 0) != module:
        raise ValueError(f"-m {module} needs -p {module.replace('6', 'v6')}")
    if module == "multiport" and context.protocol is None:
        raise ValueError("-m multiport needs a protocol")
    if not options and module not in (*IMPLICIT.values(), "limit"):
        raise ValueError(f"-m {module} needs one of {', '.join(OPTIONS[module])}")
    steps: list[Step] = []
    for option in options:
        if (count := OPTIONS[module][option.name]) is None:
            steps.append(Gap(option.name[2:], option.name))
            continue
        option.require(count, negatable=module not in ("limit", "comment") and option.name != "--ctdir")
        if module != "limit":
            test = _test(module, option, context)
            steps.append(test if isinstance(test, Gap) else unless(option.negated, test))
    if module == "limit":
        return [_limit({option.name: option.value for option in options})]
    given = {option.name: option for option in options}
    if "--ctdir" in given and "--ctstate" in given:
        # With no connection to ask, the kernel goes by the state alone.
        at = options.index(given["--ctdir"])
        direction = _test(module, given["--ctdir"], context)
        assert not isinstance(direction, Gap)
        steps[at] = Some([direction, Not(tracked())])
    return steps


def network(text: str, end: str, version: int) -> Condition | Gap:
    field = address_field(end, version)
    top = highest(field)
    host, slash, length = text.partition("/")
    if re.fullmatch(r"([\w-]+\.)*[A-Za-z][\w-]*", host):
        return Gap("hostname", f"the host name {host}", advice="names are not looked up; give its addresses")
    if not slash:
        mask = top
    elif length.isdecimal():
        mask = top ^ top >> names.number(length.lstrip("0") or "0", top.bit_length())
    else:
        mask = names.address(length, version)
    if not mask:
        return ALWAYS
    if version == V4 and slash and host.replace(".", "").isdecimal():
        host += ".0" * (3 - host.count("."))  # iptables reads 10/8 as 10.0.0.0/8.
    values = under_mask(only(names.address(host, version) & mask), mask, top)
    return (
        Gap("mask", f"the mask {length}, whose holes are too many") if values is None else Is(field, values)
    )


def value_and_mask(text: str) -> tuple[int, int]:
    value, slash, mask = text.partition("/")
    return names.number(value, 0xFFFFFFFF), names.number(mask, 0xFFFFFFFF) if slash else 0xFFFFFFFF


def _test(module: str, option: Option, context: Context) -> Condition | Gap:
    match option.name:
        case "--sport" | "--dport" | "--sports" | "--dports" | "--ports":
            items = option.value.split(",") if module == "multiport" else [option.value]
            ports = merged(_span(item, ports=True) for item in items)
            return Some([Is(f"{end}-port", ports) for end in _PORT_ENDS[option.name[:3]]])
        case "--syn":
            return _flags("FIN,SYN,RST,ACK", "SYN")
        case "--tcp-flags":
            return _flags(*option.values)
        case "--icmp-type" | "--icmpv6-type":
            return _icmp(option.value.lower(), six=option.name == "--icmpv6-type")
        case "--src-range" | "--dst-range":
            first, _, last = option.value.partition("-")
            span = names.address(first, context.version), names.address(last or first, context.version)
            end = "source" if option.name == "--src-range" else "destination"
            return Is(address_field(end, context.version), merged([span]))
        case "--state" | "--ctstate":
            return _state(option.value.lower().split(","))
        case "--ctdir":
            if option.value.lower() not in ("original", "reply"):
                raise ValueError("--ctdir is ORIGINAL or REPLY")
            return Every([tracked(), equals("reply", option.value.lower() == "reply")])
        case "--mark":
            return marked(*value_and_mask(option.value))
        case "--length":
            return Is("length", merged([_span(option.value, ports=False)]))
        case "--dscp" | "--dscp-class":
            return equals("dscp", names.number(option.value, 63, names.DSCP))
        case "--match-set":
            return _set(*option.values, context=context)
        case "--comment":
            return ALWAYS
    hops = names.number(option.value, 255)
    return Is(
        "ttl", merged([{"lt": (0, hops - 1), "gt": (hops + 1, 255)}.get(option.name[-2:], (hops, hops))])
    )


def _span(text: str, *, ports: bool) -> tuple[int, int]:
    def read(word: str) -> int:
        return names.port(word) if ports else names.number(word, 0xFFFF)

    first, colon, last = text.partition(":")
    low, high = (read(first or "0"), read(last or "65535")) if colon else (read(text), read(text))
    if low > high:
        raise ValueError(f"the range {text} runs backwards")
    return low, high


def _flags(examined: str, wanted: str) -> Condition:
    def bits(text: str) -> int:
        known = names.TCP_FLAGS | {"all": 0x3F, "none": 0}
        if unknown := [word for word in text.split(",") if word.lower() not in known]:
            raise ValueError(f"{unknown[0]!r} is not a TCP flag")
        return sum(
            bit for bit in names.TCP_FLAGS.values() if any(known[w] & bit for w in text.lower().split(","))
        )

    mask, value = bits(examined), bits(wanted)
    return equals("flags", *(flags for flags in range(256) if flags & mask == value))


def _icmp(text: str, *, six: bool) -> Condition:
    types = names.ICMPV6_TYPES if six else names.ICMP_TYPES | {"any": 255}
    if message := (names.ICMPV6_MESSAGES if six else names.ICMP_MESSAGES).get(text):
        return equals("icmp", message[0] << 8 | message[1])
    name, slash, code = text.partition("/")
    kind = names.number(name, 255, types)
    if kind == 255 and not six:
        return ALWAYS
    return (
        equals("icmp", kind << 8 | names.number(code, 255))
        if slash
        else Is("icmp", ((kind << 8, kind << 8 | 255),))
    )


def _state(words: Sequence[str]) -> Condition | Gap:
    if unknown := [word for word in words if word not in (*STATES, "snat", "dnat")]:
        raise ValueError(f"{unknown[0].upper()!r} is not a connection state")
    if "snat" in words or "dnat" in words:
        return Gap("nat-state", "the states SNAT and DNAT", advice="match the forwarded address and port")
    return equals("state", *map(STATES.index, words))


def _set(name: str, ends: str, *, context: Context) -> Condition | Gap:
    end = {"src": "source", "dst": "destination"}.get(ends.lower().partition(",")[0])
    if end is None:
        raise ValueError(f"--match-set takes src or dst, not {ends!r}")
    if name not in context.sets:
        return Gap(
            "ipset", f"the set {name}, which is in no file", advice="also give the output of 'ipset save'"
        )
    return context.sets[name].test(name, end, context.version)


def _limit(options: Mapping[str, str]) -> Limit:
    count, _, per = options.get("--limit", "3/hour").lower().partition("/")
    unit = next((unit for unit in _UNITS if unit.startswith(per)), None)
    if unit is None or not (rate := names.number(count, 0xFFFFFFFF)):
        raise ValueError("--limit takes a rate such as 5/minute")
    return Limit(rate, unit, names.number(options.get("--limit-burst", "5"), 10_000) or 5)
