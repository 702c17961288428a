"""Reads just enough of the Click language to find classes and libraries. Edits keep line numbers."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

REWRITERS = frozenset(
    {
        "FTPPortMapper",
        "ICMPPingRewriter",
        "ICMPRewriter",
        "IPRewriter",
        "IPRewriterPatterns",
        "RoundRobinIPMapper",
        "SourceIPHashMapper",
        "TCPRewriter",
        "UDPRewriter",
    }
)
"""Click and FastClick have classes of these names, with undeclared state. Ours are FlowkeelNAME there."""

_COMMENT = r"//[^\r\n]*|/\*.*?(?:\*/|\Z)"
_STRING = r"""'[^']*'?|"(?:\\.|[^"\\])*"?"""
_TOKEN = re.compile(
    rf"(?P<skip>{_COMMENT}|^\#[^\r\n]*|[\s\ufeff])|(?P<word>[\w@]+(?:/[\w@]+)*)|(?P<variable>\$\w+)|::|.",
    re.DOTALL | re.MULTILINE | re.ASCII,
)
_IN_CONFIGURATION = re.compile(rf"{_COMMENT}|{_STRING}|[(),]", re.DOTALL)
_BLANKS = rf"(?>\s|{_COMMENT})"
_LIBRARY = re.compile(
    rf"""{_BLANKS}*+library{_BLANKS}++(?P<name>"[^"\\\n]*"|'[^'\n]*'|(?:(?!//|/\*)[^\s"'])+){_BLANKS}*+""",
    re.DOTALL,
)


@dataclass(frozen=True)
class _Token:
    kind: str | None
    """word, variable or configuration; None for punctuation."""
    text: str
    start: int


@dataclass(frozen=True)
class Library:
    """One `require(library NAME)`."""

    name: str
    start: int
    end: int


def defines_class(text: str, name: str) -> bool:
    words = [token.text for token in _tokens(text)]
    return ("elementclass", name) in pairwise(words)


def libraries(text: str) -> Iterator[Library]:
    for keyword, arguments in pairwise(_tokens(text)):
        if keyword.text == "require" and arguments.kind == "configuration":
            for start, end in _arguments(text, arguments.start)[0]:
                if match := _LIBRARY.fullmatch(text, start, end):
                    yield Library(match["name"].strip("\"'"), *match.span("name"))


def rename_libraries(text: str, rename: Callable[[str], str | None]) -> str:
    """`rename` gives a name that needs no escapes, or None to leave one as it is."""
    edits = [(each.start, each.end, f'"{new}"') for each in libraries(text) if (new := rename(each.name))]
    return _edit(text, edits)


def substitute_rewriters(text: str) -> str:
    """The graph for an upstream host. A compound that has a rewriter's name is renamed with all its uses."""
    tokens = list(_tokens(text))
    # A name that is declared as an element means a class only where nothing else could stand.
    elements = {token.text for token, following in pairwise(tokens) if following.text == "::"}
    edits = []
    for index, token in enumerate(tokens):
        if token.text not in REWRITERS:
            continue
        before = [each.text for each in tokens[max(0, index - 2) : index]]
        keyword = index + 1 < len(tokens) and tokens[index + 1].kind == "variable"
        if before[-1:] == ["::"] or "elementclass" in before or not (keyword or token.text in elements):
            edits.append((token.start, token.start, "Flowkeel"))
    return _edit(text, edits)


def _tokens(text: str) -> Iterator[_Token]:
    """A parenthesis after a name or an anonymous compound opens a configuration; any other, a group."""
    position, configurable = 0, False
    recent = ["", ""]
    anonymous: list[bool] = []
    while match := _TOKEN.match(text, position):
        position = match.end()
        if match["skip"]:
            continue
        if match[0] == "(" and configurable:
            position = _arguments(text, match.start())[1]
            token = _Token("configuration", "()", match.start())
        else:
            token = _Token(match.lastgroup, match[0], match.start())
        defining = recent[0] == "elementclass"
        if token.text == "{":
            anonymous.append(not defining)
        closes_anonymous = token.text == "}" and bool(anonymous) and anonymous.pop()
        configurable = closes_anonymous or (token.kind == "word" and not defining)
        recent = [recent[1], token.text]
        yield token


def _arguments(text: str, opening: int) -> tuple[list[tuple[int, int]], int]:
    """The span of each argument of the configuration at `opening`, and where it ends."""
    spans, start, depth = [], opening + 1, 0
    for match in _IN_CONFIGURATION.finditer(text, opening):
        depth += (match[0] == "(") - (match[0] == ")")
        if depth == 0 or (depth == 1 and match[0] == ","):
            spans.append((start, match.start()))
            start = match.end()
        if depth == 0:
            return spans, match.end()
    return spans, len(text)


def _edit(text: str, edits: list[tuple[int, int, str]]) -> str:
    pieces, position = [], 0
    for start, end, replacement in edits:
        pieces += [text[position:start], replacement]
        position = end
    return "".join([*pieces, text[position:]])
