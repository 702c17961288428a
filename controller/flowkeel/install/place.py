"""The run directory: what is installed, and the locks that say who may change it and whether it runs."""

import fcntl
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import BinaryIO

from flowkeel.errors import FlowkeelError

MOST_FOLDERS = 32
CONTROL_SOCKET = "private/control.sock"
READ_SOCKET = "read.sock"
SEARCH_PATH = tuple(f"private/path/{number}" for number in range(MOST_FOLDERS))
_FORMAT = 1


@dataclass(frozen=True)
class Settings:
    """What is fixed when the router's process starts."""

    click_prefix: str | None = None
    threads: int | None = None
    dpdk: list[str] | None = None
    cpu: int | None = None
    priority: int | None = None
    private: bool = False


@dataclass(frozen=True)
class Installation:
    """All that it takes to start a router."""

    settings: Settings
    graph: str  # flat, and without the elements that click-install adds
    directory: str  # which relative file names start from
    folders: list[str] = field(default_factory=list)  # where packages are looked for
    has_package: bool = True  # whether the host has Flowkeel's elements


@dataclass(frozen=True)
class Record:
    installation: Installation
    namespace: int
    descriptor: int  # by which the router has the run directory open


def network_namespace() -> int:
    return Path("/proc/self/ns/net").stat().st_ino


def default_directory() -> Path:
    """`ip netns exec` shares /run, so the name tells namespaces apart."""
    if chosen := os.environ.get("FLOWKEEL_RUN_DIR"):
        return Path(chosen)
    name = f"flowkeel-click-{network_namespace()}"
    system = Path("/run") / name
    if system.exists() or os.access("/run", os.W_OK):
        return system
    if own := os.environ.get("XDG_RUNTIME_DIR"):
        return Path(own) / name
    raise FlowkeelError("cannot write in /run: name a folder of yours with --run-dir or FLOWKEEL_RUN_DIR")


class Place:
    def __init__(self, path: Path | None) -> None:
        self.path = (path or default_directory()).absolute()
        self.private = self.path / "private"
        self.log = self.private / "router.log"
        self.graph = self.private / "router.click"
        self._record = self.private / "installed.json"

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Waits until no other command is changing this router."""
        self.path.mkdir(mode=0o755, parents=True, exist_ok=True)
        self.private.mkdir(mode=0o700, exist_ok=True)
        for folder in (self.path, self.private):
            status = folder.stat()
            if status.st_uid != os.geteuid():
                raise FlowkeelError(
                    f"{folder} belongs to another user: run as that user, or choose a --run-dir"
                )
            if status.st_mode & 0o002:
                raise FlowkeelError(f"anyone may write in {folder}: choose a --run-dir that only you may")
        with (self.private / "command.lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def claim(self) -> BinaryIO | None:
        """A file that the router keeps open, and so locked, for as long as it lives. None if one does now."""
        lock = (self.private / "router.lock").open("ab")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            return None
        return lock

    def occupied(self) -> bool:
        if lock := self.claim():
            lock.close()
        return lock is None

    def load(self) -> Record:
        try:
            stored = json.loads(self._record.read_text())
            if stored.pop("format") != _FORMAT:
                raise ValueError("another version of click-install wrote it")
            installed = stored.pop("installation")
            return Record(Installation(Settings(**installed.pop("settings")), **installed), **stored)
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise FlowkeelError(f"cannot read {self._record} ({error}): run click-uninstall first") from None

    def save(self, record: Record) -> None:
        draft = self._record.with_suffix(".new")
        draft.write_text(json.dumps({"format": _FORMAT} | asdict(record), indent=2))
        draft.replace(self._record)

    def search_in(self, folders: Sequence[str]) -> None:
        """The router's CLICKPATH cannot change, so it is made of links that can."""
        (self.path / SEARCH_PATH[0]).parent.mkdir(exist_ok=True)
        for name in SEARCH_PATH:
            (self.path / name).unlink(missing_ok=True)
        for name, folder in zip(SEARCH_PATH, folders, strict=False):
            (self.path / name).symlink_to(folder)

    def clear(self) -> None:
        """Once the router has gone. Its log stays."""
        self.search_in([])
        for file in (self._record, self.graph, self.path / CONTROL_SOCKET, self.path / READ_SOCKET):
            file.unlink(missing_ok=True)
