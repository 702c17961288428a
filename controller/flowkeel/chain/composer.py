"""Composes the Click graph of one node. docs/chain-node.md and rollback-node.md describe its elements.

Every value that enters a graph has passed the model's patterns or is named by its hash, so none needs quoting
against the Click language. Paths are relative to the directory in which the router runs.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import PurePosixPath

from flowkeel.chain.bundle import Bundle
from flowkeel.chain.classes import switch_arguments, switch_name
from flowkeel.chain.devices import Devices, dpdk_arguments
from flowkeel.chain.fields import Location
from flowkeel.chain.functions.base import Builtin, keywords
from flowkeel.chain.instances import Stage, function_of
from flowkeel.chain.model import MAX_FUNCTIONS, NO_NETMAP, Chain, ClickFunction
from flowkeel.errors import InputError
from flowkeel.hosts import EVENTS_FILE, KEY_FILE, HostKind

FIRST_FABRIC_PORT = 7640
FIRST_SHARING_PORT = 20000

# A function's name has no capital letter, so it cannot be one of these.
_ROLLBACK_PARTS = """
InLog :: InputLogger(node);  OutLog :: OutputLogger(node);  // The logger's part.
From :: FromLogger(node);  To :: ToLogger(node);  // The master's part."""


@dataclass(frozen=True)
class NodeFacts:
    """What makes one node's graph differ from another's."""

    name: str
    ethers: Mapping[str, str]
    """The MAC address of each interface that the chain uses."""
    fabric_ip: IPv4Address
    fabric_mtu: int = 1500
    host: HostKind = "bundled"


@dataclass(frozen=True)
class Graph:
    text: str
    origins: tuple[Location, ...]
    """For each line, the key of the chain file that it comes from."""


def example_node(chain: Chain, name: str = "n1", host: HostKind = "bundled") -> NodeFacts:
    """Stands in for a server where a graph is only checked or read."""
    interfaces = (chain.inside.interface, chain.outside.interface, chain.fabric.interface)
    ethers = {interface: f"02:00:00:00:{number:02x}:01" for number, interface in enumerate(interfaces, 1)}
    return NodeFacts(name, ethers, IPv4Address("198.19.254.1"), host=host)


def virtual_ether(chain: Chain, side: str) -> str:
    """The same for as long as the chain keeps its name, so that neighbours' ARP caches outlive a re-apply."""
    return _local_ether(f"{chain.name}/{side}")


def stand_in_ether(node: str, interface: str) -> str:
    """For a NIC that DPDK has taken from the kernel. A side's port is promiscuous, so any address will do."""
    return _local_ether(f"{node}:{interface}")


def _local_ether(seed: str) -> str:
    return "02:" + hashlib.sha256(seed.encode()).digest()[:5].hex(":")


def compose(
    bundle: Bundle, node: NodeFacts, port: int = FIRST_FABRIC_PORT, devices: Devices | None = None
) -> Graph:
    chain = bundle.chain
    if devices is None and (chain.io.type, node.host) == ("netmap", "bundled"):
        raise InputError(f"{node.name}: {NO_NETMAP}")
    parts: list[tuple[Location, str]] = [((), _preamble(chain, node))]
    packages = {path: location for location, path in chain.packages(node.host).items()}
    parts += [(where, f"require(package {PurePosixPath(path).stem});") for path, where in packages.items()]
    parts.append(((), "\n// Protection, failure detection, and forwarding between nodes."))
    parts.append((("protection",), _node(chain, node, port)))
    parts.append(((), "\n// The addresses that neighbours use. They move from node to node."))
    parts += [((name,), virtual_gateway(chain, name, node)) for name in chain.sides]
    parts.append(((), "\n// The functions. Each is dormant unless this node is the one to run it."))
    parts += _declarations(bundle)
    if sharing := [*_sharing(chain, node, port)]:
        parts += [((), "\n// What keeps each instance's state equal with the others'."), *sharing]
    if chain.classes:
        parts.append(((), "\n// Which classes of traffic go through each function, and which go past it."))
        parts += [
            (("classes",), switch_declaration(chain, stage.name)) for stage in chain.stages if stage.function
        ]
    parts.append((("io",), "\n// Devices.\n" + _devices(chain, node, devices or Devices(chain, node.host))))
    parts.append(
        ((), "\n// Port 0 of a function carries traffic from inside to outside, and port 1 the reverse.")
    )
    parts += _connections(chain)
    lines = [(location, line) for location, text in parts for line in text.split("\n")]
    return Graph("".join(f"{line}\n" for _, line in lines), tuple(location for location, _ in lines))


def _preamble(chain: Chain, node: NodeFacts) -> str:
    path = " -> ".join(function.name for function in chain.functions)
    text = (
        f"// Chain {chain.name} ({path}) on node {node.name}.\n// Composed by flowkeel from the chain file."
    )
    if chain.io.type == "dpdk":
        text += f"\n// Its ports: --dpdk {' '.join(dpdk_arguments(chain))} --"
    return text if node.host == "bundled" else text + "\nrequire(package flowkeel);"


def _node(chain: Chain, node: NodeFacts, port: int) -> str:
    functions = " ".join(stage.name for stage in chain.stages)
    ether = node.ethers[chain.fabric.interface]
    key = [f'KEY_FILE "{KEY_FILE}"'] if chain.protection.authenticate else []
    rollback = chain.protection.mode == "rollback"
    declaration = _element(
        f"node :: {'RollbackNode' if rollback else 'ChainNode'}",
        [f"CHAIN {chain.name}", f"NODE {node.name}", f"FUNCTIONS {functions}"],
        ["INSIDE inside", "OUTSIDE outside", *([f"SHARDS {chain.shards}"] if chain.shards > 1 else [])],
        [f"SERVICE_PORTS {' '.join(services)}"] if (services := chain.needs.service_ports) else [],
        [f"ETHER {ether}", f"IP {node.fabric_ip}", f"PORT {port}", f"MTU {_fabric_mtu(chain, node)}"],
        [f"DETECT {chain.protection.detect_ms}", f'EVENTS "{EVENTS_FILE}"', *key],
        [f"LOG_LIMIT {chain.protection.log_limit_mib}"] if rollback else [],
        ["BATCH false"] if rollback and len(chain.possible_hosts) > 1 else [],
    )
    return declaration + (_ROLLBACK_PARTS if rollback else "")


def _fabric_mtu(chain: Chain, node: NodeFacts) -> int:
    return min(node.fabric_mtu, 9000 if chain.io.type == "packet" else 1500)


def virtual_gateway(chain: Chain, name: str, node: NodeFacts, *more: list[str]) -> str:
    needs, side = chain.needs, chain.sides[name]
    hairpins = [address for address in needs.hairpin if name == "outside" and not side.owns(address)]
    return _element(
        f"{name} :: VirtualGateway",
        *([f"ADDRESS {address}"] for address in side.address),
        [f"ETHER {virtual_ether(chain, name)}", f"PHYSICAL {node.ethers[side.interface]}"],
        keywords(MTU=side.mtu, VLAN=side.vlan) + [f"GATEWAY {hop}" for hop in side.gateway],
        keywords(REASSEMBLE=needs.reassembly or None),
        *([f"HAIRPIN {address}"] for address in hairpins),
        *([f"ROUTE {route.to} {route.via}"] for route in side.routes),
        *more,
    )


def _declarations(bundle: Bundle) -> Iterator[tuple[Location, str]]:
    # Each file defines Function anew and Click reads a library once, so its users must follow it directly.
    users: dict[str, list[Stage]] = {}
    for stage in bundle.chain.stages:
        if stage.function is None:
            yield (), f"{stage.name} :: {{ input -> Null -> output; input[1] -> [1]output }};"
        elif isinstance(stage.function, ClickFunction):
            users.setdefault(bundle.shipped_path(stage.function.click), []).append(stage)
        else:
            yield ("functions", stage.index), declaration(bundle, stage.function, stage.name)
    for library, stages in users.items():
        yield ("functions", stages[0].index, "click"), f'require(library "{library}");'
        for stage in stages:
            yield ("functions", stage.index), f"{stage.name} :: Function;"


def _sharing(chain: Chain, node: NodeFacts, port: int) -> Iterator[tuple[Location, str]]:
    group, _, group_port = (chain.sharing.multicast or "").partition(":")
    for number, stage in enumerate(chain.stages):
        if stage.function and chain.shares(stage.function):
            own = FIRST_SHARING_PORT + MAX_FUNCTIONS * (port - FIRST_FABRIC_PORT) + number
            arguments = keywords(
                ADDRESS=f"{node.fabric_ip}:{own}",
                MULTICAST=f"{group}:{int(group_port) + stage.index}" if group else None,
                LOG_LIMIT=f"{chain.sharing.log_limit_mib}MiB",
            )
            yield ("sharing",), _element(f"{stage.name}/Sharing :: Sharing", arguments)


def declaration(bundle: Bundle, function: Builtin, name: str | None = None) -> str:
    return _element(f"{name or function.name} :: {function.ELEMENT}", *function.arguments(bundle))


def switch_declaration(chain: Chain, stage: str) -> str:
    rows = ([argument] for argument in switch_arguments(chain, function_of(stage)))
    return _element(f"{switch_name(stage)} :: ClassSwitch", *rows)


def _devices(chain: Chain, node: NodeFacts, devices: Devices) -> str:
    rollback = chain.protection.mode == "rollback"
    middles = [f"[{port}]InLog;  OutLog[{port}]" if rollback else f"[{port}]node[{port}]" for port in (0, 1)]
    middle = "node" if rollback else "[2]node[2]"
    return f"{wire_sides(chain, devices, middles)}\n{devices.around_fabric(middle, _fabric_mtu(chain, node))}"


def wire_sides(chain: Chain, devices: Devices, middles: Sequence[str]) -> str:
    """For each side: from its device through its gateway to the middle, and from there back."""
    inside, outside = chain.inside, chain.outside
    lines = []
    if inside.interface == outside.interface:
        lines = [
            f"{devices.receiver(inside.interface, max(inside.mtu, outside.mtu))} -> Vlans :: Tee(2);",
            f"Trunk :: Null -> {devices.sender(inside.interface)};",
        ]
    for port, (name, side) in enumerate(chain.sides.items()):
        if inside.interface == outside.interface:
            source, sink = f"Vlans[{port}]", "Trunk"
        else:
            source = devices.receiver(side.interface, side.mtu)
            sink = devices.sender(side.interface)
        lines.append(f"{source} -> [0]{name}[0] -> {middles[port]} -> [1]{name}[1] -> {sink};")
    return "\n".join(lines)


def _connections(chain: Chain) -> Iterator[tuple[Location, str]]:
    """A line for each function, so that a fault in its ports is traced to it."""
    stages = chain.stages
    names = [stage.name for stage in stages]
    switched = [bool(chain.classes and stage.function) for stage in stages]

    def entry(index: int, way: int) -> str:
        return f"[{way}]{switch_name(names[index]) if switched[index] else names[index]}"

    def onward(index: int, way: int, target: str) -> str:
        """What follows a function's entry, up to `target`."""
        name, switch = names[index], switch_name(names[index])
        if not switched[index]:
            return f"{name}[{way}] -> {target};"
        return f"{switch}[{way}] -> [{way}]{name}[{way}] -> {target};  {switch}[{way + 2}] -> {target};"

    for index in range(len(names)):
        if chain.protection.mode == "rollback":
            line = onward(index - 1, 0, entry(index, 0)) if index else f"From[0] -> {entry(0, 0)};"
            line += f"  {onward(index, 1, entry(index - 1, 1) if index else '[1]To')}"
            if index == len(names) - 1:
                line += f"  {onward(index, 0, '[0]To')}  From[1] -> {entry(index, 1)};"
        else:
            ports = {way: 3 + 2 * index + way for way in (0, 1)}
            line = "  ".join(f"node[{p}] -> [{w}]{onward(index, w, f'[{p}]node')}" for w, p in ports.items())
        yield ("functions", stages[index].index), line


def _element(head: str, *rows: list[str]) -> str:
    arguments = (",\n" + " " * (len(head) + 1)).join(", ".join(row) for row in rows if row)
    return f"{head}({arguments});" if arguments else f"{head};"
