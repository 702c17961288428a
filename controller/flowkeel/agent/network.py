"""The little that a node's kernel has to do with a chain. It never gets the virtual addresses."""

import array
import asyncio
import json
import socket
import struct

from flowkeel.errors import FlowkeelError
from flowkeel.programs import find_program

_SO_ATTACH_FILTER = 26
_BPF_RETURN = 0x06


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


async def _ip(*arguments: str) -> bytes:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(find_program("ip"), *arguments, stdout=pipe, stderr=pipe)
    output, complaint = await process.communicate()
    if process.returncode != 0:
        raise FlowkeelError(f"ip {' '.join(arguments)}: {complaint.decode(errors='replace').strip()}")
    return output
