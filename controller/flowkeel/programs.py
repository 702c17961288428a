"""Finds the system programs that the agent and the lab run, and Flowkeel's own."""

import os
import shutil
import sys
from functools import cache

from flowkeel.errors import FlowkeelError

_PACKAGES = {
    "ip": "iproute2",
    "nft": "nftables",
    "ethtool": "ethtool",
    "wg": "wireguard-tools",
    "wireguard-go": "wireguard-go",
    "mount": "mount",
    "etcd": "etcd-server",
    "nginx": "nginx-light",
    "gdnsd": "gdnsd",
    "fping": "fping",
    "dig": "bind9-dnsutils",
    "ping": "iputils-ping",
}


@cache
def find_program(name: str) -> str:
    # Debian leaves the sbin directories out of an ordinary user's PATH.
    found = shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")
    if found is None:
        package = _PACKAGES.get(name, "util-linux")
        raise FlowkeelError(f"{name} is missing. On Debian 12, run: sudo apt-get install {package}")
    return found


def python_module(module: str, *arguments: object) -> list[str]:
    """The command that runs a module of this installation, whatever lies in the working directory."""
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]
