"""A rule file's text, and which format it is in."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from flowkeel.errors import InputError
from flowkeel.rules.model import Place

MAX_BYTES = 32 << 20

Format = Literal["iptables", "nftables", "native"]
"""Native formats are those that Firewall reads itself: Flowkeel's own, CIDR lists and ClassBench."""

_IPTABLES = re.compile(
    r"\*[a-z]|:\S+\s+(-|accept|drop)|(\[\d+:\d+\]\s*)?--?[a-z46]|(\S*/)?ip6?tables\s|(create|add)\s+\S+\s+(\w+:|\d)",
    re.IGNORECASE,
)
_NFTABLES = re.compile(
    r"(table|flush|define|redefine|include|add|create|insert|delete|destroy)\s|\{", re.IGNORECASE
)


@dataclass(frozen=True)
class Source:
    name: str
    text: str
    folder: Path | None = None
    """Where the files that it includes are sought. None if it did not come from this machine."""

    @classmethod
    def read(cls, path: Path) -> "Source":
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        return cls.decode(str(path), content, path.parent)

    @classmethod
    def decode(cls, name: str, content: bytes, folder: Path | None = None) -> "Source":
        if len(content) > MAX_BYTES:
            raise Place(name, 1).error(f"the file is larger than {MAX_BYTES >> 20} MiB")
        # Comments may be in any encoding. Elsewhere, a character that was replaced is a syntax error.
        text = re.sub(r"\r\n?", "\n", content.decode(json.detect_encoding(content), errors="replace"))
        if "\0" in text:
            raise Place(name, text.count("\n", 0, text.index("\0")) + 1).error("this is not text")
        return cls(name, text.replace("\ufeff", ""), folder)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Those that are not blank, with their numbers."""
        return ((number, line) for number, line in enumerate(self.text.split("\n"), 1) if line.strip())

    @property
    def format(self) -> Format:
        first = re.search(r"^[^\S\n]*([^#\s].*\n?)", self.text, re.MULTILINE)
        # A first line that is wrong should get its error from the right parser.
        if (first and _IPTABLES.match(first[1])) or re.search(r"(?m)^\*(filter|nat|mangle)$", self.text):
            return "iptables"
        if (first and _NFTABLES.match(first[1])) or re.search(r"(?m)^table .*\{", self.text):
            return "nftables"
        return "native"
