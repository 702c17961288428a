"""A lab's directory, and the way into its namespaces. It imports little, as `lab exec` must start quickly."""

import json
import os
import signal
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NoReturn

from flowkeel.errors import FlowkeelError, NotFoundError, UnavailableError
from flowkeel.programs import find_program

SWITCH = "switch"
"""The namespace of the bridges, in which the holder lives."""


def default_directory() -> Path:
    chosen = os.environ.get("FLOWKEEL_LAB")
    return Path(chosen or f"{os.environ.get('TMPDIR') or '/tmp'}/flowkeel-lab-{os.geteuid()}").absolute()


def require_private(directory: Path) -> None:
    """Its files name processes to signal and programs to run, so nobody else may have written them."""
    status = directory.lstat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise FlowkeelError(f"{directory} must be a directory that only you can write; set FLOWKEEL_LAB")


def start_time(pid: int) -> str | None:
    """With its id, this tells a process from any later one. None if it has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields[19]


@dataclass(frozen=True)
class LabState:
    directory: Path
    pid: int
    """The parent of the holder, which shares its namespaces."""
    started: str | None
    own_user_namespace: bool
    chain: str
    client: str
    server: str
    nodes: list[str]
    ports: dict[str, dict[str, str]]
    """For each host, the switch port of each interface."""
    fabric: str
    agent_endpoint: str
    agent_options: list[str]
    controllers: dict[str, str] = field(default_factory=dict)
    """Where each listens for agents, if there are several."""
    etcd: dict[str, str] = field(default_factory=dict)
    """The address of each member."""
    domains: dict[str, str] = field(default_factory=dict)
    """The failure domain of each node, if they have any."""
    client6: str | None = None
    server6: str | None = None
    provider: str | None = None
    """What runs a private chain's functions."""
    sites: dict[str, list[str]] = field(default_factory=dict)
    """The nodes of each."""
    server_own: str | None = None
    """The server's own address, if a PoP translates the one that the client connects to."""
    daemons: dict[str, list[str]] = field(default_factory=dict)
    """For a provider: the start of the command that each PoP and gateway runs."""

    @classmethod
    def running(cls, directory: Path) -> "LabState | None":
        try:
            require_private(directory)
            fields = json.loads((directory / "lab.json").read_text())
        except FileNotFoundError:
            return None
        del fields["version"]
        state = cls(**fields, directory=directory)
        return state if start_time(state.pid) == state.started else None

    @classmethod
    def require(cls, directory: Path) -> "LabState":
        if (state := cls.running(directory)) is None:
            raise UnavailableError("no lab is running: start one with `flowkeel lab up CHAIN.yaml`")
        return state

    def save(self) -> None:
        fields = {name: value for name, value in asdict(self).items() if name != "directory"}
        draft = self.directory / "lab.new"
        draft.write_text(json.dumps({"version": 1, **fields}, indent=1))
        draft.replace(self.directory / "lab.json")

    @property
    def controller_directory(self) -> Path:
        return self.directory / "hosts" / "controller"

    @property
    def gateway_directory(self) -> Path:
        """A private chain's state directory."""
        return self.directory / "hosts" / "gateway"

    @property
    def api_socket(self) -> Path:
        return self.directory / "api.sock"

    @property
    def api_sockets(self) -> dict[str, Path]:
        others = {host: self.directory / "hosts" / host / "api.sock" for host in self.controllers}
        return others | {"controller": self.api_socket}

    def log_file(self, host: str) -> Path:
        return self.directory / "logs" / f"{host}.log"

    def mount_point(self, host: str) -> Path:
        return self.directory / "namespaces" / host

    def namespace(self, host: str) -> Path:
        """A host's network namespace, as processes outside the lab can open it."""
        if host == SWITCH:
            return Path(f"/proc/{self.pid}/ns/net")
        if host not in self.ports:
            raise NotFoundError(f"the lab has no host {host!r}; it has {', '.join(self.ports)}")
        return Path(f"/proc/{self.pid}/root{self.mount_point(host)}")

    def command(self, host: str, argv: Sequence[str], *, contained: bool = False) -> list[str]:
        """The command line that runs `argv` on a host.

        A plain command sees only the host's network, and is its caller's own child. A `contained` one also
        joins the holder's mount and process namespaces, and cannot outlive it.
        """
        own = f"/proc/{self.pid}/ns"
        options = [f"--net={self.namespace(host)}"]
        if self.own_user_namespace:
            options += [f"--user={own}/user", "--preserve-credentials"]
        if contained:
            options += [f"--mount={own}/mnt", f"--pid={own}/pid_for_children"]
        return [find_program("nsenter"), *options, "--", *argv]

    def execute(self, host: str, argv: Sequence[str]) -> NoReturn:
        """Turns this process into a command on a host, so that signals and the exit status need no relay."""
        command = self.command(host, argv)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)  # Python ignores these, and the command would inherit that.
        os.execv(command[0], command)
