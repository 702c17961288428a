"""Cuts a file of Snort or Suricata rules into headers and options."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from flowkeel.errors import InputError, Problem
from flowkeel.rules.sources import Source

_ACTIONS = {
    "alert",
    "log",
    "pass",
    "drop",
    "sdrop",
    "block",
    "reject",
    "rejectsrc",
    "rejectdst",
    "rejectboth",
}
_ACTIONS |= {"react", "rewrite", "activate", "dynamic", "config"}
_VARIABLE = re.compile(r"(?:ip|port)?var\s+(\w+)\s+(\S.*)", re.IGNORECASE)
_OPTION = re.compile(r"((?:\\.|[^;\\])*+)(?:;|$)", re.DOTALL)
_MOST_PROBLEMS = 20


@dataclass(frozen=True)
class Statement:
    file: str
    line: int
    header: list[str]
    """The action and the protocol; then, unless Snort 3 has left them out, both ends and the arrow."""
    options: list[tuple[str, str]]


def read_statements(source: Source, variables: dict[str, str]) -> list[Statement]:
    """Adds Snort's `var`, `ipvar` and `portvar` lines to `variables`."""
    statements, problems = [], []
    for line, text in _logical_lines(source):
        if match := _VARIABLE.fullmatch(text):
            variables[match[1]] = match[2].partition("#")[0].strip()
            continue
        try:
            statements.append(Statement(source.name, line, *_split(text)))
        except ValueError as error:
            problems.append(Problem(str(error), source.name, line))
    if problems:
        raise InputError(f"{source.name} is not a file of Snort or Suricata rules", problems[:_MOST_PROBLEMS])
    return statements


def _logical_lines(source: Source) -> Iterator[tuple[int, str]]:
    """A backslash continues a rule. So, as in Snort 3, does the lack of its closing parenthesis."""
    first, parts = 0, list[str]()
    for number, line in source.lines():
        text = line.strip()
        if text.startswith("#"):
            continue
        if parts and not parts[-1].endswith("\\") and text.split()[0].lower() in _ACTIONS:
            yield first, _joined(parts)
            parts = []
        first = first if parts else number
        parts.append(text)
        is_rule = parts[0].split()[0].lower() in _ACTIONS
        if not text.endswith("\\") and (not is_rule or re.search(r"\)(\s*#[^\";]*)?$", text)):
            yield first, _joined(parts)
            parts = []
    if parts:
        yield first, _joined(parts)


def _joined(parts: list[str]) -> str:
    return "".join(part[:-1] if part.endswith("\\") else f"{part} " for part in parts).strip()


def _split(text: str) -> tuple[list[str], list[tuple[str, str]]]:
    head, opening, rest = text.partition("(")
    words = re.sub(r"\s+(?=[,\]])|(?<=[,\[!])\s+", "", head).split()
    if not words or words[0].lower() not in _ACTIONS:
        raise ValueError(f"expected an action such as 'alert', not {text.split()[0][:40]!r}")
    if not opening or not (body := re.fullmatch(r"(.*)\)(?:\s*#[^\";]*)?", rest, re.DOTALL)):
        raise ValueError("the rule's options must be between '(' and ')'")
    if len(words) != 2 and (len(words) != 7 or words[4] not in ("->", "<>", "=>")):
        raise ValueError("expected ACTION PROTOCOL SOURCE PORTS -> DESTINATION PORTS before the options")
    options = []
    for match in _OPTION.finditer(body[1].rstrip("\\")):
        name, _, value = (part.strip() for part in match[1].partition(":"))
        if name or value:
            options.append((name.lower(), value))
    return [words[0].lower(), words[1].lower(), *words[2:]], options
