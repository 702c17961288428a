"""WireGuard tunnels: the kernel's if it has them, and otherwise wireguard-go's."""

import base64
import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from flowkeel.chain.fields import SIDES
from flowkeel.errors import FlowkeelError, InputError
from flowkeel.outsourcing.daemon import Children
from flowkeel.outsourcing.network import Names, ip, run, try_ip
from flowkeel.programs import find_program

log = logging.getLogger(__name__)

_KEEPALIVE = 25


def generate_key() -> str:
    return run(["wg", "genkey"])


def public_key(file: Path) -> str:
    try:
        return run(["wg", "pubkey"], file.read_text(errors="replace")).strip()
    except OSError as error:
        raise InputError(f"cannot read the WireGuard key {file}: {error.strerror}") from None
    except FlowkeelError:
        find_program("wg")
        raise InputError(f"{file} does not hold a WireGuard key: make one with `wg genkey`") from None


@dataclass(frozen=True)
class WireGuard:
    run_dir: Path | None = None
    """What wireguard-go and wg see as /run, where their sockets are."""
    entry: Sequence[str] = ()
    """The start of a command line that runs in the tunnels' network namespace, if this process does not."""

    def create(self, children: Children, device: str) -> None:
        try_ip(f"link del dev {device}")  # The kernel's outlives a process that was killed.
        if try_ip(f"link add name {device} type wireguard"):
            children.undo.callback(try_ip, f"link del dev {device}")
            return
        log.info("%s: the kernel made no WireGuard device, so wireguard-go runs it", device)
        children.start(
            f"wireguard-go for {device}",
            [*self.wrapper(), find_program("wireguard-go"), "-f", device],
            partial(self._answers, device),
            environment={"WG_PROCESS_FOREGROUND": "1", "LOG_LEVEL": "error"},
        )

    def _answers(self, device: str) -> bool:
        with suppress(FlowkeelError):
            return bool(self.wg("show", device, "listen-port"))
        return False

    def wg(self, *arguments: str, script: str = "") -> str:
        return run(["wg", *arguments], script, wrapper=[*self.entry, *self.wrapper()])

    def wrapper(self) -> list[str]:
        if self.run_dir is None:
            return []
        self.run_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        script = '"$0" -n --bind "$1" /var/run && shift && exec "$@"'
        mounting = [find_program("sh"), "-c", script, find_program("mount"), str(self.run_dir.absolute())]
        return [find_program("unshare"), "--mount", *mounting]


class Tunnels(WireGuard):
    """A private chain's: one for each side. The outside's port follows the inside's."""

    def __init__(self, names: Names, run_dir: Path | None = None, entry: Sequence[str] = ()) -> None:
        super().__init__(run_dir, entry)
        self.names = names

    def open(self, children: Children, key: Path, peer: str, mtu: int, port: int, host: str | None) -> None:
        """Calls `host`, or with none waits to be called."""
        public_key(key)
        for number, side in enumerate(SIDES):
            device = self.names.device("wg", side)
            self.create(children, device)
            settings = ["[Interface]", f"PrivateKey = {key.read_text().strip()}"]
            settings += [] if host else [f"ListenPort = {port + number}"]
            # The two tunnels have the same keys, so this keeps anyone on the path from crossing them over.
            binding = base64.b64encode(hashlib.sha256(side.encode()).digest()).decode()
            settings += [
                "[Peer]",
                f"PublicKey = {peer}",
                f"PresharedKey = {binding}",
                "AllowedIPs = fc00::/7",
            ]
            if host:
                settings += [f"Endpoint = {host}:{port + number}", f"PersistentKeepalive = {_KEEPALIVE}"]
            ip(f"link set dev {device} mtu {mtu} multicast off addrgenmode none up")
            self.wg("setconf", device, "/dev/stdin", script="\n".join(settings) + "\n")

    def last_handshake(self, side: str) -> int | None:
        """In Unix time."""
        with suppress(FlowkeelError, IndexError):
            return int(self.wg("show", self.names.device("wg", side), "latest-handshakes").split()[1]) or None
        return None
