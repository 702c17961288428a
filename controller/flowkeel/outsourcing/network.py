"""What the two ends of a private chain's tunnels ask of their kernels."""

import hashlib
import json
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from ipaddress import IPv6Address, IPv6Interface
from pathlib import Path

from flowkeel.chain.fields import SIDES
from flowkeel.errors import FlowkeelError
from flowkeel.programs import find_program

CIPHERTEXT = "fd00::/8"
_RULE_PRIORITY = 1000


class Names:
    """Both ends derive these from the chain's name, so that chains can share a host."""

    def __init__(self, chain: str) -> None:
        self.tag = hashlib.sha256(chain.encode()).hexdigest()[:6]

    def device(self, kind: str, side: str) -> str:
        return f"{kind}-{side.removesuffix('side')}-{self.tag}"

    def chain_address(self, side: str) -> IPv6Interface:
        """The provider's own addresses lie in fc00::/8, where no ciphertext does."""
        return self._address(SIDES.index(side), 0xFE)

    def end_address(self, side: str) -> IPv6Interface:
        return self._address(SIDES.index(side), 1)

    @property
    def channel(self) -> tuple[IPv6Address, IPv6Address]:
        """The gateway's and the detector's ends of the token channel."""
        return self._address(len(SIDES), 1).ip, self._address(len(SIDES), 2).ip

    def _address(self, network: int, host: int) -> IPv6Interface:
        return IPv6Interface(f"fc00:{self.tag[:2]}:{self.tag[2:]}:{network + 1}::{host:x}/64")


def run(argv: Sequence[str], script: str = "", *, wrapper: Sequence[str] = ()) -> str:
    command = [*wrapper, find_program(argv[0]), *argv[1:]]
    result = subprocess.run(command, input=script, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise FlowkeelError(f"{' '.join(argv)}: {' '.join(result.stderr.split())}")
    return result.stdout


def ip(command: str) -> str:
    """No word of a command has a space: each has passed the model's patterns."""
    return run(["ip", *command.split()])


def try_ip(command: str) -> bool:
    try:
        ip(command)
    except FlowkeelError:
        return False
    return True


def bring_up(interface: str, mtu: int) -> str:
    """Returns its Ethernet address."""
    ip(f"link set dev {interface} up")
    link = json.loads(ip(f"-json link show dev {interface}"))[0]
    if link["link_type"] != "ether":
        raise FlowkeelError(f"{interface} is not an Ethernet interface")
    if link["mtu"] < mtu:
        raise FlowkeelError(f"{interface} has an MTU of {link['mtu']}, and needs {mtu}")
    return str(link["address"])


def require_forwarding() -> None:
    """It is the operator's to turn on, as it also ends a host's use of router advertisements."""
    with suppress(FileNotFoundError):
        if Path("/proc/sys/net/ipv6/conf/all/forwarding").read_text().strip() != "0":
            return
    raise FlowkeelError("this host must forward IPv6: run `sysctl -w net.ipv6.conf.all.forwarding=1`")


class Routes:
    """Routes by arrival interface, as addresses say nothing of a direction. `undo` takes it all back."""

    def __init__(self, names: Names, undo: ExitStack) -> None:
        self._names = names
        self._undo = undo
        self._tables = iter(range(first := 1 << 30 | int(names.tag, 16) << 2, first + 4))

    def lead(self, arrival: str, route: str) -> None:
        """Sends on by `route` all that comes from an interface; or nowhere, if the route is lost."""
        table = next(self._tables)
        rule = f"priority {_RULE_PRIORITY} table {table}"
        for cleaning in (f"-6 route flush table {table}", f"-6 rule del {rule}"):
            try_ip(cleaning)  # After a process that was killed.
            self._undo.callback(try_ip, cleaning)
        ip(f"-6 route add blackhole default metric 65535 table {table}")
        ip(f"-6 route add default {route} table {table}")
        ip(f"-6 rule add iif {arrival} {rule}")

    def guard(self, unrouted: Sequence[str] = ()) -> None:
        """Keeps the other end away from this host's own services, and the kernel from routing `unrouted`."""
        table = f"inet flowkeel_{self._names.tag}"
        tunnels = [self._names.device("wg", side) for side in SIDES]
        own = [f'"{self._names.device(kind, side)}"' for kind in ("wg", "tun") for side in SIDES]
        script = f"add table {table}\ndelete table {table}\n"
        self._undo.callback(run, ["nft", "-f", "-"], script)
        script += f"add table {table}\n"
        for hook, interfaces in (("input", tunnels), ("forward", unrouted)):
            script += f"add chain {table} {hook} {{ type filter hook {hook} priority 0; }}\n"
            script += "".join(f'add rule {table} {hook} iifname "{name}" drop\n' for name in interfaces)
        # The kernel's listener reports would count as the gateway's drops.
        script += f"add chain {table} output {{ type filter hook output priority 0; }}\n"
        script += f"add rule {table} output oifname {{ {', '.join(own)} }} ip6 daddr ff00::/8 drop\n"
        run(["nft", "-f", "-"], script)
