"""The little that a node's kernel has to do with a chain. It never gets the virtual addresses."""

import array
import asyncio
import ctypes
import json
import os
import socket
import struct
from contextlib import suppress
from pathlib import Path

from flowkeel.errors import FlowkeelError
from flowkeel.programs import find_program

_SO_ATTACH_FILTER = 26
_SO_RCVBUFFORCE = 33
_BPF_RETURN = 0x06
_SYS_PIDFD_GETFD = 438
_RECEIVE_BUFFER = 4 << 20


async def prepare_interfaces(names: list[str], promiscuous: list[str]) -> dict[str, dict[str, object]]:
    """Brings up those of `names` that exist and are Ethernet, and describes them."""
    found: dict[str, dict[str, object]] = {}
    for link in json.loads(await _ip("-json", "address", "show")):
        if link.get("ifname") not in names or link.get("link_type") != "ether":
            continue
        if "UP" not in link["flags"]:
            await _ip("link", "set", "dev", link["ifname"], "up")
        if link["ifname"] in promiscuous and "PROMISC" not in link["flags"]:
            await _ip("link", "set", "dev", link["ifname"], "promisc", "on")
        addresses = (entry["local"] for entry in link.get("addr_info", []) if entry["family"] == "inet")
        found[link["ifname"]] = {"ether": link["address"], "mtu": link["mtu"], "ip": next(addresses, None)}
    return found


def claim_fabric_port(ip: str, port: int) -> socket.socket:
    """A socket that discards what it gets. Without one the kernel answers each frame with an ICMP error."""
    sink = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        program = array.array("B", struct.pack("HBBI", _BPF_RETURN, 0, 0, 0))
        sink.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", 1, program.buffer_info()[0]))
        sink.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # Two revisions overlap during an apply.
        sink.bind((ip, port))
    except OSError as error:
        sink.close()
        raise FlowkeelError(f"cannot use UDP port {port} on {ip}: {error.strerror}") from None
    return sink


def enlarge_packet_sockets(pid: int, pidfd: int) -> None:
    """Click and FastClick keep Linux's default buffer, which a burst of a hundred frames overflows."""
    links = Path(f"/proc/{pid}/fd").iterdir()
    for number in [int(link.name) for link in links if link.is_socket()]:
        if (copy := ctypes.CDLL(None, use_errno=True).syscall(_SYS_PIDFD_GETFD, pidfd, number, 0)) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        with socket.socket(fileno=copy) as sock:
            if sock.family == socket.AF_PACKET:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER)
                with suppress(PermissionError):  # In a user namespace, net.core.rmem_max is the limit.
                    sock.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _RECEIVE_BUFFER)


async def _ip(*arguments: str) -> bytes:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(find_program("ip"), *arguments, stdout=pipe, stderr=pipe)
    output, complaint = await process.communicate()
    if process.returncode != 0:
        raise FlowkeelError(f"ip {' '.join(arguments)}: {complaint.decode(errors='replace').strip()}")
    return output
