"""Says which setting of a chain file takes the place of a NAT rule."""

from dataclasses import replace
from ipaddress import IPv4Address

from flowkeel.rules.conditions import TCP, UDP, Box
from flowkeel.rules.interfaces import Cast
from flowkeel.rules.lowering import Point, lower
from flowkeel.rules.model import Gap, Rule
from flowkeel.rules.ranges import only

_PROTOCOLS = {only(TCP): "tcp", only(UDP): "udp"}


def with_advice(gap: Gap, rule: Rule) -> Gap:
    kind, target = gap.translation
    address, _, ports = target.partition(":") if "." in target else ("", "", "")
    if kind in ("masquerade", "snat"):
        settings = "".join(
            f", {key}: {value}" for key, value in (("address", address), ("ports", ports)) if value
        )
        return replace(gap, advice=f"put the function {{name: nat, type: nat{settings}}} after the firewall")
    if kind != "dnat":
        return replace(gap, advice="no chain-file setting does this")
    boxes = lower(rule, Point(routed=False, tracked=True), Cast((), {})).boxes
    forward = _forward(boxes[0], address, ports) if len(boxes) == 1 and address else None
    return replace(gap, advice=f"add {forward or 'a port forward'} to a nat function's 'forwards'")


def _forward(box: Box, to: str, to_ports: str) -> str | None:
    ports, public = box.get("destination-port", ()), box.get("destination4", ())
    if box.get("protocol") not in _PROTOCOLS or len(ports) != 1:
        return None
    first, last = ports[0]
    settings = {
        "protocol": _PROTOCOLS[box["protocol"]],
        "address": IPv4Address(public[0][0]) if public and public == only(public[0][0]) else None,
        "port": str(first) if first == last else f"{first}-{last}",
        "to": to,
        "to_port": to_ports,
    }
    return "{" + ", ".join(f"{key}: {value}" for key, value in settings.items() if value) + "}"
