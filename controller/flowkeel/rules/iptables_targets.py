"""What each of iptables' targets does to a packet."""

from collections.abc import Sequence

from flowkeel.rules.conditions import TCP, V4
from flowkeel.rules.iptables_matches import OPTIONS, Context, Option, value_and_mask
from flowkeel.rules.model import NO_LOG, Gap, Mark, Step, Table, Verdict, nat_gap, other_reject

_OPTIONS = {
    "ACCEPT": (),
    "DROP": (),
    "RETURN": (),
    "REJECT": ("--reject-with",),
    "MARK": ("--set-xmark", "--set-mark", "--and-mark", "--or-mark", "--xor-mark"),
}
_NAT = ("MASQUERADE", "SNAT", "DNAT", "REDIRECT", "NETMAP", "SNPT", "DNPT")
_NAT_OPTIONS = ("--to-source", "--to-destination", "--to")
_LOGS = ("LOG", "NFLOG", "ULOG")
_REJECTS4 = {
    "net-unreachable": "icmp-net-unreachable net-unreach",
    "host-unreachable": "icmp-host-unreachable host-unreach",
    "protocol-unreachable": "icmp-proto-unreachable proto-unreach",
    "port-unreachable": "icmp-port-unreachable port-unreach",
    "net-prohibited": "icmp-net-prohibited net-prohib",
    "host-prohibited": "icmp-host-prohibited host-prohib",
    "admin-prohibited": "icmp-admin-prohibited admin-prohib",
    "reset": "tcp-reset tcp-rst",
}
_REJECTS6 = {
    "net-unreachable": "icmp6-no-route no-route",
    "admin-prohibited": "icmp6-adm-prohibited adm-prohibited",
    "host-unreachable": "icmp6-addr-unreachable addr-unreach",
    "port-unreachable": "icmp6-port-unreachable port-unreach",
    "reset": "tcp-reset",
    "": "icmp6-policy-fail policy-fail icmp6-reject-route reject-route",
}
_MATCH_OPTIONS = {option for options in OPTIONS.values() for option in options}
_ALL_BITS = 0xFFFFFFFF


def takes_option(target: str, option: str) -> bool | None:
    """None if the target's options are not known here."""
    name = target.upper()
    if name in _OPTIONS:
        return option in _OPTIONS[name]
    if name in _NAT and option in _NAT_OPTIONS:
        return True
    return False if option in _MATCH_OPTIONS else None


def read_target(target: Option, options: Sequence[Option], context: Context, table: Table) -> list[Step]:
    name, chain = target.value.upper(), table.chains.get(target.value)
    if chain and chain.hook:
        raise ValueError(f"a rule cannot jump to the built-in chain {chain.name}")
    if chain:
        return [Verdict("goto" if target.name == "-g" else "jump", chain.name)]
    if target.name == "-g":
        raise ValueError(f"no chain {target.value} is declared before this line")
    if name in _LOGS:
        return [NO_LOG]
    if name in _NAT:
        addresses = [" ".join(option.values) for option in options if option.name in _NAT_OPTIONS]
        return [nat_gap(name.lower(), *addresses[:1])]
    if name not in _OPTIONS:
        return [Gap(name.lower(), f"the target or undeclared chain {target.value}")]
    for option in options:
        option.require(1, negatable=False)
    if len(options) > 1 or (name == "MARK" and not options):
        raise ValueError(f"{name} takes one of {', '.join(_OPTIONS[name])}")
    if name == "MARK":
        return [_mark(options[0])]
    if name == "REJECT":
        return _reject(options[0].value.lower() if options else "port-unreach", context)
    return [Verdict(name.lower())]


def _mark(option: Option) -> Mark:
    value, mask = value_and_mask(option.value)
    return {
        "--set-xmark": Mark(value, mask),
        "--set-mark": Mark(value, mask | value),
        "--and-mark": Mark(0, _ALL_BITS & ~value),
        "--or-mark": Mark(value, value),
        "--xor-mark": Mark(value, 0),
    }[option.name]


def _reject(kind: str, context: Context) -> list[Step]:
    for how, spellings in (_REJECTS4 if context.version == V4 else _REJECTS6).items():
        if kind in spellings.split():
            if how == "reset" and context.protocol != TCP:
                raise ValueError("rejecting with tcp-reset needs -p tcp")
            return [Verdict("reject", how)] if how else other_reject(kind)
    raise ValueError(f"{kind!r} is not a way to reject {'IPv4' if context.version == V4 else 'IPv6'}")
