"""Ports and ranges of them, as chain files and elements spell them: 80, or 8000-8099."""

import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import BeforeValidator


def span(ports: str) -> range:
    low, _, high = ports.partition("-")
    return range(int(low), int(high or low) + 1)


def spell(ports: range) -> str:
    return str(ports[0]) if len(ports) == 1 else f"{ports[0]}-{ports[-1]}"


def merged(ports: Iterable[str]) -> tuple[str, ...]:
    """The same set of ports in the fewest ranges, so that equal sets are spelt alike."""
    spans: list[range] = []
    for each in sorted(map(span, ports), key=lambda ports: ports.start):
        if spans and each.start <= spans[-1].stop:
            spans[-1] = range(spans[-1].start, max(spans[-1].stop, each.stop))
        else:
            spans.append(each)
    return tuple(map(spell, spans))


def _ports(value: object) -> str:
    text = re.sub(r" ?- ?", "-", str(value))
    ports = span(text) if re.fullmatch(r"[0-9]{1,5}(-[0-9]{1,5})?", text) else range(0)
    if not ports or ports[0] < 1 or ports[-1] > 65535:
        raise ValueError(f"{value!r} is not a port or a range of ports, such as 80 or 8000-8099")
    return spell(ports)


Ports = Annotated[str, BeforeValidator(_ports)]
