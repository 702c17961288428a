"""Claims a lab's directory and namespaces, and gives them up."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from flowkeel.errors import ConflictError, InputError
from flowkeel.lab import cluster, machine
from flowkeel.lab.state import LabState, require_private, start_time
from flowkeel.lab.topology import Topology

_AGENT_PORT = 7642
_OWN_FOLDERS = ("namespaces", "hosts", "logs")
_OWN_FILES = ("lab.json", "lab.new", "api.sock")


def claim(directory: Path, topology: Topology, **facts: Any) -> tuple[LabState, subprocess.Popen[bytes]]:
    """`facts` are the fields of LabState that the topology does not give. Also returns the holder."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    require_private(directory)
    with _locked(directory):
        if LabState.running(directory):
            raise ConflictError("a lab is already running: run `flowkeel lab down`, or set FLOWKEEL_LAB")
        if strangers := {path.name for path in directory.iterdir()} - {*_OWN_FOLDERS, *_OWN_FILES}:
            raise InputError(f"{directory} holds {min(strangers)}; a lab needs a directory of its own")
        for name in _OWN_FOLDERS:
            shutil.rmtree(directory / name, ignore_errors=True)
            (directory / name).mkdir(mode=0o700)
        own_user_namespace = not machine.is_privileged()
        holder = machine.start_holder(own_user_namespace=own_user_namespace)
        state = LabState(
            directory=directory,
            pid=holder.pid,
            started=start_time(holder.pid),
            own_user_namespace=own_user_namespace,
            client=str(topology.client[0]),
            server=str(topology.server[0]),
            client6=next((str(ip) for ip in topology.client if ip.version == 6), None),
            server6=next((str(ip) for ip in topology.server if ip.version == 6), None),
            nodes=topology.nodes,
            ports=topology.ports,
            agent_endpoint=f"{topology.controller}:{_AGENT_PORT}",
            **facts,
        )
        state = cluster.describe(state, topology)
        state.save()
    return state, holder


@contextmanager
def _locked(directory: Path) -> Iterator[None]:
    handle = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def clear(directory: Path, *, keep_logs: bool) -> None:
    for name in _OWN_FOLDERS:
        if not (keep_logs and name == "logs"):
            shutil.rmtree(directory / name, ignore_errors=True)
    for name in _OWN_FILES:
        (directory / name).unlink(missing_ok=True)
    with suppress(OSError):
        directory.rmdir()
