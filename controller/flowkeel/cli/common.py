"""Options and output that commands share."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowkeel.cli.editing import chain_names
from flowkeel.errors import InputError

if TYPE_CHECKING:
    from flowkeel.client import Client
    from flowkeel.schema import ChainStatus

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ChainPath = Annotated[Path, typer.Argument(metavar="CHAIN.yaml", help="A chain file.")]
ChainName = Annotated[
    str | None,
    typer.Argument(metavar="[CHAIN]", help="Needed if there are several.", autocompletion=chain_names),
]
OneChain = Annotated[
    str | None, typer.Argument(metavar="[CHAIN]", help="Only this chain.", autocompletion=chain_names)
]
ClickPrefixes = Annotated[
    list[Path] | None,
    typer.Option(
        "--click",
        metavar="PREFIX",
        help="An installed Click or FastClick, or one of each. The first runs chains that name no host.",
    ),
]


def connect() -> "Client":
    from flowkeel.client import Client

    return Client.from_environment()


def only_chain(client: "Client", name: str | None) -> str:
    if name is not None:
        return name
    names = [chain.name for chain in client.status().chains]
    if len(names) != 1:
        raise InputError(f"name one of the chains: {', '.join(names)}" if names else "there are no chains")
    return names[0]


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000  # A pipe's reader wants each row on one line.
    console.print(table)


def print_chain(chain: "ChainStatus") -> None:
    if not chain.forwarding:
        state = "NOT FORWARDING"
    elif chain.mode == "none":
        state = "forwarding, protection off"
    else:
        state = f"protected against {chain.failures} failure(s)" if chain.protected else "NOT PROTECTED"
    paused = ", failover paused" if chain.paused else ""
    print(f"{chain.name}: {state}{paused} (revision {chain.revision}, epoch {chain.epoch})")
    rows = [
        (
            function.name,
            function.active + (" (state lost)" if function.state_lost else ""),
            ", ".join([*function.replicas, *(f"{node} (copying)" for node in function.learners)]) or "-",
            "-" if function.lag_ms is None else f"{function.lag_ms:.0f} ms",
        )
        for function in chain.functions
    ]
    print_table(("FUNCTION", "ACTIVE", "REPLICAS", "LAG"), rows)
    if chain.master:
        print(f"master: {chain.master}, logger: {chain.logger}, backup: {chain.backup or 'none'}")
    print(f"spares: {', '.join(chain.spares) or 'none'}")
    if move := chain.move:
        print(f"moving: {move.function}, from {move.source} to {move.target}")
    print_findings(chain.problems, chain.warnings)


def print_findings(problems: Sequence[str], warnings: Sequence[str]) -> None:
    for problem in problems:
        print(f"problem: {problem}")
    for warning in warnings:
        print(f"warning: {warning}")
