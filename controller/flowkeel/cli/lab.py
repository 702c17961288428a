"""`flowkeel lab` and `flowkeel demo`."""

import signal
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from flowkeel.cli.common import ChainPath, ClickPrefixes, Json, print_chain, print_json, print_table
from flowkeel.cli.daemons import Capacity, parse_capacity

if TYPE_CHECKING:
    from flowkeel.demo import Trial
    from flowkeel.lab.api import Lab

app = typer.Typer(help="A whole deployment in network namespaces on this machine.", no_args_is_help=True)

Node = Annotated[
    str, typer.Argument(metavar="NODE", help="A node, a controller, a member of etcd, `gateway` or `tunnel`.")
]


class Profile(StrEnum):
    DEFAULT = "default"
    FAST = "fast"
    RELAXED = "relaxed"


ProfileOption = Annotated[
    Profile | None, typer.Option(help="How quickly failures are detected; else as the chain file says.")
]


def _attach() -> "Lab":
    from flowkeel.lab.api import Lab

    return Lab.attach()


def _clean_up_on_termination() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


@app.command()
def up(
    file: ChainPath,
    profile: ProfileOption = None,
    spares: Annotated[int, typer.Option(min=0, max=32, help="Nodes beyond those that the chain needs.")] = 2,
    fabric_mtu: Annotated[int, typer.Option(min=1500, max=9000, help="The replication network's.")] = 1500,
    far_mtu: Annotated[
        int | None, typer.Option(min=576, max=9000, help="That of the link beyond the outside's gateway.")
    ] = None,
    click: ClickPrefixes = None,
    controllers: Annotated[int, typer.Option(min=1, max=5, help="Several share a three-member etcd.")] = 1,
    domains: Annotated[int, typer.Option(min=0, max=64, help="Deal the nodes out to this many racks.")] = 0,
    capacity: Capacity = None,
    wan_delay: Annotated[float, typer.Option(metavar="MS", help="One way, between sites.")] = 50,
    as_json: Json = False,
) -> None:
    """Start a lab for a chain. Returns once traffic flows and is protected."""
    from flowkeel.lab.api import Lab

    _clean_up_on_termination()
    lab = Lab.up(
        file,
        profile=profile and profile.value,
        spares=spares,
        fabric_mtu=fabric_mtu,
        far_mtu=far_mtu,
        click=click,
        controllers=controllers,
        domains=domains,
        wan_delay=wan_delay,
        capacity=parse_capacity(capacity or []),
    )
    state = lab.state
    status = lab.wait_ready() if state.nodes else None
    lab.detach()
    if as_json:
        addresses = {"server": state.server, "client": state.client, "api": f"unix:{state.api_socket}"}
        ipv6 = {"server6": state.server6, "client6": state.client6}
        names = {"chain": state.chain, "nodes": state.nodes, "hosts": list(state.ports)}
        print_json(addresses | ipv6 | names | {"directory": str(state.directory)})
    else:
        if status:
            for each in lab.api.status().chains:
                print_chain(each)
        else:
            print(f"{state.chain}: forwarding through nftables, with no protection")
        print(f"\nhosts: {', '.join(state.ports)}\nlogs:  {state.directory / 'logs'}")
        print(f"try:   flowkeel lab exec client -- ping {state.server}")


@app.command()
def down() -> None:
    """Stop the lab and everything that runs in it."""
    from flowkeel.lab.state import LabState, default_directory

    if LabState.running(default_directory()):
        _attach().down()
    else:
        print("no lab is running", file=sys.stderr)


@app.command("exec", context_settings={"allow_interspersed_args": False})
def execute(
    host: Annotated[str, typer.Argument(help="client, server, a node, or any other host of the lab.")],
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
) -> None:
    """Run a command on a host, passing on its output and exit status."""
    from flowkeel.errors import InputError
    from flowkeel.lab.state import LabState, default_directory

    if not (words := command[1:] if command[0] == "--" else command):
        raise InputError("give a command after --")
    LabState.require(default_directory()).execute(host, words)


@app.command()
def crash(nodes: Annotated[list[str], typer.Argument(metavar="NODE...")]) -> None:
    """Cut a node's power: links dead, processes killed, nobody told."""
    _attach().crash(*nodes)


@app.command()
def power_on(node: Node) -> None:
    """Boot a crashed node, with empty state."""
    _attach().power_on(node)


@app.command()
def freeze(node: Node) -> None:
    """Stop a node's processes."""
    _attach().freeze(node)


@app.command()
def thaw(node: Node) -> None:
    """Continue a frozen node's processes."""
    _attach().thaw(node)


@app.command()
def partition(
    first: Annotated[str, typer.Argument(metavar="NODE")],
    second: Annotated[str, typer.Argument(metavar="NODE")],
    logs_only: Annotated[bool, typer.Option("--logs-only", help="Drop only frames that carry logs.")] = False,
    one_way: Annotated[
        bool, typer.Option("--one-way", help="Drop only frames from the first node to the second.")
    ] = False,
) -> None:
    """Cut the fabric between two nodes or sites; or cut a controller off from `etcd`."""
    _attach().partition(first, second, logs_only=logs_only, one_way=one_way)


@app.command()
def loss(percent: Annotated[float, typer.Argument(help="From 0 to 100.")]) -> None:
    """Drop this share of the frames between nodes, at random."""
    _attach().loss(percent)


@app.command()
def delay(
    milliseconds: Annotated[float, typer.Argument(metavar="MS", help="One way.")],
    between: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="HOST HOST", help="For a provider: PoPs, gateways or client."),
    ] = None,
) -> None:
    """Change the delay between sites, or between two hosts on a provider's Internet."""
    _attach().delay(milliseconds, between)


@app.command()
def heal() -> None:
    """Undo every partition, and any loss."""
    _attach().heal()


def demo(
    file: ChainPath,
    connections: Annotated[int, typer.Option(min=1, max=10_000, help="TCP connections to keep open.")] = 1000,
    profile: ProfileOption = None,
    click: ClickPrefixes = None,
    as_json: Json = False,
) -> None:
    """Crash a node under real TCP traffic, with protection on and then off, and show what was measured."""
    from dataclasses import asdict

    from flowkeel.chain.check import check_on_its_hosts
    from flowkeel.chain.loader import load_chain
    from flowkeel.chain.private import PrivateChain
    from flowkeel.demo import run_trial
    from flowkeel.errors import InputError

    source = load_chain(file, private=True)
    check_on_its_hosts(source, click or [])
    chain = source.bundle.chain
    if chain.protection.mode == "none" or (
        isinstance(chain, PrivateChain) and chain.private.provider.type == "nftables"
    ):
        raise InputError(f"{file} has protection off, so there is nothing to compare")
    bundle = source.bundle.with_protection(profile=profile.value) if profile else source.bundle
    _clean_up_on_termination()
    trials = []
    for title, variant in (("on", bundle), ("off", bundle.with_protection(mode="none"))):
        print(f"Chain {bundle.chain.name}, protection {title}", file=sys.stderr)
        trials.append(
            run_trial(variant, connections, lambda step: print(f"  {step}", file=sys.stderr), click)
        )
    if as_json:
        print_json({"protected": asdict(trials[0]), "unprotected": asdict(trials[1])})
    else:
        print()
        columns = [_figures(trial) for trial in trials]
        rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
        print_table(("", "Protection on", "Protection off"), rows)
    if trials[0].connections_broken or trials[0].new_connections_failed:
        raise typer.Exit(1)


def _figures(trial: "Trial") -> dict[str, str]:
    recovery = trial.protected_again_ms
    return {
        "Connections open at the crash": f"{trial.connections_open:,}",
        "Connections broken": f"{trial.connections_broken:,}",
        "New connections that failed": (
            f"{trial.new_connections_failed:,} ({trial.connections_opened - trial.connections_open:,} made)"
        ),
        "Gap in a 1 ms UDP probe": f"{trial.gap_ms:,.0f} ms",
        "Worst TCP stall": f"{trial.worst_stall_ms:,.0f} ms",
        "Back to full protection": "-" if recovery is None else f"{recovery:,.0f} ms",
        "State lost": ", ".join(trial.state_lost) or "none",
    }
