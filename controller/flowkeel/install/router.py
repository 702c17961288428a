"""Starts, hot-swaps and stops the router of one run directory."""

import os
import re
import secrets
import select
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from flowkeel.errors import FlowkeelError
from flowkeel.install.graph import SWAP_ELEMENT, RejectedError, complete, host_of, search_environment
from flowkeel.install.place import (
    CONTROL_SOCKET,
    READ_SOCKET,
    SEARCH_PATH,
    Installation,
    Place,
    Record,
    Settings,
    network_namespace,
)
from flowkeel.install.session import Session

UNTOUCHED = "the graph was not installed; the running one is untouched"
PATIENCE = 60.0
_STOP_PATIENCE = 10.0
_POLL = 0.01


def _command(settings: Settings) -> list[str]:
    dpdk = ["--dpdk", *settings.dpdk, "--"] if settings.dpdk is not None else []
    threads = ["-j", str(settings.threads)] if settings.threads else []
    return [str(host_of(settings).program), *dpdk, *threads]


def _inside(descriptor: int, name: str) -> str:
    """The router's name for a file of the run directory. It is short enough for a socket's address."""
    return f"/proc/self/fd/{descriptor}/{name}"


def _text(record: Record, stamp: str = "") -> str:
    private = record.installation.settings.private
    return complete(record.installation, None if private else _inside(record.descriptor, READ_SOCKET), stamp)


def rehearse(installation: Installation, flag: str) -> str | None:
    """The errors that a process of its own finds in the graph, or None. `flag` is -q or --check."""
    result = subprocess.run(
        [*_command(installation.settings), flag],
        input=complete(installation, None).encode(errors="surrogateescape"),
        capture_output=True,
        cwd=installation.directory,
        env=search_environment(installation.folders),
        timeout=PATIENCE,
        check=False,
    )
    return (
        result.stderr.decode(errors="replace") or _how_it_ended(result.returncode)
        if result.returncode
        else None
    )


def _how_it_ended(status: int) -> str:
    return f"the router ended on signal {-status}" if status < 0 else f"the router ended with status {status}"


class Router:
    """Use it only within the place's turn()."""

    def __init__(self, place: Place) -> None:
        self._place = place

    def start(self, installation: Installation) -> list[str]:
        """Returns the graph's warnings, once it runs."""
        child = self._spawn(installation)
        try:
            session = self._connect()
            if session:
                with session, suppress(ConnectionError):
                    session.greet()
                    # Click and FastClick run a Script for anyone who may read its handlers.
                    mode = 0o600 if installation.settings.click_prefix else 0o666
                    with suppress(FileNotFoundError):
                        (self._place.path / READ_SOCKET).chmod(mode)
                    return self._logged_warnings() + _schedule(child.pid, installation.settings)
            status = child.wait(PATIENCE)
        except (TimeoutError, subprocess.TimeoutExpired):
            child.kill()
            child.wait()
            self._place.clear()
            raise RejectedError(f"{self._log()}the router did not start in {PATIENCE:.0f} s") from None
        self._place.clear()
        if status != 0:
            raise RejectedError(self._log() + (_how_it_ended(status) if status != 1 else ""))
        return [
            *self._logged_warnings(),
            f"the graph ran and has stopped; its output is in {self._place.log}",
        ]

    def _spawn(self, installation: Installation) -> subprocess.Popen[bytes]:
        place = self._place
        place.clear()
        if not (lock := place.claim()):
            raise FlowkeelError(
                f"something that the former router started still holds {place.private}/router.lock"
            )
        with suppress(FileNotFoundError):
            place.log.replace(place.log.with_suffix(".log.old"))
        descriptor = os.open(place.path, os.O_PATH)
        try:
            record = Record(installation, network_namespace(), descriptor)
            place.save(record)
            place.search_in(installation.folders)
            place.graph.write_text(_text(record), errors="surrogateescape")
            arguments = ["-R", "-u", _inside(descriptor, CONTROL_SOCKET), "-f", str(place.graph)]
            with lock, place.log.open("ab") as log:
                return subprocess.Popen(
                    [*_command(installation.settings), *arguments],
                    cwd=installation.directory,
                    env=search_environment([_inside(descriptor, name) for name in SEARCH_PATH]),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock.fileno(), descriptor],
                    start_new_session=True,
                )
        finally:
            os.close(descriptor)

    def hot_swap(self, running: Record, installation: Installation) -> list[str]:
        """Returns the warnings, once the new graph runs."""
        record, stamp = replace(running, installation=installation), secrets.token_hex(8)
        text = _text(record, stamp)
        with self._session() as session:
            warnings = self._offer(session, "hotconfig", running, installation, text)
            self._place.save(record)
            self._place.graph.write_text(text, errors="surrogateescape")
            if installation.settings.click_prefix is None:
                warnings += session.read("hotswap_warnings").decode(errors="replace").splitlines()
            else:
                # Click answers first and swaps later.
                deadline = time.monotonic() + PATIENCE
                while stamp.encode() not in session.read("config"):
                    if time.monotonic() > deadline:
                        raise TimeoutError
                    time.sleep(_POLL)
                if installation.has_package:
                    losses = session.read(f"{SWAP_ELEMENT}.losses").decode(errors="replace")
                    warnings += [f"warning: {loss}" for loss in losses.splitlines()]
            return warnings + _schedule(session.router_pid, installation.settings)

    def try_beside(self, running: Record, installation: Installation) -> str | None:
        """Has the bundled driver initialize the graph beside its own. Returns the errors, or None."""
        text = _text(
            replace(running, installation=replace(installation, settings=running.installation.settings))
        )
        try:
            with self._session() as session:
                self._offer(session, "hotcheck", running, installation, text)
        except RejectedError as rejection:
            return rejection.messages
        self._place.search_in(running.installation.folders)
        return None

    def _offer(
        self, session: Session, handler: str, running: Record, new: Installation, text: str
    ) -> list[str]:
        self._place.search_in(new.folders)
        reply = session.write(handler, text)
        if reply.ok:
            return list(reply.messages)
        self._place.search_in(running.installation.folders)
        raise RejectedError("\n".join(reply.messages) or reply.summary, UNTOUCHED)

    def stop(self) -> None:
        """Asks first, so that files are flushed and devices closed."""
        if session := self._connect():
            with session, suppress(ProcessLookupError):
                if (pid := session.router_pid) == 0:
                    raise FlowkeelError("the router is in another PID namespace: run this command there")
                process = os.pidfd_open(pid)
                try:
                    for request in (signal.SIGTERM, signal.SIGCONT):
                        signal.pidfd_send_signal(process, request)
                    if not select.select([process], [], [], _STOP_PATIENCE)[0]:
                        signal.pidfd_send_signal(process, signal.SIGKILL)
                        select.select([process], [], [], PATIENCE)
                finally:
                    os.close(process)
        self._place.clear()

    def _connect(self) -> Session | None:
        """Waits for a router that is starting. None if there is none, or it ends."""
        deadline = time.monotonic() + PATIENCE
        while self._place.occupied():
            with suppress(FileNotFoundError, ConnectionError):
                return Session(self._place.path / CONTROL_SOCKET, PATIENCE)
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(_POLL)
        return None

    def _session(self) -> Session:
        if not (session := self._connect()):
            raise ConnectionError
        return session

    def _log(self) -> str:
        with self._place.log.open(errors="replace") as log:
            return log.read(1 << 16)

    def _logged_warnings(self) -> list[str]:
        """Click names the element on the line before."""
        return re.findall(r"^(?:.*: While .*:\n)?(?:.*: |\s*)warning: .*$", self._log(), re.MULTILINE)


def _schedule(pid: int, settings: Settings) -> list[str]:
    """Sets the threads' priority and CPUs, and returns warnings."""
    try:
        for task in Path(f"/proc/{pid}/task").iterdir():
            if settings.priority is not None:
                os.setpriority(os.PRIO_PROCESS, int(task.name), settings.priority)
            if settings.cpu is not None:
                os.sched_setaffinity(
                    int(task.name), range(settings.cpu, settings.cpu + (settings.threads or 1))
                )
    except (FileNotFoundError, ProcessLookupError):
        pass  # A graph may stop by itself.
    except OSError as error:
        return [f"warning: --priority or --cpu has no effect: {error.strerror}"]
    return []
