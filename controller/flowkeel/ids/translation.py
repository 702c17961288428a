"""Turns a rule's options into checks. Where Snort and Suricata differ, the meaning is Suricata's."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from flowkeel.ids import values
from flowkeel.ids.buffers import FILE_DATA, MODIFIERS, SENDERS, STICKY
from flowkeel.ids.headers import UnknownVariableError, Variables
from flowkeel.ids.model import (
    PAYLOAD,
    RESPONSE_BODY,
    Check,
    Header,
    Keyword,
    Rule,
    Side,
    UnsupportedError,
)
from flowkeel.ids.syntax import Statement

_ACTIONS = {
    "alert": "alert",
    "log": "alert",
    "pass": "pass",
    "drop": "drop",
    "sdrop": "drop",
    "block": "drop",
}
_ACTIONS |= dict.fromkeys(("reject", "rejectsrc", "rejectdst", "rejectboth"), "reset")
_PROTOCOLS = ("tcp", "tcp-stream", "http", "http1", "tls", "ssl")
_IGNORED = {"metadata", "reference", "target", "rem", "service", "rawbytes", "prefilter", "tag", "logto"}
_IGNORED |= {"fast_pattern_offset", "fast_pattern_length"}
_PER_PACKET = {
    "dsize",
    "flags",
    "ttl",
    "seq",
    "ack",
    "window",
    "id",
    "tos",
    "ipopts",
    "fragbits",
    "fragoffset",
}
_SENDER: dict[str, Side] = {"to_server": "client", "from_client": "client"}
_SENDER |= {"to_client": "server", "from_server": "server"}
_HIGHEST_SID = (1 << 31) - 1


def translate(statement: Statement, variables: Variables) -> Rule:
    rule = Rule(statement.file, statement.line)
    names = [name for name, _ in statement.options]
    rule.http = (
        statement.header[1].startswith("http")
        or any("$HTTP_PORTS" in word for word in statement.header)
        or any(name.startswith("http") or name == "uricontent" for name in names)
    )
    translation = _Translation(rule, statement)
    try:
        translation.describe()
        translation.read_header(variables)
        translation.read_options()
        translation.finish()
    except UnsupportedError as error:
        rule.fault = str(error)
    return rule


class _Translation:
    def __init__(self, rule: Rule, statement: Statement) -> None:
        self._rule, self._statement, self._checks = rule, statement, rule.checks
        self._sticky = PAYLOAD
        self._dotted = False
        self._dotted_checks: set[int] = set()
        self._places: dict[int, dict[str, int]] = {}
        """The offset, depth, distance and within of each content."""
        options = statement.options
        first = next((name for name, _ in options if name in (*MODIFIERS, "content", "uricontent")), "")
        self._snort3 = first in MODIFIERS or any(
            name == "service" or (name == "content" and not value.endswith('"')) for name, value in options
        )

    def describe(self) -> None:
        rule, given = self._rule, dict(self._statement.options)
        rule.message, rule.category = values.unquoted(given.get("msg", "")), given.get("classtype", "")
        if "sid" not in given:
            raise UnsupportedError("it has no sid")
        rule.sid = values.number("sid", given["sid"], 1, _HIGHEST_SID)
        rule.gid, rule.rev, rule.severity = (
            values.number(name, given.get(name, default), 0, _HIGHEST_SID)
            for name, default in (("gid", "1"), ("rev", "0"), ("priority", "3"))
        )

    def read_header(self, variables: Variables) -> None:
        action, protocol, *ends = self._statement.header
        if action not in _ACTIONS or "=>" in ends:
            raise UnsupportedError(f"{'=>' if action in _ACTIONS else action} is not supported")
        if protocol not in _PROTOCOLS:
            raise UnsupportedError(f"only TCP, HTTP and TLS's server name are inspected, not {protocol}")
        self._rule.action = _ACTIONS[action]
        if not ends:
            return
        self._rule.header = Header(ends[0], ends[1], ends[3], ends[4], both_ways=ends[2] == "<>")
        try:
            for resolve, text in zip(
                (variables.addresses, variables.ports) * 2, ends[:2] + ends[3:], strict=True
            ):
                with suppress(UnknownVariableError):  # A gateway may have it.
                    resolve(text)
        except ValueError as error:
            raise UnsupportedError(str(error)) from None

    def read_options(self) -> None:
        for name, value in self._statement.options:
            self._read(name, value)

    def _read(self, name: str, value: str) -> None:
        readers: dict[str, Callable[[str, str], None]] = {
            **dict.fromkeys(("content", "uricontent"), self._content),
            **dict.fromkeys(("offset", "depth", "distance", "within"), self._place),
            **dict.fromkeys(("nocase", "startswith", "endswith", "fast_pattern"), self._mark),
            **dict.fromkeys(("urilen", "bsize", "bufferlen"), self._size),
            **dict.fromkeys(("threshold", "detection_filter"), self._threshold),
            **dict.fromkeys(("flowbits", "noalert"), self._flow_bits),
            "pcre": self._pcre,
            "isdataat": self._data_at,
            "flow": self._flow,
        }
        if name in readers:
            readers[name](name, value)
        elif name in STICKY or name in MODIFIERS:
            self._buffer(name, value)
        elif name == "dotprefix" and self._sticky != PAYLOAD:
            self._dotted = True
        elif name in _PER_PACKET:
            raise UnsupportedError(f"{name} is about single packets, and only streams are inspected")
        elif name not in _IGNORED | {"msg", "classtype", "sid", "gid", "rev", "priority"}:
            raise UnsupportedError(f"the option {name[:40]} is not supported")

    def _last_content(self, option: str) -> int:
        if not self._places:
            raise UnsupportedError(f"{option} follows no content")
        return max(self._places)

    def _buffer(self, name: str, value: str) -> None:
        if value:
            raise UnsupportedError(f"{name} with an argument is not supported")
        if name in STICKY or self._snort3:
            self._sticky, self._dotted = (STICKY | MODIFIERS)[name], False
        elif self._sticky != PAYLOAD:
            raise UnsupportedError(f"{name} modifies a content that is already in another buffer")
        else:
            last = self._last_content(name)
            self._checks[last] = replace(self._checks[last], buffer=MODIFIERS[name])

    def _add(self, check: Check) -> None:
        self._dotted_checks |= {len(self._checks)} if self._dotted else set()
        self._checks.append(check)

    def _content(self, name: str, value: str) -> None:
        negated, data, modifiers = values.content(value)
        self._places[len(self._checks)] = {}
        self._add(
            Check("http.uri" if name == "uricontent" else self._sticky, (Keyword(data),), negated=negated)
        )
        for modifier in modifiers:
            self._read(*modifier)

    def _place(self, name: str, value: str) -> None:
        least = {"distance": -(1 << 24), "offset": 0}.get(name, 1)
        self._places[self._last_content(name)][name] = values.number(name, value, least)

    def _mark(self, name: str, _: str) -> None:
        last = self._last_content(name)
        check = self._checks[last]
        keyword = check.keywords[0]
        keyword = replace(
            keyword,
            nocase=keyword.nocase or name == "nocase",
            at_start=keyword.at_start or name == "startswith",
            at_end=keyword.at_end or name == "endswith",
        )
        self._checks[last] = replace(
            check, keywords=(keyword,), preferred=check.preferred or name == "fast_pattern"
        )

    def _pcre(self, _: str, value: str) -> None:
        negated, regex, relative, buffer = values.pcre(value)
        buffer = buffer or self._sticky
        if (
            relative
            and buffer == PAYLOAD
            and self._checks
            and PAYLOAD not in (c.buffer for c in self._checks)
        ):
            raise UnsupportedError("its pcre is relative to a match in another buffer")
        self._add(Check(buffer, regex=regex, negated=negated, relative=relative))

    def _data_at(self, name: str, value: str) -> None:
        first, *words = (word.strip().lower() for word in value.split(","))
        negated, relative = first.startswith("!"), "relative" in words
        least = values.number(name, first.removeprefix("!")) + (0 if relative else 1)
        last = len(self._checks) - 1
        buffer = (
            self._checks[last].buffer
            if relative and self._checks and self._sticky == PAYLOAD
            else self._sticky
        )
        if (
            negated
            and relative
            and least == 1
            and last in self._places
            and self._checks[last].buffer == buffer
        ):
            self._mark("endswith", "")
        else:
            self._add(
                Check(
                    buffer,
                    relative=relative,
                    low=0 if negated else least,
                    high=least - 1 if negated else None,
                )
            )

    def _size(self, name: str, value: str) -> None:
        bounds, _, kind = "".join(value.split()).partition(",")
        low, high = values.size(name, bounds)
        buffer = self._sticky if name != "urilen" else "http.uri.raw" if kind == "raw" else "http.uri"
        self._add(Check(buffer, relative=kind == "relative", low=low, high=high))

    def _threshold(self, name: str, value: str) -> None:
        if self._rule.threshold:
            raise UnsupportedError("it has more than one threshold or detection_filter")
        self._rule.threshold = values.threshold(name, value)

    def _flow_bits(self, name: str, value: str) -> None:
        use, bit, *_ = (part.strip() for part in f"{value or name},".split(","))
        if use == "noalert":
            self._rule.silent = True
        elif use in ("isset", "isnotset", "set", "unset", "toggle") and re.fullmatch(r"[^|&\s]+", bit):
            self._rule.bits.append((use, bit))
        else:
            raise UnsupportedError(f"flowbits:{value[:40]} is not supported")

    def _flow(self, _: str, value: str) -> None:
        for word in (word.strip().lower() for word in value.split(",")):
            if word in _SENDER:
                self._rule.sides &= {_SENDER[word]}
            elif word not in ("established", "stateless", "only_stream", "no_frag"):
                raise UnsupportedError(
                    f"flow:{word[:40]} is about single packets, and only streams are inspected"
                )

    def finish(self) -> None:
        rule, protocol = self._rule, self._statement.header[1]
        checks = [self._completed(number, check) for number, check in enumerate(self._checks)]
        for check in checks:
            rule.sides &= SENDERS.get(check.buffer, rule.sides)
        if any(check.buffer == FILE_DATA for check in checks) and "client" in rule.sides:
            raise UnsupportedError("file_data is inspected only in responses, so it needs flow:to_client")
        checks = [replace(c, buffer=RESPONSE_BODY) if c.buffer == FILE_DATA else c for c in checks]
        buffers = list(dict.fromkeys(check.buffer for check in checks))
        if not rule.sides:
            raise UnsupportedError("no direction has all that it looks for")
        if protocol in ("tls", "ssl") and "tls.sni" not in buffers:
            raise UnsupportedError("of TLS, only the server's name is inspected")
        rule.checks = sorted(checks, key=lambda check: buffers.index(check.buffer))
        if protocol.startswith("http") and buffers == [PAYLOAD]:
            rule.checks.append(Check("http.protocol"))

    def _completed(self, number: int, check: Check) -> Check:
        if place := self._places.get(number):
            relative = bool(place.keys() & {"distance", "within"})
            if relative and (place.keys() & {"offset", "depth"} or check.keywords[0].at_start):
                raise UnsupportedError("a content has both a relative and an absolute place")
            low, span = (
                place.get(name) for name in (("distance", "within") if relative else ("offset", "depth"))
            )
            if span is not None and span < len(check.keywords[0].text):
                raise UnsupportedError("a content is longer than its depth or within")
            check = replace(check, relative=relative, low=low or 0, high=span and (low or 0) + span)
        if (
            check.negated
            and check.keywords
            and check.keywords[0].at_end
            and not (place or number in self._dotted_checks)
        ):
            check = replace(check, first_only=True)  # As in Suricata: "x.exe.exe" does not end with ".exe".
        if number in self._dotted_checks:
            check = _with_dot_prefix(check)
        if check.buffer == PAYLOAD and _needs_an_end(check):
            raise UnsupportedError("it depends on where a packet ends, and only streams are inspected")
        return check


def _with_dot_prefix(check: Check) -> Check:
    if not check.keywords or check.low or check.high or check.keywords[0].at_start:
        raise UnsupportedError("under dotprefix, only content with no offsets is supported")
    keyword = check.keywords[0]
    if check.relative or not keyword.text.startswith(b".") or keyword.text == b".":
        return check
    return replace(check, keywords=(keyword, replace(keyword, text=keyword.text[1:], at_start=True)))


def _needs_an_end(check: Check) -> bool:
    if check.regex:
        bare = re.sub(rb"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]", b"", check.regex.pattern)
        return check.negated or (b"$" in bare and "m" not in check.regex.flags)
    if not check.keywords:
        return check.high is not None
    return check.keywords[0].at_end or (check.negated and check.high is None)
