"""Options and output that commands share."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowkeel.cli.editing import chain_names
from flowkeel.errors import InputError
from flowkeel.names import printable

if TYPE_CHECKING:
    from flowkeel.client import Client
    from flowkeel.schema import ApplyResult, ChainStatus, Plan

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ChainPath = Annotated[Path, typer.Argument(metavar="CHAIN.yaml", help="A chain file.")]
ChainName = Annotated[
    str | None,
    typer.Argument(metavar="[CHAIN]", help="Needed if there are several.", autocompletion=chain_names),
]
OneChain = Annotated[
    str | None, typer.Argument(metavar="[CHAIN]", help="Only this chain.", autocompletion=chain_names)
]
DiscardState = Annotated[
    bool, typer.Option("--discard-state", help="Replace a changed chain, which breaks its connections.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Check it, show the difference, and change nothing.")]
IfRevision = Annotated[
    int | None,
    typer.Option(metavar="N", min=0, help="Only if the chain is at this revision; 0 for no chain."),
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
        table.add_row(*(printable(str(cell)) for cell in row))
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
            function.name
            + (f" ({own.phase})" if (own := function.instance) and own.phase != "serving" else ""),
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


def print_applied(applied: "ApplyResult", warnings: Sequence[str], *, as_json: bool) -> None:
    """Exits with 1 if the change has left the chain short of what it asks for."""
    if as_json:
        print_json(applied.model_dump())
    else:
        print(f"{applied.chain.name} {'is' if applied.result == 'unchanged' else 'was'} {applied.result}")
        print_chain(applied.chain)
        print_findings([], warnings)
    if applied.chain.undeclared or (applied.result != "unchanged" and not applied.chain.ready):
        raise typer.Exit(1)


def print_plan(plan: "Plan", *, as_json: bool) -> None:
    if as_json:
        print_json(plan.model_dump())
        return
    for line in plan.diff.splitlines():
        colour = {"+": "green", "-": "red", "@": "cyan"}.get(line[:1])
        typer.secho("\t".join(map(printable, line.split("\t"))), fg=colour)
    outcome = {
        "none": "is unchanged",
        "create": "would be created",
        "update": "would be updated, and keep its state",
        "replace": "would be replaced, which breaks its connections and needs --discard-state",
    }[plan.action]
    print(f"{plan.chain} {outcome}")
    if plan.obstacles:
        print(f"cannot change live: {printable(', '.join(plan.obstacles))}")


def show_progress() -> Callable[[str], None] | None:
    """Only a person wants it."""
    return (lambda step: print(f"  {printable(step)}", file=sys.stderr)) if sys.stderr.isatty() else None
