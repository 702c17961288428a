"""A rule, in the terms that a detector has."""

from dataclasses import dataclass, field
from typing import Literal

Side = Literal["client", "server"]
BOTH_SIDES: frozenset[Side] = frozenset({"client", "server"})

PAYLOAD, REQUEST_BODY, RESPONSE_BODY = "payload", "http.request_body", "http.response_body"


class UnsupportedError(Exception):
    """Why a rule cannot be enforced."""


@dataclass(frozen=True)
class Keyword:
    text: bytes
    nocase: bool = False
    at_start: bool = False
    """It begins exactly at its check's `low`."""
    at_end: bool = False


@dataclass(frozen=True)
class Regex:
    pattern: bytes
    flags: str


@dataclass(frozen=True)
class Check:
    """One of the keywords lies between `low` and `high`; or the regex matches; or so many bytes follow."""

    buffer: str
    keywords: tuple[Keyword, ...] = ()
    regex: Regex | None = None
    negated: bool = False
    relative: bool = False
    low: int = 0
    high: int | None = None
    first_only: bool = False
    """Later occurrences of a keyword do not count."""
    preferred: bool = False
    """The rule's author has marked it as rare."""


@dataclass(frozen=True)
class Header:
    """The texts may name variables, which only the gateway's operator can fill in."""

    source: str = "any"
    source_ports: str = "any"
    destination: str = "any"
    destination_ports: str = "any"
    both_ways: bool = False
    inside: bool = False
    """Only what a host on the inside sends."""


@dataclass(frozen=True)
class Threshold:
    kind: str
    track: str
    count: int
    seconds: int


@dataclass
class Rule:
    file: str
    line: int
    sid: int = 0
    gid: int = 1
    rev: int = 0
    message: str = ""
    category: str = ""
    severity: int = 3
    action: str = "alert"
    header: Header = field(default_factory=Header)
    sides: frozenset[Side] = BOTH_SIDES
    checks: list[Check] = field(default_factory=list)
    """Those of one buffer are together."""
    bits: list[tuple[str, str]] = field(default_factory=list)
    """What it does with flow bits: a use and a name."""
    threshold: Threshold | None = None
    silent: bool = False
    http: bool = False
    """It names HTTP's protocol, ports or buffers."""
    fault: str | None = None
    """Why it cannot be enforced."""
