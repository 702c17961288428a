"""Lays enforced rules out as a detector and a gateway read them. docs/ids-rules.md has the formats."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from flowkeel.errors import InputError
from flowkeel.ids.compiler import Ruling
from flowkeel.ids.model import Check, Header, Keyword, Side
from flowkeel.ids.tokens import Format, Piece, Stream, pieces_of

Json = dict[str, Any]

_MOST_STREAMS, _MOST_SELECTORS, _MOST_BITS = 255, 4095, 4095
_FIRST_LISTED = 1 << 31


@dataclass
class _Needs:
    streams: set[int] = field(default_factory=set)
    buffers: set[str] = field(default_factory=set)
    copies: set[str] = field(default_factory=set)


class Program:
    """`order` must be unpredictable to whoever may not know the keywords."""

    def __init__(self, rulings: Sequence[Ruling], form: Format, order: Callable[[Piece], bytes]) -> None:
        self._form = form
        self._cuts: dict[tuple[Keyword, str], list[tuple[Piece, int]]] = {}
        self._uses = Counter(piece for ruling in rulings for piece in self._pieces_of(ruling))
        self.pieces = sorted(self._uses, key=order)
        self._numbers = {piece: number for number, piece in enumerate(self.pieces)}
        self._streams: list[Stream] = sorted({piece.stream for piece in self.pieces})
        self._rulings = sorted(rulings, key=lambda each: (_turn(each), self._anchors(each)))
        self._selectors: dict[tuple[Header, frozenset[Side]], tuple[int, _Needs]] = {}
        self._bits: dict[str, int] = {}
        self._rules = [*map(self._rule, self._rulings)]
        for what, count, most in (
            ("kinds of token; use fewer lengths", len(self._streams), _MOST_STREAMS),
            ("different headers", len(self._selectors), _MOST_SELECTORS),
            ("flow bits", len(self._bits), _MOST_BITS),
        ):
            if count > most:
                raise InputError(f"the rules need more than {most} {what}")

    def outline(self, *, described: bool, numbered_by_sid: bool) -> Json:
        """For a sender of tokens."""
        selectors = [
            {
                "sides": sorted(sides),
                **asdict(header),
                **{key: sorted(items) for key, items in vars(needs).items()},
            }
            for (header, sides), (_, needs) in self._selectors.items()
        ]
        descriptions = self._descriptions(numbered_by_sid) if described else []
        return self._common() | {"selectors": selectors, "descriptions": descriptions}

    def detector(self, *, revealed: bool) -> Json:
        numbers = self._rule_numbers(revealed)
        rules = [rule | {"number": number} for rule, number in zip(self._rules, numbers, strict=True)]
        return self._common() | {"rules": rules, "descriptions": self._descriptions(True) if revealed else []}

    def _common(self) -> Json:
        form: Json = {
            "token_bits": self._form.token_bits,
            "tokens": self._form.tokens,
            "window": self._form.window,
        }
        form |= {"pieces": len(self.pieces), "streams": [*map(asdict, self._streams)]}
        numbers = {stream: number for number, stream in enumerate(self._streams)}
        return {"format": form, "pieces": [numbers[piece.stream] for piece in self.pieces]}

    def _rule_numbers(self, by_sid: bool) -> list[int]:
        """The rules of one watermark share theirs."""
        known: dict[tuple[str, int, str], int] = {}
        numbers = []
        for rule in (each.rule for each in self._rulings):
            own = known.setdefault((rule.file, rule.line, rule.message), len(known) + 1)
            numbers.append(own if not by_sid else rule.sid if rule.gid == 1 else _FIRST_LISTED + own)
        return numbers

    def _descriptions(self, by_sid: bool) -> list[Json]:
        rules = dict(zip(self._rule_numbers(by_sid), (each.rule for each in self._rulings), strict=True))
        return [
            {"number": number, "sid": rule.sid, "gid": rule.gid, "rev": rule.rev, "severity": rule.severity}
            | {"signature": rule.message, "category": rule.category}
            for number, rule in rules.items()
        ]

    def _cut(self, keyword: Keyword, buffer: str) -> list[tuple[Piece, int]]:
        if (keyword, buffer) not in self._cuts:
            self._cuts[keyword, buffer] = pieces_of(keyword, buffer, self._form)
        return self._cuts[keyword, buffer]

    def _pieces_of(self, ruling: Ruling) -> list[Piece]:
        checks = ruling.rule.checks
        return ruling.triggers or [
            piece for check in checks for each in check.keywords for piece, _ in self._cut(each, check.buffer)
        ]

    def _anchors(self, ruling: Ruling) -> list[int]:
        """Pieces of which one must come for the rule to match, and which few other rules have."""

        def choice(check: Check) -> tuple[int, int, list[int]]:
            cuts = (self._cut(keyword, check.buffer) for keyword in check.keywords)
            rarest = [min((piece for piece, _ in cut), key=self._uses.__getitem__) for cut in cuts]
            shortest = min(piece.stream.length for piece in rarest)
            return (
                -shortest,
                max(map(self._uses.__getitem__, rarest)),
                sorted({*map(self._numbers.__getitem__, rarest)}),
            )

        if ruling.triggers:
            return [self._numbers[piece] for piece in ruling.triggers]
        return min(choice(check) for check in ruling.rule.checks if check.keywords and not check.negated)[-1]

    def _rule(self, ruling: Ruling) -> Json:
        rule, opens = ruling.rule, bool(ruling.triggers)
        selector, needs = self._selectors.setdefault(
            (rule.header, rule.sides), (len(self._selectors), _Needs())
        )
        needs.streams |= {self._streams.index(piece.stream) for piece in self._pieces_of(ruling)}
        needs.buffers |= {check.buffer for check in rule.checks}
        needs.copies |= {check.buffer for check in rule.checks if opens and (check.keywords or check.regex)}
        return {"action": rule.action, "selector": selector, "anchors": self._anchors(ruling)} | _set_only(
            checks=[self._check(check, opens=opens) for check in rule.checks],
            bits=[[use, self._bits.setdefault(bit, len(self._bits) + 1)] for use, bit in rule.bits],
            threshold=rule.threshold and asdict(rule.threshold),
            silent=rule.silent,
        )

    def _check(self, check: Check, *, opens: bool) -> Json:
        own = _set_only(buffer=check.buffer, negated=check.negated, relative=check.relative, low=check.low)
        own |= _set_only(first_only=check.first_only)
        own |= _set_only(keywords=[self._keyword(each, check.buffer, opens=opens) for each in check.keywords])
        own |= {"regex": check.regex.pattern.hex(), "flags": check.regex.flags} if check.regex else {}
        return own if check.high is None else own | {"high": check.high}

    def _keyword(self, keyword: Keyword, buffer: str, *, opens: bool) -> Json:
        own = _set_only(at_start=keyword.at_start, at_end=keyword.at_end)
        if opens:
            text = keyword.text.lower() if keyword.nocase else keyword.text
            return own | _set_only(text=text.hex(), nocase=keyword.nocase)
        parts = [[self._numbers[piece], at] for piece, at in self._cut(keyword, buffer)]
        return own | {"length": len(keyword.text), "parts": parts}


def fingerprint(rulings: Sequence[Ruling], form: Format) -> bytes:
    """Of all that matters to a detector or a gateway, and not of where the files lie."""
    rules = [
        (vars(each.rule) | {"file": "", "sides": sorted(each.rule.sides)}, each.triggers) for each in rulings
    ]
    return json.dumps([form, rules], default=repr).encode()


def _set_only(**values: object) -> Json:
    return {key: value for key, value in values.items() if value}


def _turn(ruling: Ruling) -> tuple[bool, bool, bool]:
    """Rules that pass a flow come first, and those that change a bit before those that test one."""
    tests = {use.startswith("is") for use, _ in ruling.rule.bits}
    return ruling.rule.action != "pass", True in tests, False not in tests
