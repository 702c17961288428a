"""Makes and rotates key files. docs/private.md has the format."""

import hashlib
import re
import ssl
from dataclasses import dataclass
from pathlib import Path

from flowkeel.errors import ConflictError, InputError, Problem
from flowkeel.private.files import locked, write_secret

_LARGEST = 32 << 10
_MOST_IDS = 255
_LINE = re.compile(
    r"(?:names|master (?P<id>\d{1,3})) (?P<secret>[0-9a-f]{64}) [0-9a-f]{8}|seal (?P<seal>\d{1,3})"
)


@dataclass(repr=False)
class KeyFile:
    names: str
    masters: dict[int, str]
    """Oldest first."""
    sealing: int

    @classmethod
    def read(cls, path: Path) -> "KeyFile":
        try:
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                text = file.read(_LARGEST)
        except OSError as error:
            raise InputError(f"cannot read the key file {path}: {error.strerror}") from None
        tidied = (" ".join(line.partition("#")[0].split()) for line in text.split("\n"))
        lines = [(number, line) for number, line in enumerate(tidied, 1) if line]
        if not lines or lines[0][1] != "flowkeel-key 1":
            raise InputError(f"{path} is not a key file of this version of Flowkeel")
        keys = cls("", {}, 0)
        for number, line in lines[1:]:
            if not keys._take(line):
                problem = Problem("this line is unknown, repeated or fails its check", str(path), number)
                raise InputError("the key file is damaged", [problem])
        if not keys.names or keys.sealing not in keys.masters:
            raise InputError("the key file is damaged", [Problem("a line is missing", str(path))])
        return keys

    def _take(self, line: str) -> bool:
        match = _LINE.fullmatch(line)
        if not match or (match["secret"] and not line.endswith(_checked(match["secret"]))):
            return False
        if match["id"] and 0 < int(match["id"]) <= _MOST_IDS and int(match["id"]) not in self.masters:
            self.masters[int(match["id"])] = match["secret"]
        elif match["seal"] and not self.sealing:
            self.sealing = int(match["seal"])
        elif line.startswith("names") and not self.names:
            self.names = match["secret"]
        else:
            return False
        return True

    @property
    def text(self) -> str:
        masters = "".join(f"master {number} {_checked(secret)}\n" for number, secret in self.masters.items())
        return f"flowkeel-key 1\nnames {_checked(self.names)}\n{masters}seal {self.sealing}\n"

    def add(self) -> None:
        """A master key that opens, and does not yet seal."""
        newest = [*self.masters][-1]
        if newest != self.sealing:
            raise ConflictError(f"key {newest} has been added but is not in use; the next step is 'use'")
        if len(self.masters) == _MOST_IDS:
            raise ConflictError(f"the file has {_MOST_IDS} keys; 'retire' the old ones")
        self.masters[newest % _MOST_IDS + 1] = _new_secret()

    def use(self) -> None:
        """Seals with the newest."""
        newest = [*self.masters][-1]
        if newest == self.sealing:
            raise ConflictError(f"the newest key, {newest}, already seals; 'add' one first")
        self.sealing = newest

    def retire(self) -> None:
        """Removes those before the one that seals."""
        older = [*self.masters][: [*self.masters].index(self.sealing)]
        if not older:
            raise ConflictError(f"no key is older than {self.sealing}, which seals")
        for number in older:
            del self.masters[number]


def generate(path: Path) -> None:
    try:
        write_secret(path, KeyFile(_new_secret(), {1: _new_secret()}, 1).text, replace=False)
    except FileExistsError:
        raise InputError(f"{path} exists, and a key file is never overwritten") from None


def rotate(path: Path, step: str) -> KeyFile:
    with locked(path):
        keys = KeyFile.read(path)
        {"add": keys.add, "use": keys.use, "retire": keys.retire}[step]()
        write_secret(path, keys.text)
    return keys


def _new_secret() -> str:
    return ssl.RAND_bytes(32).hex()


def _checked(secret: str) -> str:
    return f"{secret} {hashlib.sha256(secret.encode()).hexdigest()[:8]}"
