"""Limits on names. They reach graphs, paths and commands, so they are kept plain."""

import re

from flowkeel.errors import InputError

MAX_NODES = 64
MAX_SHARDS = 32
NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}"
NAME_RULE = "use 1 to 63 letters, digits, '_', '.' or '-', starting with a letter or a digit"


def check_name(name: str, kind: str) -> str:
    if not re.fullmatch(NAME, name):
        raise InputError(f"{name!r} cannot name a {kind}: {NAME_RULE}")
    return name


def natural_order(name: str) -> list[str]:
    """A sort key that puts n2 before n10."""
    return [part.zfill(64) if part.isdigit() else part for part in re.split(r"([0-9]+)", name)]


def printable(text: str) -> str:
    """With line breaks and other control characters spelt out, for a log or a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
