"""Commands that check and rearrange running chains."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from flowkeel.cli.common import (
    Json,
    OneChain,
    connect,
    only_chain,
    print_chain,
    print_findings,
    print_json,
    print_table,
    show_progress,
)
from flowkeel.cli.editing import chain_or_function_names, chain_or_node_names, node_names
from flowkeel.errors import FlowkeelError, InputError

if TYPE_CHECKING:
    from flowkeel.schema import Verdict


def verify(
    chain: OneChain = None,
    as_json: Json = False,
) -> None:
    """Compare the copies of every function's state. Exits 0 only if servers may die now."""
    client = connect()
    names = [each.name for each in client.status().chains] if chain is None else [chain]
    if not names:
        raise FlowkeelError("there are no chains")
    verdicts = [client.verify(name) for name in names]
    safe = all(verdict.safe for verdict in verdicts)
    if as_json:
        print_json({"safe": safe, "chains": [verdict.model_dump() for verdict in verdicts]})
    else:
        for verdict in verdicts:
            _print_verdict(verdict)
    if not safe:
        raise typer.Exit(1)


def switchover(
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="[CHAIN] FUNCTION",
            help="CHAIN is needed if there are several.",
            autocompletion=chain_or_function_names,
        ),
    ],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="NODE", help="Where to; else a replica, or the backup.", autocompletion=node_names
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Move a function to another node, without losing a packet. Under rollback, all move together."""
    chain, function = _chain_and(names, "FUNCTION")
    client = connect()
    moved = client.switchover(only_chain(client, chain), function, to, progress=show_progress())
    if as_json:
        print_json(moved.model_dump())
    else:
        verb = "moved to" if moved.result == "moved" else "already runs on"
        print(f"{function} {verb} {moved.chain.function(function).active}")
        print_chain(moved.chain)


def failover(
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="[CHAIN] NODE",
            help="CHAIN is needed if there are several.",
            autocompletion=chain_or_node_names,
        ),
    ],
    as_json: Json = False,
) -> None:
    """Evict a node as if it had died, even while automatic failover is paused."""
    chain, node = _chain_and(names, "NODE")
    client = connect()
    status = client.failover(only_chain(client, chain), node)
    if as_json:
        print_json(status.model_dump())
    else:
        print(f"{node} was evicted")
        print_chain(status)
    if not status.forwarding:
        raise typer.Exit(1)


def drain(
    node: Annotated[str, typer.Argument(metavar="NODE", help="The node's name.", autocompletion=node_names)],
    undo: Annotated[bool, typer.Option("--undo", help="Let the node take roles again.")] = False,
    timeout: Annotated[
        int, typer.Option(metavar="SECONDS", min=0, max=86400, help="How long to wait for it to be empty.")
    ] = 120,
    as_json: Json = False,
) -> None:
    """Move every function and replica off a node, and give it no more."""
    client = connect()
    status = client.undrain(node) if undo else client.drain(node, timeout)
    if as_json:
        print_json(status.model_dump())
    else:
        print(f"{node} may take roles again" if undo else f"{node} is drained, and may be stopped")


def handler(
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="[CHAIN] FUNCTION.HANDLER",
            help="Or FUNCTION/ELEMENT.HANDLER.",
            autocompletion=chain_or_function_names,
        ),
    ],
    write: Annotated[str | None, typer.Option(metavar="VALUE", help="Write this, which may be ''.")] = None,
    all_nodes: Annotated[bool, typer.Option("--all-nodes", help="Write on the dormant copies too.")] = False,
    as_json: Json = False,
) -> None:
    """Read or write a function's handler, on the node that runs it."""
    chain, full_name = _chain_and(names, "FUNCTION.HANDLER")
    if not (match := re.fullmatch(r"(\w+)[./](.+)", full_name)):
        raise InputError(f"{full_name!r} is neither FUNCTION.HANDLER nor FUNCTION/ELEMENT.HANDLER")
    if all_nodes and write is None:
        raise InputError("--all-nodes goes with --write")
    client = connect()
    place = (only_chain(client, chain), match[1], match[2])
    document: dict[str, object]
    if write is None:
        value = client.read(*place)
        document, text = {"value": value}, value.removesuffix("\n")
    else:
        nodes = client.write(*place, write, all_nodes=all_nodes)
        document, text = {"nodes": nodes}, f"{full_name} was written on {', '.join(nodes)}"
    if as_json:
        print_json(document)
    else:
        print(text)


def _chain_and(names: list[str], what: str) -> tuple[str | None, str]:
    if len(names) > 2:
        raise InputError(f"expected [CHAIN] {what}, and got {len(names)} names")
    return names[0] if len(names) == 2 else None, names[-1]


def _print_verdict(verdict: "Verdict") -> None:
    state = f"safe: any {verdict.failures} server(s) may die now" if verdict.safe else "NOT SAFE"
    print(f"{verdict.name}: {state} (epoch {verdict.epoch})")
    rows = [
        (
            function.name,
            copy.node,
            copy.role,
            copy.hash or "-",
            "-" if copy.lag_ms is None else f"{copy.lag_ms:.0f} ms, {copy.lag_bytes} bytes",
        )
        for function in verdict.functions
        for copy in function.copies
    ]
    print_table(("FUNCTION", "NODE", "ROLE", "HASH", "LAG"), rows)
    print_findings(verdict.problems, verdict.warnings)
