"""Has the driver run the PrefixMatch elements on a user's files."""

import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from flowkeel.errors import FlowkeelError, InputError, Problem
from flowkeel.hosts import find_host
from flowkeel.rules.sources import Source

_PLAIN = re.compile(r"[\w.:\[\]-]+( [\w.:\[\]-]+)*", re.ASCII)
_FAULT = re.compile(r"(?:(\w+)\.file(?::(\d+))?: )?(.*)")


@dataclass(frozen=True)
class Rules:
    """In a format that Firewall reads."""

    name: str
    text: str
    locate: Callable[[int, str], Problem] | None = None
    """Places a fault on a line of `text`, if that was converted from another format."""

    @classmethod
    def read(cls, path: Path) -> "Rules":
        return cls(str(path), Source.read(path).text)


@dataclass(frozen=True)
class Site:
    """What a gateway and the encrypted rules must agree on."""

    key: Path
    rules: Rules | None
    labels: Path | None = None
    pool: Sequence[str] = ()
    services: Sequence[str] = ()
    """Each as "tcp ADDRESS:PORT BACKEND:PORT..."."""
    reveal: Sequence[str] = ()


def argument(keyword: str, value: str) -> str:
    words = " ".join(value.split())
    if not _PLAIN.fullmatch(words):
        raise InputError(f"{value!r} is not valid for --{keyword.lower()}")
    return f'{keyword} "{words}"' if keyword != "REVEAL" else f"{keyword} {words}"


class Workshop:
    """A folder in which the user's files have names that a graph can hold."""

    def __init__(self, folder: Path, site: Site, others: Mapping[str, Path]) -> None:
        self.folder = folder
        self._rules = site.rules
        files = {"key": site.key, **({"labels": site.labels} if site.labels else {})}
        self._names = {role: str(path) for role, path in (files | dict(others)).items()}
        for role, name in self._names.items():
            (folder / f"{role}.file").symlink_to(Path(name).absolute())
        if site.rules:
            (folder / "rules.file").write_text(site.rules.text, encoding="utf-8")
            self._names["rules"] = site.rules.name
        listed = (("POOL", site.pool), ("SERVICE", site.services), ("REVEAL", site.reveal))
        self.arguments = [f"{role.upper()} {role}.file" for role in self._names if role not in others]
        self.arguments += [argument(keyword, value) for keyword, values in listed for value in values]

    def run(self, graph: str) -> list[Problem]:
        """Returns the driver's warnings."""
        program = find_host().program
        result = subprocess.run(
            [program, "-f", "-"],
            cwd=self.folder,
            input=graph,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        problems = [*self._problems(result.stderr)]
        if result.returncode == 1 and problems:
            raise InputError(str(problems[0]))
        if result.returncode != 0:
            raise FlowkeelError(f"{program} ended with status {result.returncode}", problems)
        return problems

    def read(self, name: str) -> str:
        return (self.folder / name).read_text(encoding="utf-8")

    def _problems(self, output: str) -> Iterator[Problem]:
        for line in output.splitlines():
            if "While " in line or not (match := _FAULT.search(_without_element(line))):
                continue
            role, number, message = match.groups()
            if role == "rules" and number and self._rules and self._rules.locate:
                yield self._rules.locate(int(number), message)
            else:
                yield Problem(message, self._names.get(role), int(number) if number else None)


def _without_element(line: str) -> str:
    return re.sub(r"^.*?(?=\b\w+\.file\b)|^.*? :: \w+: |^\s+", "", line, count=1)


@contextmanager
def workshop(site: Site, **others: Path) -> Iterator[Workshop]:
    with tempfile.TemporaryDirectory(prefix="flowkeel-") as folder:
        yield Workshop(Path(folder), site, others)
