"""One run of a router: started by this agent, or left by an earlier one."""

import asyncio
import logging
import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from flowkeel.agent.control_socket import ControlSocket
from flowkeel.agent.network import enlarge_packet_sockets
from flowkeel.errors import FlowkeelError
from flowkeel.hosts import GRAPH_FILE, ClickHost

log = logging.getLogger(__name__)

CONTROL_FILE = "control.sock"
_LOG_FILE = "router.log"
_START_TIMEOUT = 45.0


class RouterProcess:
    def __init__(
        self, directory: Path, control: ControlSocket, pid: int, child: subprocess.Popen[bytes] | None
    ) -> None:
        self.control = control
        self.ended = asyncio.Event()
        self._directory = directory
        self._child = child
        self._pid = pid
        self._pidfd = os.pidfd_open(pid)
        asyncio.get_running_loop().add_reader(self._pidfd, self._on_exit)

    @classmethod
    async def adopt(cls, directory: Path) -> "RouterProcess | None":
        try:
            control = await ControlSocket.open(directory / CONTROL_FILE)
            return cls(directory, control, control.router_pid, None)
        except (FileNotFoundError, ConnectionError, ProcessLookupError):
            return None

    @classmethod
    async def start(
        cls, directory: Path, host: ClickHost, options: Sequence[str], keep_open: int
    ) -> "RouterProcess":
        """The router gets a session of its own, so that it forwards while the agent is restarted."""
        (directory / CONTROL_FILE).unlink(missing_ok=True)
        with (directory / _LOG_FILE).open("wb") as output:
            child = subprocess.Popen(
                [host.program, *options, "-u", CONTROL_FILE, "-f", GRAPH_FILE],
                cwd=directory,
                env=host.environment(directory) | {"RUNTIME_DIRECTORY": str(directory)},  # For DPDK.
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[keep_open],
                start_new_session=True,
            )
        try:
            async with asyncio.timeout(_START_TIMEOUT):
                while child.poll() is None:
                    with suppress(FileNotFoundError, ConnectionError):
                        control = await ControlSocket.open(directory / CONTROL_FILE)
                        return cls(directory, control, child.pid, child)
                    await asyncio.sleep(0.01)
        except BaseException:
            child.kill()
            child.wait()
            raise
        raise FlowkeelError(_epitaph(directory, child.returncode))

    def enlarge_buffers(self) -> None:
        """For an upstream host, once it has opened its devices."""
        try:
            enlarge_packet_sockets(self._pid, self._pidfd)
        except OSError as error:
            log.warning("cannot enlarge the router's socket buffers (%s); raise net.core.rmem_default", error)

    async def kill(self) -> str:
        """Makes sure that the router has ended, and says how it did. It has nothing to save."""
        if not self.ended.is_set():
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._pidfd, signal.SIGKILL)
        await self.ended.wait()
        return _epitaph(self._directory, self._child.returncode if self._child else None)

    def _on_exit(self) -> None:
        asyncio.get_running_loop().remove_reader(self._pidfd)
        os.close(self._pidfd)
        if self._child:
            self._child.wait()
        self.control.close()
        self.ended.set()


def _epitaph(directory: Path, status: int | None) -> str:
    how = "" if status is None else f" on signal {-status}" if status < 0 else f" with status {status}"
    try:
        last_words = (directory / _LOG_FILE).read_text(errors="replace")[-2000:].strip()
    except OSError:
        last_words = ""
    return f"the router ended{how}" + (f": {last_words}" if last_words else "")
