"""Prepares an nftables file for libnftables, and finds its rules' lines, which the JSON does not give."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from flowkeel.rules.model import Place
from flowkeel.rules.sources import MAX_BYTES, Source

ChainKey = tuple[str, str, str]
"""Family, table and name."""

_MAX_INCLUDE_DEPTH = 16
_SYSTEM_FOLDER = Path("/etc")
_FAMILIES = ("ip", "ip6", "inet", "arp", "bridge", "netdev")
_PIECE = re.compile(r'"[^"\n]*"|#.*|[^"#]+|"')
_INCLUDE = re.compile(r'(?:^|(?<=[;{]))\s*include\s+"([^"]*)"\s*;?', re.IGNORECASE)
_TOKEN = re.compile(r'"[^"\n]*"|\\\n|[{};\n]|[^\s{};"\\]+')
_NOT_RULES = ("type", "policy", "comment", "flags", "define", "redefine", "undefine", "devices")
_OBJECTS = "set map element flowtable counter quota limit ct secmark synproxy ruleset table chain"
_VERBS = "flush delete destroy replace rename list reset define redefine undefine"
_NAMERS = "table chain set map define redefine jump goto flowtable iif oif iifname oifname device"


@dataclass
class Script:
    """A file with all that it includes, and without comments."""

    lines: list[Place] = field(default_factory=list)
    size: int = 0

    @classmethod
    def gather(cls, source: Source) -> "Script":
        script = cls()
        script._add(source, source, 0)
        return script

    @property
    def text(self) -> str:
        return "".join(f"{place.text}\n" for place in self.lines)

    def in_lower_case(self) -> "Script":
        """nft wants its keywords so. What the file itself names keeps its case."""
        text = self.text
        namers = "|".join(_NAMERS.split())
        named = re.findall(
            rf"\b(?:{namers})\s+(?:(?:{'|'.join(_FAMILIES)}|!=)\s+)?([\w./-]+)", text, re.IGNORECASE
        )
        kept = set(named) - {"VMAP"}

        def lower(match: re.Match[str]) -> str:
            # A chain called INPUT may well hook INPUT.
            keyword = re.search(
                r"\b(hook|type|priority|policy)\s+$", match.string[: match.start()], re.IGNORECASE
            )
            return (
                match[0] if match[0][0] in '"$@' or (match[0] in kept and not keyword) else match[0].lower()
            )

        word = re.compile(r'"[^"]*"|[$@]?[\w.-]+')
        return Script([Place(at.file, at.line, word.sub(lower, at.text)) for at in self.lines], self.size)

    def _add(self, source: Source, top: Source, depth: int) -> None:
        self.size += len(source.text) + 1
        for number, line in source.lines():
            pieces = (piece for piece in _PIECE.findall(line) if not piece.startswith("#"))
            code = "".join(
                piece if piece[0] == '"' else re.sub(r"\s", " ", piece) for piece in pieces
            ).strip()
            for index, part in enumerate(_INCLUDE.split(code)):
                place = Place(source.name, number, part)
                if index % 2:
                    if depth >= _MAX_INCLUDE_DEPTH or self.size > MAX_BYTES:
                        raise place.error(
                            "the includes are too deep or too large; does a file include itself?"
                        )
                    for path in _included(place, source, top):
                        self._add(Source.read(path), top, depth + 1)
                elif re.search(
                    r"(?<![\w$@./-])include(?![\w./-])", re.sub(r'"[^"]*"', "", part), re.IGNORECASE
                ):
                    raise place.error('an include is a statement of its own, as in: include "more.nft"')
                elif part:
                    self.lines.append(place)


def _included(place: Place, source: Source, top: Source) -> list[Path]:
    if source.folder is None or top.folder is None:
        raise place.error("a file that is sent to the controller cannot include another")
    pattern = place.text
    for folder in (source.folder, top.folder, Path(), _SYSTEM_FOLDER):
        if found := sorted(glob.glob(pattern, root_dir=folder)):  # noqa: PTH207 - the pattern may be absolute
            return [folder / name for name in found if not (folder / name).is_dir()]
    # nft lets a wildcard match nothing, but a folder that was left behind would silently change the policy.
    parent = Path(pattern).parent
    if re.search(r"[*?[]", pattern) and any((at / parent).is_dir() for at in (source.folder, top.folder)):
        return []
    raise place.error(f"cannot find the included {pattern}")


@dataclass
class Outline:
    chains: dict[ChainKey, Place] = field(default_factory=dict)
    rules: dict[ChainKey, list[Place]] = field(default_factory=lambda: defaultdict(list))
    """In the order in which they are made, which is that of their handles."""
    dormant: set[tuple[str, ...]] = field(default_factory=set)
    devices: set[str] = field(default_factory=set)


def outline(script: Script) -> Outline:
    found = Outline()
    scopes: list[tuple[str, ...]] = []
    for words, place in _statements(script):
        scope = scopes[-1] if scopes else ()
        if words == ["}"]:
            scopes = scopes[:-1]
        elif words[-1] == "{":
            named = _without_verb(words)[1:-1]
            scopes.append((*scope, *named) if scope else _with_family(named))
            if len(key := scopes[-1]) == 3:
                found.chains.setdefault((key[0], key[1], key[2]), place)
        elif len(scope) == 2 and words[0] == "flags" and "dormant" in " ".join(words):
            found.dormant.add(scope)
        elif len(scope) == 3 and words[0] not in _NOT_RULES:
            found.rules[scope[0], scope[1], scope[2]].append(place)
        elif not scope and (rest := _without_verb(words)) and rest[0] not in f"{_OBJECTS} {_VERBS}".split():
            key = _with_family(rest[1:] if rest[0] == "rule" else rest)
            if len(key) > 3:
                found.rules[key[0], key[1], key[2]].append(place)
        for names in re.findall(r"\bdevices? (?:= )?(\{[^}]*\}|\S+)", " ".join(words)):
            found.devices.update(re.findall(r"(?<![\w$])\w[\w.-]*", names))
    return found


def _without_verb(words: list[str]) -> list[str]:
    return words[1:] if words[0] in ("add", "create", "insert") else words


def _with_family(words: list[str]) -> tuple[str, ...]:
    names = tuple(word.strip('"') for word in words)
    return names if names and names[0] in _FAMILIES else ("ip", *names)


def _statements(script: Script) -> Iterator[tuple[list[str], Place]]:
    """Those of a table or chain come between its head, which ends in `{`, and a lone `}`."""
    words: list[str] = []
    line = start = depth = 0
    for token in _TOKEN.findall(script.text):
        if not words:
            start = line
        line += token.endswith("\n")
        opens_block = token == "{" and words and _without_verb(words)[:1] in (["table"], ["chain"])
        if depth == 0 and (token in ("\n", ";", "}") or opens_block):
            at = script.lines[min(start, len(script.lines) - 1)]
            if words:
                yield [*words, "{"] if opens_block else words, Place(at.file, at.line, " ".join(words[:100]))
            if token == "}":
                yield ["}"], at
            words = []
        elif not token.endswith("\n"):
            depth += (token == "{") - (token == "}")
            words.append(token)
