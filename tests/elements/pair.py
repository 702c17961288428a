"""Two nodes on veths in a network namespace of their own. The test plays controller and switch."""

import json
import select
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress

import pytest

from .wire import CLIENT, PUBLIC, SERVER, arp, ether

OUT, IN = 0, 1
LINKS = [f"{node}{network}" for node in ("n1", "n2") for network in ("lan", "wan", "fabric")]
VIRTUAL = ["02:fc:00:00:00:01", "02:fc:00:00:00:02"]
NEIGHBOUR = "02:00:00:00:00:09"
LOG_FLAG_AT = 14 + 20 + 8 + 1

# Makes the veths, hands back a socket on the far end of each, and keeps the namespace until it is let go.
HOLDER = r"""
import os, socket, subprocess, sys
os.environ["PATH"] += ":/usr/sbin:/sbin"
script = "link add {0} type veth peer name {0}-far\nlink set {0} up\nlink set {0}-far up\n"
subprocess.run(["ip", "-batch", "-"], input="".join(map(script.format, sys.argv[1:])), text=True, check=True)
taps = [socket.socket(socket.AF_PACKET, socket.SOCK_RAW) for _ in sys.argv[1:]]
for tap, name in zip(taps, sys.argv[1:]):
    tap.bind((name + "-far", 0x0800))
parent = socket.socket(fileno=0)
socket.send_fds(parent, [b"."], [tap.fileno() for tap in taps])
parent.recv(1)
"""


def eventually(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


class RefusedError(Exception):
    pass


class Router:
    def __init__(self, name, process, path):
        self.name, self.process = name, process
        self.connection = socket.socket(socket.AF_UNIX)
        eventually(lambda: process.poll() is not None or self.connection.connect_ex(path) == 0)
        assert process.poll() is None
        self.connection.settimeout(30)
        self.replies = self.connection.makefile("rb")
        self.replies.readline()
        self.entry = {"name": name, "incarnation": self.status()["incarnation"]} | fabric_address(name)

    def close(self):
        self.replies.close()
        self.connection.close()

    def ask(self, request):
        self.connection.sendall(request.encode())
        lines = [self.replies.readline()]
        while lines[-1][3:4] == b"-":
            lines.append(self.replies.readline())
        if not lines[-1].startswith(b"2"):
            raise RefusedError(b"".join(lines).decode())

    def read(self, handler):
        self.ask(f"READ {handler}\r\n")
        return self.replies.read(int(self.replies.readline().split()[1])).decode().strip()

    def write(self, handler, text):
        self.ask(f"WRITEDATA {handler} {len(text)}\r\n{text}")

    def status(self):
        return json.loads(self.read("node.status"))


def fabric_address(name):
    return {"ether": f"02:00:00:00:03:0{name[1]}", "ip": f"198.18.3.{name[1]}"}


def node_keywords(name, functions):
    address = fabric_address(name)
    # A long DETECT keeps leases alive on a busy machine.
    return f"""CHAIN test, NODE {name}, FUNCTIONS {" ".join(functions)}, DETECT 1000,
               INSIDE lan, OUTSIDE wan, ETHER {address["ether"]}, IP {address["ip"]}"""


def sides(name, entry, exit_):
    return "".join(
        f"""{side} :: VirtualGateway(ADDRESS 198.18.{port + 1}.254/24, ETHER {VIRTUAL[port]},
                                     PHYSICAL 02:00:00:00:0{port + 1}:0{name[1]});
            FromDevice({name}{side}, PROMISC true) -> {side} -> [{port}]{entry};
            {exit_}[{port}] -> [1]{side}[1] -> Queue -> ToDevice({name}{side});"""
        for port, side in enumerate(("lan", "wan"))
    )


def node_graph(name, declarations, functions):
    graph = f"""{declarations}
        node :: ChainNode({node_keywords(name, functions)});
        FromDevice({name}fabric, PROMISC true) -> [2]node[2] -> Queue -> ToDevice({name}fabric);
        {sides(name, "node", "node")}"""
    for port in (OUT, IN):
        for number, function in enumerate(functions):
            graph += f"node[{3 + 2 * number + port}] -> [{port}]{function}[{port}]"
            graph += f" -> [{3 + 2 * number + port}]node;"
    return graph


def rollback_graph(name, declarations, functions):
    return f"""{declarations}
        node :: RollbackNode({node_keywords(name, functions)}, LOG_LIMIT 1);
        FromDevice({name}fabric, PROMISC true) -> node -> Queue -> ToDevice({name}fabric);
        il :: InputLogger(node); ol :: OutputLogger(node); {sides(name, "il", "ol")}
        from :: FromLogger(node); to :: ToLogger(node);
        from[0] {"".join(f"-> [0]{function}[0] " for function in functions)} -> [0]to;
        from[1] {"".join(f"-> [1]{function}[1] " for function in reversed(functions))} -> [1]to;"""


class Pair(ExitStack):
    """`start` runs the routers; leaving the `with` block ends everything."""

    graph = staticmethod(node_graph)

    def __init__(self, host):
        super().__init__()
        self.host = host
        self.logs_blocked = False
        self.routers = {}

    def start(self, declarations, functions):
        self.functions = functions
        self.wire()
        for name in ("n1", "n2"):
            self.launch(name, self.graph(name, declarations, functions))
            self.taps[f"{name}lan"].send(arp(2, VIRTUAL[0], NEIGHBOUR, CLIENT[0], "198.18.1.254"))
            self.taps[f"{name}wan"].send(arp(2, VIRTUAL[1], NEIGHBOUR, SERVER[0], PUBLIC))

    def launch(self, name, graph, *options):
        """Runs a router, in place of any that has had the name."""
        if name in self.routers:
            self.routers[name].close()
        (self.host.folder / f"{name}.socket").unlink(missing_ok=True)
        command = self.host.command(graph, *options, "-u", f"{name}.socket", name=f"{name}.click")
        process = subprocess.Popen([*self._enter, *command], cwd=self.host.folder, env=self.host.environment)
        self.enter_context(process)
        self.callback(process.kill)
        # By this short path, since a socket's may have only 107 bytes.
        self.routers[name] = Router(name, process, f"/proc/{process.pid}/cwd/{name}.socket")
        self.callback(self.routers[name].close)
        return self.routers[name]

    def wire(self):
        holder = self._make_namespace()
        self._enter = ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]
        stop = threading.Event()
        switch = threading.Thread(target=self._switch, args=[stop])
        switch.start()
        self.callback(switch.join)
        self.callback(stop.set)

    def _make_namespace(self):
        if subprocess.run(["unshare", "-Urn", "true"], check=False).returncode != 0:
            pytest.skip("this machine does not allow user namespaces")
        ours, theirs = socket.socketpair()
        with theirs:
            command = ["unshare", "-Urn", sys.executable, "-c", HOLDER, *LINKS]
            holder = self.enter_context(subprocess.Popen(command, stdin=theirs))
        self.enter_context(ours)
        _, descriptors, _, _ = socket.recv_fds(ours, 1, len(LINKS))
        taps = [self.enter_context(socket.socket(fileno=descriptor)) for descriptor in descriptors]
        self.taps = dict(zip(LINKS, taps, strict=True))
        return holder

    def passes(self, frame):
        """Whether the switch forwards a frame on the fabric."""
        return not (self.logs_blocked and frame[LOG_FLAG_AT] & 1)

    def _switch(self, stop):
        ends = [self.taps["n1fabric"], self.taps["n2fabric"]]
        while not stop.is_set():
            for tap in select.select(ends, [], [], 0.02)[0]:
                frame = tap.recv(2000)
                if self.passes(frame):
                    with suppress(BlockingIOError):
                        ends[1 - ends.index(tap)].send(frame, socket.MSG_DONTWAIT)

    def layout(self, epoch, groups, nodes=("n1", "n2")):
        defaults = {"term": 1, "fresh": True, "replicas": [], "learners": []}
        return {
            "version": 1,
            "epoch": epoch,
            "min_replicas": 0,
            "nodes": [self.routers[name].entry for name in nodes],
            "functions": [
                {"name": name} | defaults | group for name, group in zip(self.functions, groups, strict=True)
            ],
        }

    def install(self, layout):
        self.heads = [group["head"] for group in layout["functions"]]
        for node in layout["nodes"]:
            self.routers[node["name"]].write("node.layout", json.dumps(layout))

        def ready(number, head):
            function = self.routers[head].status()["functions"][number]
            return function["lease"] and all(member["synced"] for member in function["members"])

        eventually(lambda: all(ready(*each) for each in enumerate(self.heads)))

    def deploy(self, *heads):
        """Each function gets the other node as its replica. Returns the layout."""
        for epoch, role in enumerate(("learners", "replicas"), 1):
            other = {"n1": "n2", "n2": "n1"}
            layout = self.layout(epoch, [{"head": h, role: [{"node": other[h], "since": 1}]} for h in heads])
            self.install(layout)
        return layout

    def crash_and_promote(self, name):
        """Ends one node, and makes the other the head of everything."""
        self.routers[name].process.kill()
        (survivor,) = set(self.routers) - {name}
        promoted = {"head": survivor, "term": 3, "fresh": False}
        groups = [promoted if head == name else {"head": head} for head in self.heads]
        self.install(self.layout(3, groups, [survivor]))

    def _tap(self, side):
        return self.taps[f"{self.heads[0]}lan" if side == OUT else f"{self.heads[-1]}wan"]

    def send(self, way, packet):
        self._tap(way).send(ether(VIRTUAL[way], NEIGHBOUR, packet))

    def exits(self, way, wait=0):
        """The packets that have left the chain that way since the last call."""
        tap, packets = self._tap(1 - way), []
        while select.select([tap], [], [], 0 if packets else wait)[0]:
            frame = tap.recv(2000)
            packets.append(frame[14 : 14 + int.from_bytes(frame[16:18])])
        return packets

    def deliver(self, way, packet, expected):
        """Repeats `packet`, as its sender would, until `expected` exits. Returns all that did."""
        seen = []

        def attempt():
            self.send(way, packet)
            seen.extend(self.exits(way, wait=0.5))
            return expected in seen

        eventually(attempt)
        return seen


class RollbackPair(Pair):
    graph = staticmethod(rollback_graph)

    def announce(self, epoch, logger, master, snapshot_ms=100):
        """Each role is a node, and the epoch in which it got the role. Only they are admitted."""
        self.heads = [logger[0]]
        names = dict.fromkeys([master[0], logger[0]])
        layout = {
            "version": 1,
            "epoch": epoch,
            "snapshot_ms": snapshot_ms,
            "nodes": [self.routers[name].entry for name in names],
            "logger": {"node": logger[0], "since": logger[1]},
            "master": {"node": master[0], "term": master[1]},
        }
        for name in names:
            self.routers[name].write("node.layout", json.dumps(layout))
        return layout

    def appoint(self, epoch, logger, master, snapshot_ms=100):
        """Announces the roles, and waits until packets can pass."""
        layout = self.announce(epoch, logger, master, snapshot_ms)
        eventually(lambda: self.logger()["synced"] and self.logger()["lease"])
        eventually(lambda: self.routers[master[0]].status()["master"]["phase"] == "live")
        return layout

    def logger(self):
        return self.routers[self.heads[0]].status()["logger"]
