"""Turns what the user gave into one flat text that any process of the host can load."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from flowkeel.chain.graph_text import substitute_rewriters
from flowkeel.errors import FlowkeelError, Problem
from flowkeel.hosts import ClickHost, find_host
from flowkeel.install.place import MOST_FOLDERS, Installation, Settings

SWAP_ELEMENT = "click_install@@swap"
_LARGEST_GRAPH = 16 << 20


class RejectedError(FlowkeelError):
    """The graph parses, but the router cannot initialize it."""

    exit_status = 2

    def __init__(self, messages: str, outcome: str = "the graph was not installed") -> None:
        super().__init__(outcome, map(Problem, messages.splitlines()))
        self.messages = messages


@dataclass(frozen=True)
class Source:
    arguments: list[str]  # -f or -e, and NAME=value
    folders: list[str]  # for packages and libraries
    piped: bytes | None = None

    @classmethod
    def gather(
        cls, file: str, expression: str | None, definitions: Sequence[str], clickpath: str
    ) -> "Source":
        """Reads a pipe now, so that a slow writer keeps no other command waiting."""
        listed = f"{clickpath}:{os.environ.get('CLICKPATH', '')}".split(":")
        folders = [os.path.realpath(folder) for folder in listed if folder]
        here = [str(Path.cwd()), *folders]
        if expression is not None:
            return cls(["-e", expression, *definitions], here)
        if file == "-":
            return cls(["-f", "-", *definitions], here, _read_all(sys.stdin.buffer.read, "standard input"))
        if Path(file).is_file() and not file.startswith(("/dev/", "/proc/")):
            return cls(["-f", file, *definitions], [os.path.realpath(Path(file).parent), *folders])
        with Path(file).open("rb") as pipe:
            return cls(["-f", "-", *definitions], here, _read_all(pipe.read, file))


def _read_all(read: Callable[[int], bytes], name: str) -> bytes:
    if len(text := read(_LARGEST_GRAPH + 1)) > _LARGEST_GRAPH:
        raise FlowkeelError(f"{name}: a graph has at most {_LARGEST_GRAPH >> 20} MiB")
    return text


def host_of(settings: Settings) -> ClickHost:
    try:
        return find_host(Path(settings.click_prefix) if settings.click_prefix else None)
    except FlowkeelError as error:
        raise FlowkeelError(error.message) from None  # Here, status 2 means a graph that fails.


def search_environment(folders: Sequence[str]) -> dict[str, str]:
    # An empty last component stands for the host's own search path.
    return os.environ | {"CLICKPATH": ":".join([*folders, ""])}


def prepare(source: Source, settings: Settings, earlier_folders: Sequence[str]) -> Installation:
    host = host_of(settings)
    package_folders = [folder for folder in earlier_folders if (Path(folder) / "flowkeel.uo").exists()]
    folders = list(dict.fromkeys([*source.folders, *package_folders, *map(str, host.package_dirs)]))
    if len(folders) > MOST_FOLDERS:
        raise FlowkeelError(f"-C and CLICKPATH may name at most {MOST_FOLDERS - 2} folders")
    graph = _flatten(host, source, folders)
    has_package = host.kind == "bundled" or _has_package(host, folders)
    if host.kind != "bundled" and has_package:
        graph = "require(package flowkeel);\n" + substitute_rewriters(graph)
    return Installation(settings, graph, str(Path.cwd()), folders, has_package)


def _flatten(host: ClickHost, source: Source, folders: Sequence[str]) -> str:
    """The host's own parser sets the variables and reads the libraries. Line directives keep the places."""
    command = [str(host.program), "--flatten"]
    if host.kind != "bundled":
        command = [str(host.program.with_name("click-flatten")), "--config", "--expand-vars"]
    result = subprocess.run(
        [*command, *source.arguments],
        input=source.piped or b"",
        capture_output=True,
        env=search_environment(folders),
        check=False,
    )
    messages = result.stderr.decode(errors="replace")
    if result.returncode == 0:
        sys.stderr.write(messages)
        return result.stdout.decode(errors="surrogateescape")
    # Click's tools leave classes to the router, so there an unknown one is no parse error.
    places = [line for line in messages.splitlines() if re.match(r".+:\d+: ", line)]
    if places and all("unknown element class" in line for line in places):
        raise RejectedError(messages)
    raise FlowkeelError("the graph was not installed", map(Problem, messages.splitlines()))


def _has_package(host: ClickHost, folders: Sequence[str]) -> bool:
    """A package that was built for another host is as good as none."""
    command = [str(host.program), "-q", "-e", "require(package flowkeel); HotSwap"]
    trial = subprocess.run(command, capture_output=True, env=search_environment(folders), check=False)
    return trial.returncode == 0


def packages_of(installation: Installation) -> set[str]:
    return set(re.findall(r'^require\(package "?([^")]+)', installation.graph, re.MULTILINE)) - {"flowkeel"}


def complete(installation: Installation, read_socket: str | None, stamp: str = "") -> str:
    """The graph with the elements that click-install needs in it."""
    lines = [installation.graph, '# 1 "click-install"', f"// {stamp}"]
    if installation.has_package:
        lines.append(f"{SWAP_ELEMENT} :: HotSwap(DIRECTORY {_quoted(installation.directory)});")
    if read_socket:
        # Click hands a socket on in a hot-swap only if it may retry.
        retries = ", RETRIES 1, RETRY_WARNINGS false" if installation.settings.click_prefix and stamp else ""
        lines.append(f"click_install@@read :: ControlSocket(UNIX, {read_socket}, READONLY true{retries});")
    return "\n".join([*lines, ""])


def _quoted(text: str) -> str:
    return (
        '"'
        + re.sub(r"[^\w/ .+-]+", lambda odd: f"\\<{os.fsencode(odd[0]).hex()}>", text, flags=re.ASCII)
        + '"'
    )
