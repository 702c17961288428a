"""Block lists and watermarks, as rules of one keyword each."""

import re
from collections.abc import Iterator
from ipaddress import ip_address
from urllib.parse import unquote_to_bytes

from flowkeel.errors import InputError, Problem
from flowkeel.ids.model import (
    BOTH_SIDES,
    PAYLOAD,
    REQUEST_BODY,
    RESPONSE_BODY,
    Check,
    Header,
    Keyword,
    Rule,
    Side,
    Threshold,
)
from flowkeel.rules.sources import Source

BLOCK_GID, WATERMARK_GID = 1001, 1002
SHORTEST_WATERMARK = 8

_FROM_INSIDE = Header(inside=True)
_ENTRY = re.compile(
    r"(?:https?://)?(?:\*?\.)?(\[[0-9A-Fa-f:.]+\]|[^\s/?#:@*\[\]]*)(?::\d+)?([/?][^\s#]*)?(?:#\S*)?", re.I
)
_OWN_NAMES = {"localhost", "localhost.localdomain", "local", "broadcasthost"}
_CARRIERS: dict[str, frozenset[Side]] = {
    PAYLOAD: BOTH_SIDES,
    "http.uri": frozenset({"client"}),
    REQUEST_BODY: frozenset({"client"}),
    RESPONSE_BODY: frozenset({"server"}),
}


def blocked_sites(source: Source) -> Iterator[Rule]:
    """A line is a host, a host and the start of a path, or the start of a path; or a line of a hosts file."""
    for line, text in source.lines():
        words = re.sub(r"(^|\s)#.*", "", text).split()
        if len(words) > 1 and _is_address(words[0]):
            words = [word for word in words[1:] if word not in _OWN_NAMES and not word.startswith("ip6-")]
        elif len(words) > 1:
            raise _invalid(source, line, "expected one site or URL on a line; write a space as %20")
        for word in words:
            if (keyword := _site_keyword(word)) is None:
                raise _invalid(source, line, f"{word[:80]!r} is not a host, a URL or a path")
            rule = Rule(
                source.name, line, line, BLOCK_GID, 0, f"Blocked site {word}", "policy-violation", 1, "reset"
            )
            rule.header, rule.sides, rule.http = _FROM_INSIDE, frozenset({"client"}), True
            rule.checks = [Check("site", (Keyword(keyword, nocase=True),))]
            yield rule


def watermarks(source: Source) -> Iterator[Rule]:
    """Each line is one, without the spaces around it. It is also sought under HTTP's codings."""
    for line, text in source.lines():
        mark = text.strip()
        if mark.startswith("#"):
            continue
        if "\ufffd" in mark:
            raise _invalid(source, line, "this is not UTF-8; save the file as UTF-8")
        if len(mark.encode()) < SHORTEST_WATERMARK:
            raise _invalid(source, line, f"a watermark needs at least {SHORTEST_WATERMARK} bytes")
        for buffer, sides in _CARRIERS.items():
            # The log must not spread the watermark further.
            rule = Rule(
                source.name, line, line, WATERMARK_GID, 0, f"Watermark on line {line}", "policy-violation", 1
            )
            rule.action, rule.header, rule.sides = "reset", _FROM_INSIDE, sides
            rule.checks = [Check(buffer, (Keyword(mark.encode()),))]
            rule.threshold = Threshold("limit", "by_flow", 1, 60)
            yield rule


def _is_address(word: str) -> bool:
    try:
        ip_address(word.partition("%")[0])
    except ValueError:
        return False
    return True


def _site_keyword(word: str) -> bytes | None:
    """As the buffer `site` has it: a dot, the host, a line break, and the URI as HTTP's parser leaves it."""
    match = _ENTRY.fullmatch(word)
    if not match or "\ufffd" in word:
        return None
    try:
        host = match[1].rstrip(".").encode("idna")
    except UnicodeError:
        return None
    if not re.fullmatch(rb"[\w.:\[\]-]*", host):
        return None
    path, mark, query = (match[2] or "").removesuffix("*").partition("?")
    decoded = re.sub(rb"[/\\]+", b"/", unquote_to_bytes(f"/{path}"))
    # That parser puts one byte in place of each character beyond ASCII, so only the part before is certain.
    uri = decoded + mark.encode() + unquote_to_bytes(query)
    if not decoded.isascii() or b"\n" in uri or (not host and uri == b"/"):
        return None
    return (b"." if host else b"") + host + b"\n" + uri


def _invalid(source: Source, line: int, cause: str) -> InputError:
    return InputError(f"{source.name} is not valid", [Problem(cause, source.name, line)])
