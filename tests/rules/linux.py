"""Asks Linux for its verdicts. As a program, this is the half that runs in the namespace.

The namespace has only TUN devices that nobody reads, so no packet leaves it. A write to one returns when the
kernel has dealt with the packet, and a last chain notes the number of each packet that gets that far.
"""

import fcntl
import json
import os
import re
import socket
import struct
import subprocess
import sys
from pathlib import Path

_TUNSETIFF, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
_NETLINK_NETFILTER, _DELETE_CONNECTIONS, _REQUEST_AND_ACK = 12, 0x102, 5
# iptables-nft 1.8.9 compares such ports as one word, so that one may be equal. A match for each gives the
# manual's meaning.
_BOTH_PORTS_NEGATED = re.compile(r"(-m (?:tcp|udp) )(! --sport \S+) (?=! --dport )")
_OURS = 0x70000000
_NOTE = "add @seen4 { ip id }; add @seen6 { ip6 flowlabel }"
# The host's own answers, such as resets, would change the connections' states.
_OBSERVER = f"""
table inet observer {{
  set seen4 {{ typeof ip id; flags dynamic; size 65535; }}
  set seen6 {{ typeof ip6 flowlabel; flags dynamic; size 65535; }}
  chain mute {{ type filter hook output priority -999; meta mark != {_OURS} drop; meta mark set 0; }}
  chain arrive {{ type filter hook input priority 2000000000; {_NOTE}; }}
  chain leave {{ type filter hook postrouting priority 2000000000; {_NOTE}; }}
}}
"""


class Linux:
    def __init__(self):
        ours = str(Path("/proc/self/ns/net").stat().st_ino)
        self._process = subprocess.Popen(
            ["unshare", "--user", "--map-root-user", "--net", sys.executable, "-I", __file__, ours],
            env=os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.ready = self._process.stdout.readline() == "ready\n"

    def close(self):
        self._process.communicate()

    def passed(self, rules, hook, inside, outside, packets):
        """The numbers of the packets that pass.

        `rules` are texts by the program that loads each; `inside` has the networks behind each interface; and
        a packet is (interface, bytes), with no interface for one that the host itself sends.
        """
        packets = [(interface, packet.hex()) for interface, packet in packets]
        print(json.dumps([rules, hook, inside, outside, packets]), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        assert isinstance(answer, list), answer
        return set(answer)


def _run(*command, text=""):
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


class _Namespace:
    def __init__(self):
        for name in ("ipv4/ip_forward", "ipv6/conf/all/forwarding"):
            Path("/proc/sys/net", name).write_text("1")
        for name in ("all", "default"):
            Path(f"/proc/sys/net/ipv4/conf/{name}/rp_filter").write_text("0")
        commands = "link set lo up\naddress add 198.19.255.254 dev lo\naddress add fdff:ffff::fffe dev lo\n"
        _run("ip", "-batch", "-", text=commands)
        self._devices, self._wiring, self._undo = {}, None, {"-4": "", "-6": ""}
        families = {4: socket.AF_INET, 6: socket.AF_INET6}
        self._raw = {v: socket.socket(f, socket.SOCK_RAW, socket.IPPROTO_RAW) for v, f in families.items()}
        for raw in self._raw.values():
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, _OURS)

    def passed(self, rules, hook, inside, outside, packets):
        if self._wiring != (hook, inside, outside):
            self._wire(hook, inside, outside)
        _run("nft", "-f", "-", text=f"flush ruleset\n{rules.pop('nft', '')}\n{_OBSERVER}")
        for program, text in rules.items():
            _run(program, text=_BOTH_PORTS_NEGATED.sub(r"\1\2 \1", text))
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER) as netlink:
            netlink.send(struct.pack("=IHH12x", 20, _DELETE_CONNECTIONS, _REQUEST_AND_ACK))
            assert netlink.recv(100)[16:20] == bytes(4), "cannot flush the connections"
        for interface, text in packets:
            self._send(interface, bytes.fromhex(text))
        listed = json.loads(_run("nft", "-j", "list", "table", "inet", "observer"))["nftables"]
        return [number for item in listed for number in item.get("set", {}).get("elem", ())]

    def _send(self, interface, packet):
        if interface:
            os.write(self._devices[interface], packet)
            return
        raw = self._raw[packet[0] >> 4]
        to = socket.inet_ntop(raw.family, packet[16:20] if packet[0] >> 4 == 4 else packet[24:40])
        try:
            raw.sendto(packet, (to, 0))
        except PermissionError:
            return  # An output chain dropped it.

    def _wire(self, hook, inside, outside):
        for name in {*inside, outside} - self._devices.keys():
            self._devices[name] = os.open("/dev/net/tun", os.O_RDWR)
            fcntl.ioctl(
                self._devices[name], _TUNSETIFF, struct.pack("16sH", name.encode(), _TUN_WITHOUT_HEADER)
            )
            _run("ip", "link", "set", name, "up")
        rest = next(name for name, networks in inside.items() if not networks)
        for flag in self._undo:
            routes = ["local default dev lo"] if hook == "input" else [f"default dev {rest}"]
            for name, networks in inside.items() if hook == "forward" else ():
                routes += [f"{net} dev {name}" for net in networks if (":" in net) == (flag == "-6")]
            lines = [f"route add default dev {outside}", f"rule add iif {outside} table 100"]
            lines += [f"route add {route} table 100" for route in routes]
            _run("ip", flag, "-batch", "-", text=self._undo[flag] + "\n".join(lines) + "\n")
            self._undo[flag] = "".join(line.replace(" add ", " del ") + "\n" for line in lines)
        self._wiring = (hook, inside, outside)


def _serve():
    assert str(Path("/proc/self/ns/net").stat().st_ino) != sys.argv[1], "this is not a new namespace"
    namespace = _Namespace()
    print("ready", flush=True)
    for line in sys.stdin:
        try:
            answer = namespace.passed(*json.loads(line))
        except subprocess.CalledProcessError as error:
            answer = f"{error.cmd}: {error.stderr}"
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _serve()
