"""Finds the keywords that a regular expression stands for, if they are few, and else those that it needs.

What is not understood here counts as unbounded, and is left to PCRE2.
"""

import re
import string
from dataclasses import dataclass
from itertools import groupby, product

from flowkeel.ids.model import Keyword, Regex

MOST_KEYWORDS = 256

_START, _END = -1, -2
_Word = tuple[int, ...]
_Words = set[_Word] | None
"""None: too many, or not known."""

_ALL = frozenset(range(256))
_CLASSES = {"d": string.digits, "w": f"{string.ascii_letters}{string.digits}_", "s": " \t\n\v\f\r"}
_CONTROLS = {"n": 10, "r": 13, "t": 9, "f": 12, "a": 7, "e": 27}
_QUANTIFIER = re.compile(r"(?:([*+?])|\{(\d{1,5})(?:(,)(\d{0,5}))?\})([?+]?)")
_DEEPEST = 50


class _ForeignError(Exception):
    """Syntax that could change the meaning of the rest."""


@dataclass(frozen=True)
class Expansion:
    keywords: tuple[Keyword, ...] = ()
    """It matches exactly where one of these does. Empty if there is no such list."""
    needed: tuple[Keyword, ...] = ()
    """Every match has all of these."""


def expand(regex: Regex) -> Expansion:
    try:
        branches = _Parser(regex).whole()
    except _ForeignError:
        return Expansion()
    nocase = "i" in regex.flags
    needed = []
    for literal, run in groupby(branches[0] if len(branches) == 1 else [], _is_literal):
        if literal:
            needed.append(Keyword(bytes(byte for words in run for byte in min(words or ())), nocase))
    words = _union([_concatenation(items) for items in branches])
    return Expansion(_keywords(words, regex.flags) if words else (), tuple(needed))


def _is_literal(words: _Words) -> bool:
    return words is not None and len(words) == 1 and all(byte >= 0 for byte in min(words))


def _union(choices: list[_Words]) -> _Words:
    words = {word for choice in choices for word in choice or ()}
    return None if None in choices or len(words) > MOST_KEYWORDS else words


def _concatenation(items: list[_Words]) -> _Words:
    words: set[_Word] = {()}
    for item in items:
        if item is None or len(words) * len(item) > MOST_KEYWORDS:
            return None
        words = {first + second for first, second in product(words, item)}
        if any(len(word) > 4096 for word in words):
            return None
    return words


def _keywords(words: set[_Word], flags: str) -> tuple[Keyword, ...]:
    found = []
    for word in sorted(words):
        starts, ends = word[:1] == (_START,), word[-1:] == (_END,)
        core = word[starts : len(word) - ends]
        if not core or min(core) < 0:
            return ()
        befores = [(b"", starts or "A" in flags)]
        befores += [(b"\n", "A" in flags)] if starts and "m" in flags and "A" not in flags else []
        afters = [(b"", ends)]
        afters += [(b"\n", "m" not in flags)] if ends and ("m" in flags or "E" not in flags) else []
        for (before, at_start), (after, at_end) in product(befores, afters):
            found.append(Keyword(before + bytes(core) + after, "i" in flags, at_start, at_end))
    return tuple(found) if len(found) <= MOST_KEYWORDS else ()


class _Parser:
    def __init__(self, regex: Regex) -> None:
        self._text, self._flags, self._at = regex.pattern.decode("latin-1"), regex.flags, 0

    def whole(self) -> list[list[_Words]]:
        """The items of each top-level branch."""
        if "x" in self._flags:
            raise _ForeignError
        branches = self._branches(0)
        if self._at < len(self._text):
            raise _ForeignError
        return branches

    def _take(self, pattern: str) -> str | None:
        match = re.compile(pattern, re.DOTALL).match(self._text, self._at)
        self._at = match.end() if match else self._at
        return match[0] if match else None

    def _branches(self, depth: int) -> list[list[_Words]]:
        branches: list[list[_Words]] = [[]]
        while self._text[self._at : self._at + 1] not in ("", ")"):
            if self._take(r"\|"):
                branches.append([])
            else:
                branches[-1].append(self._repeated(self._atom(depth)))
        return branches

    def _repeated(self, atom: _Words) -> _Words:
        if not (match := _QUANTIFIER.match(self._text, self._at)):
            return atom
        self._at = match.end()
        sign, least, comma, most, manner = match.groups()
        if (
            sign in ("*", "+")
            or (comma and not most)
            or manner == "+"
            or int(most or least or 0) > MOST_KEYWORDS
        ):
            return None
        counts = range(2) if sign else range(int(least), int(most or least) + 1)
        return _union([_concatenation([atom] * count) for count in counts]) or None

    def _atom(self, depth: int) -> _Words:
        if opening := self._take(r"\((?:\?(?:[:=!>]|<[=!]|P?<\w+>))?"):
            if depth == _DEEPEST:
                raise _ForeignError
            words = _union([*map(_concatenation, self._branches(depth + 1))])
            if not self._take(r"\)"):
                raise _ForeignError
            return None if opening in ("(?=", "(?!", "(?>", "(?<=", "(?<!") else words
        if anchor := self._take(r"[$^]"):
            return {(_START if anchor == "^" else _END,)}
        if self._take(r"\\[bBAZzGRhHvVNKX]|\\[1-9](?![0-9])"):
            return None
        if self._take(r"[*+?{]"):
            raise _ForeignError
        if self._take(r"\."):
            members = _ALL if "s" in self._flags else _ALL - {10}
        else:
            members = self._class() if self._take(r"\[") else self._member()
        words = {tuple(bytes([byte]).lower() if "i" in self._flags else [byte]) for byte in members}
        return words or None

    def _class(self) -> frozenset[int]:
        negated, members = self._take(r"\^"), set[int]()
        while not (members and self._take(r"\]")):
            if self._take(r"\[[:.=]"):
                raise _ForeignError
            one = self._member()
            if self._take(r"-(?!\])"):
                other = self._member()
                if len(one) != 1 or len(other) != 1 or min(one) > min(other):
                    raise _ForeignError
                one = frozenset(range(min(one), min(other) + 1))
            members |= one
        if "i" in self._flags:
            members |= set(bytes(members).swapcase())
        return _ALL - members if negated else frozenset(members)

    def _member(self) -> frozenset[int]:
        text = self._take(r"\\x[0-9A-Fa-f]{2}|\\[dwsDWSnrtfae]|\\[^0-9A-Za-z]|[^\\]")
        if text is None:
            raise _ForeignError
        if len(text) == 4:
            return frozenset({int(text[2:], 16)})
        if len(text) == 2 and text[1].lower() in _CLASSES:
            members = frozenset(_CLASSES[text[1].lower()].encode())
            return members if text[1].islower() else _ALL - members
        return frozenset({_CONTROLS.get(text[1], ord(text[1])) if len(text) == 2 else ord(text)})
