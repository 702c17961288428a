"""The lab's namespaces and processes."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from flowkeel.errors import FlowkeelError, UnavailableError
from flowkeel.lab.state import SWITCH, LabState
from flowkeel.programs import find_program, python_module

_CAP_NET_ADMIN, _CAP_SYS_ADMIN = 12, 21


class NoNamespacesError(UnavailableError):
    """This machine does not let this user make the namespaces that a lab needs."""


def is_privileged() -> bool:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return all(int(status["CapEff"], 16) >> bit & 1 for bit in (_CAP_NET_ADMIN, _CAP_SYS_ADMIN))


def start_holder(*, own_user_namespace: bool) -> subprocess.Popen[bytes]:
    """The lab lives until the returned process's standard input closes, unless a line is written first."""
    options = ["--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
    if own_user_namespace:
        options += ["--user", "--map-root-user"]
    holder = subprocess.Popen(
        [find_program("unshare"), *options, *python_module("flowkeel.lab.holder")],
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert holder.stdout
    answer = holder.stdout.readline().decode(errors="replace").strip()
    if answer != "ready":
        holder.communicate()
        raise NoNamespacesError(f"cannot make namespaces ({answer}): allow user namespaces, or run as root")
    holder.stdout.close()
    return holder


def run(lab: LabState, host: str, argv: Sequence[str], script: str = "", *, contained: bool = False) -> None:
    command = lab.command(host, [find_program(argv[0]), *argv[1:]], contained=contained)
    result = subprocess.run(command, input=script, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise FlowkeelError(f"{argv[0]} failed on the lab's {host}: {' '.join(result.stderr.split())}")


def start_daemon(lab: LabState, host: str, argv: Sequence[str]) -> None:
    """The daemon becomes the holder's child."""
    with lab.log_file(host).open("ab") as log:
        # Entering a mount namespace resets the directory, to which paths in the environment may be relative.
        detach = [find_program("env"), "--chdir", str(Path.cwd()), find_program("setsid"), "--fork"]
        command = lab.command(host, [*detach, *argv], contained=True)
        result = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=False)
    if result.returncode != 0:
        raise FlowkeelError(f"cannot start a daemon on the lab's {host}: see {lab.log_file(host)}")


def processes(lab: LabState, hosts: Collection[str]) -> list[int]:
    """Every process in these hosts' network namespaces, but for the caller."""
    namespaces = {_identity(lab.namespace(host)) for host in hosts}
    found = []
    for entry in Path("/proc").iterdir():
        with suppress(OSError):
            if entry.name.isdigit() and _identity(entry / "ns/net") in namespaces:
                found.append(int(entry.name))
    return [pid for pid in found if pid != os.getpid()]


def _identity(namespace: Path) -> tuple[int, int]:
    status = namespace.stat()
    return status.st_dev, status.st_ino


def send_signal(pids: Sequence[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def kill_and_wait(pids: Sequence[int], timeout: float = 10) -> None:
    handles = []
    for pid in pids:
        with suppress(ProcessLookupError):
            handles.append(os.pidfd_open(pid))
            signal.pidfd_send_signal(handles[-1], signal.SIGKILL)
    deadline = time.monotonic() + timeout
    for handle in handles:
        poller = select.poll()
        poller.register(handle, select.POLLIN)
        poller.poll(max(0, deadline - time.monotonic()) * 1000)
        os.close(handle)


def stop_everything(lab: LabState) -> None:
    made = [host for host in lab.ports if lab.namespace(host).exists()]
    kill_and_wait(processes(lab, [*made, SWITCH]))
