"""The programs that can run a graph, and the directory in which a graph expects to run."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal, get_args

from flowkeel.errors import FlowkeelError, InputError

HostKind = Literal["bundled", "click", "fastclick"]
HOST_KINDS: tuple[HostKind, ...] = get_args(HostKind)

GRAPH_FILE = "router.click"
KEY_FILE = "frame.key"
EVENTS_FILE = "events.sock"


class NoDriverError(FlowkeelError):
    """The bundled driver is not installed here."""


def host_kind(name: str) -> HostKind:
    for kind in HOST_KINDS:
        if kind == name:
            return kind
    raise InputError(f"{name!r} is not a host: use {', '.join(HOST_KINDS)}")


@dataclass(frozen=True)
class ClickHost:
    kind: HostKind
    program: Path
    package_dirs: tuple[Path, ...] = ()

    def environment(self, directory: Path) -> dict[str, str]:
        """The environment in which the graph in `directory` finds its packages."""
        shipped = sorted({str(package.parent) for package in directory.glob("files/*/*.uo")})
        # An empty last component stands for the host's own search path.
        chosen = [os.path.realpath(entry) for entry in os.environ.get("CLICKPATH", "").split(":") if entry]
        path = [*shipped, *chosen, *map(str, self.package_dirs), ""]
        return os.environ | {"CLICKPATH": ":".join(path)}

    def check_command(self, file: str) -> list[str]:
        """The upstream hosts cannot check a graph without initializing it."""
        return [str(self.program), "--check" if self.kind == "bundled" else "-q", "-f", file]

    def check(self, file: str, directory: Path, timeout: float) -> subprocess.CompletedProcess[str]:
        try:
            return subprocess.run(
                self.check_command(file),
                cwd=directory,
                env=self.environment(directory),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=timeout,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise FlowkeelError(f"{self.program} did not finish its check in {timeout:g} s") from None


def find_own_program(name: str) -> str | None:
    places = [Path(sys.prefix) / "bin", Path(sys.prefix).parent / "bin", os.environ.get("PATH", os.defpath)]
    return shutil.which(name, path=":".join(map(str, places)))


def find_host(prefix: Path | None = None) -> ClickHost:
    """The Click or FastClick installed in `prefix`, or else the bundled driver."""
    build = Path(sys.prefix).parent  # In a checkout, the virtual environment lies in the build directory.
    if prefix is not None:
        program = prefix.absolute() / "bin" / "click"
        if not os.access(program, os.X_OK):
            raise InputError(f"{program} is missing: give the prefix that Click's `make install` used")
        batching = (prefix / "include" / "click" / "batchelement.hh").exists()
        return ClickHost("fastclick" if batching else "click", program, _package_dirs(build, prefix))
    if chosen := os.environ.get("FLOWKEEL_CLICK"):
        if not (found := shutil.which(chosen)):
            raise InputError(f"FLOWKEEL_CLICK names {chosen}, which is not a program")
    elif not (found := find_own_program("flowkeel-click")):
        raise NoDriverError("cannot find flowkeel-click: run make, or set FLOWKEEL_CLICK to its path")
    return ClickHost("bundled", Path(found).absolute())


def find_hosts(prefixes: Sequence[Path]) -> dict[HostKind, ClickHost]:
    """Those in `prefixes`, and then the bundled driver. The first runs the chains that name none."""
    hosts: dict[HostKind, ClickHost] = {}
    for host in map(find_host, prefixes):
        if hosts.setdefault(host.kind, host) != host:
            raise InputError(f"{host.program} and {hosts[host.kind].program} are both {host.kind}; give one")
    with suppress(NoDriverError) if hosts else nullcontext():
        hosts["bundled"] = find_host()
    return hosts


def _package_dirs(build: Path, prefix: Path) -> tuple[Path, ...]:
    """`make package` leaves the prefix that it built for in a file called `host`."""
    stamps = sorted(build.glob("package*/host"))
    fitting = [
        stamp.parent for stamp in stamps if Path(stamp.read_text().strip()).resolve() == prefix.resolve()
    ]
    return tuple(fitting) or (build / "package",)


def replace_file(path: Path, content: bytes) -> None:
    """A reader sees the old content or the new."""
    draft = path.with_name(f".{path.name}.new")
    draft.write_bytes(content)
    draft.replace(path)


def stage_files(directory: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        parts = PurePosixPath(name).parts
        if len(parts) != 3 or parts[0] != "files" or ".." in parts:
            raise InputError(f"{name!r} is not a place for a shipped file")
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        replace_file(directory / name, content)


def stage(directory: Path, graph: str, files: Mapping[str, bytes], key: str | None) -> None:
    """Writes a graph and all that it refers to."""
    stage_files(directory, files)
    if key is not None:
        (directory / KEY_FILE).touch(mode=0o600)
        (directory / KEY_FILE).write_text(f"{key}\n")
    (directory / GRAPH_FILE).write_text(graph)
