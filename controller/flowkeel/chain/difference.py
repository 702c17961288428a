"""How two bundles differ, as a unified diff. Layout, comments and defaults in a chain file do not count."""

import difflib
from collections.abc import Iterator
from typing import Any

import yaml

from flowkeel.chain import live
from flowkeel.chain.bundle import Bundle
from flowkeel.schema import Plan

MAX_LINES = 2000
"""From a file's first change to its last. difflib's time is quadratic."""
_CONTEXT = 3


def plan(old: Bundle | None, number: int | None, new: Bundle, new_name: str = "proposed") -> Plan:
    """What it takes to get from revision `number`, if there is one, to `new`."""
    diff = describe(old, new, f"revision {number}", new_name)
    found = Plan(action="create", chain=new.chain.name, base=number, obstacles=[], diff=diff)
    if old == new:
        found.action = "none"
    elif old:
        found.obstacles = [] if old.differs_only_in_waivers(new) else live.obstacles(old, new)
        found.action = "replace" if found.obstacles else "update"
    return found


def describe(old: Bundle | None, new: Bundle, old_name: str, new_name: str) -> str:
    before = old.files if old else {}
    parts: list[tuple[str, bytes | None, bytes | None]]
    parts = [(f"{new.chain.name} (the chain)", _text(old) if old else None, _text(new))]
    parts += [(path, before.get(path), new.files.get(path)) for path in sorted({*before, *new.files})]
    lines = []
    for path, first, second in parts:
        if first != second:
            lines.append(f"--- {path}\t{'absent' if first is None else old_name}")
            lines.append(f"+++ {path}\t{'absent' if second is None else new_name}")
            lines += _hunks(first or b"", second or b"")
    return "".join(f"{line}\n" for line in lines)


def _text(bundle: Bundle) -> bytes:
    return yaml.safe_dump(bundle.chain.document(), sort_keys=False, allow_unicode=True).encode()


def _hunks(first: bytes, second: bytes) -> Iterator[str]:
    if b"\0" in first or b"\0" in second:
        yield f"Binary content differs: {len(first):,} bytes, then {len(second):,}"
        return
    old, new = (content.decode(errors="replace").splitlines() for content in (first, second))
    if old == new:
        yield "No line differs, but for line ends or encoding"
        return
    # One address more in a block list of a million should still show.
    head = _common(old, new)
    tail = _common(old[head:][::-1], new[head:][::-1])
    if max(len(old), len(new)) - head - tail > MAX_LINES:
        yield f"Too large to show: {len(old):,} lines, then {len(new):,}"
        return
    for group in _Matcher(old, new, head, tail).get_grouped_opcodes(_CONTEXT):
        (_, a_from, _, b_from, _), (_, _, a_to, _, b_to) = group[0], group[-1]
        yield f"@@ -{_span(a_from, a_to - a_from)} +{_span(b_from, b_to - b_from)} @@"
        for kind, a1, a2, b1, b2 in group:
            yield from (f"{' ' if kind == 'equal' else '-'}{line}" for line in old[a1:a2])
            yield from (f"+{line}" for line in new[b1:b2] if kind != "equal")


class _Matcher(difflib.SequenceMatcher[str]):
    """Compares only what lies between the `head` and `tail` lines that are known to be equal."""

    def __init__(self, old: list[str], new: list[str], head: int, tail: int) -> None:
        super().__init__(None, old[head : len(old) - tail], new[head : len(new) - tail])
        self._head = head
        self._ending = ("equal", len(old) - tail, len(old), len(new) - tail, len(new))

    def get_opcodes(self) -> list[Any]:
        middle = [(kind, *(self._head + n for n in places)) for kind, *places in super().get_opcodes()]
        return [("equal", 0, self._head, 0, self._head), *middle, self._ending]


def _common(first: list[str], second: list[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def _span(start: int, count: int) -> str:
    return f"{start + bool(count)},{count}"
