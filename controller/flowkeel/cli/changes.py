"""Commands that compare a chain's revisions, and go back to one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowkeel.cli.common import (
    ChainName,
    DiscardState,
    DryRun,
    IfRevision,
    Json,
    connect,
    only_chain,
    print_applied,
    print_json,
    print_plan,
    print_table,
    show_progress,
)

if TYPE_CHECKING:
    from flowkeel.schema import Plan


def diff(
    subject: Annotated[
        str | None,
        typer.Argument(metavar="CHAIN.yaml|CHAIN", help="A chain file; with --revision, a chain's name."),
    ] = None,
    revision: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Show what a rollback to this revision would change."),
    ] = None,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit with 1 if there is a difference.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show how a chain file and the files that it names differ from what runs."""
    plan = _compare(subject, revision)
    print_plan(plan, as_json=as_json)
    if exit_code and plan.action != "none":
        raise typer.Exit(1)


def revisions(chain: ChainName = None, as_json: Json = False) -> None:
    """List the revisions of a chain that are kept."""
    client = connect()
    kept = client.revisions(only_chain(client, chain))
    if as_json:
        print_json({"revisions": [each.model_dump() for each in kept]})
    else:
        print_table(
            ("REVISION", "TIME", ""), [(r.number, r.time or "-", "running" * r.current) for r in kept]
        )


def rollback(
    chain: ChainName = None,
    to: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="A revision; else the one before the current.")
    ] = None,
    discard_state: DiscardState = False,
    dry_run: DryRun = False,
    if_revision: IfRevision = None,
    as_json: Json = False,
) -> None:
    """Apply an earlier revision of a chain again, live if that is possible."""
    client = connect()
    name = only_chain(client, chain)
    if dry_run:
        plan = client.dry_run_rollback(name, to, discard_state=discard_state, if_match=if_revision)
        print_plan(plan, as_json=as_json)
    else:
        applied = client.rollback(
            name, to, discard_state=discard_state, if_match=if_revision, progress=show_progress()
        )
        print_applied(applied, [], as_json=as_json)


def _compare(subject: str | None, revision: int | None) -> "Plan":
    from flowkeel.chain.loader import load_chain
    from flowkeel.errors import InputError

    if revision:
        client = connect()
        return client.diff_revision(only_chain(client, subject), revision)
    if subject is None:
        raise InputError("name a chain file, or give --revision")
    bundle = load_chain(Path(subject)).bundle
    if bundle.chain.sites:
        raise InputError("each site is a chain of its own; `flowkeel apply --dry-run` compares them all")
    return connect().diff(bundle)
