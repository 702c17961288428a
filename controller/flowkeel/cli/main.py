"""Assembles the commands, and turns errors into a message and an exit status."""

import os
import sys
from typing import Annotated, NoReturn

import typer

from flowkeel.bench.command import bench
from flowkeel.cli import (
    blindbox,
    chains,
    changes,
    daemons,
    dashboard,
    editing,
    flows,
    graph,
    ids,
    lab,
    operations,
    outsourcing,
    place,
    private,
    provider,
    rules,
    store,
)
from flowkeel.cli.common import print_json
from flowkeel.errors import FlowkeelError

app = typer.Typer(
    help="Runs chains of stateful network functions that survive a server's death.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(chains.validate)
app.command()(chains.render)
app.command()(changes.diff)
app.command()(chains.apply)
app.command()(changes.revisions)
app.command()(changes.rollback)
app.command()(chains.delete)
app.command()(chains.status)
app.command()(chains.history)
app.command()(graph.graph)
app.command()(dashboard.dashboard)
app.command()(chains.pause)
app.command()(chains.resume)
app.command()(operations.verify)
app.command()(operations.switchover)
app.command()(operations.drain)
app.command()(operations.failover)
app.command()(operations.handler)
app.command()(daemons.controller)
app.command()(daemons.agent)
app.command()(place.place)
app.command()(provider.gateway)
app.command()(provider.pop)
app.command()(lab.demo)
app.command()(bench)
app.command()(editing.completion)
app.command()(editing.schema)
app.add_typer(flows.app, name="flows")
for _proxy in blindbox.COMMANDS:
    ids.app.command()(_proxy)
app.add_typer(ids.app, name="ids")
app.add_typer(lab.app, name="lab")
for _command in outsourcing.COMMANDS:
    private.app.command()(_command)
app.add_typer(private.app, name="private")
app.add_typer(provider.provider_app, name="provider")
app.add_typer(provider.tenant_app, name="tenant")
app.add_typer(rules.app, name="rules")
app.add_typer(store.app, name="store")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"flowkeel {version('flowkeel')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if "_FLOWKEEL_COMPLETE" in os.environ:
        from typer.completion import completion_init  # type: ignore[attr-defined]

        completion_init()
    try:
        app(prog_name="flowkeel")
    except FlowkeelError as error:
        _fail(error)
    except Exception as error:
        if os.environ.get("FLOWKEEL_DEBUG"):
            raise
        if isinstance(error, OSError) and error.strerror:
            _fail(FlowkeelError(f"{error.filename}: {error.strerror}" if error.filename else error.strerror))
        _fail(FlowkeelError(f"internal error: {error!r}. Set FLOWKEEL_DEBUG=1 to see where."))


def _fail(error: FlowkeelError) -> NoReturn:
    for problem in error.problems:
        print(problem, file=sys.stderr)
    print(f"flowkeel: {error.message}", file=sys.stderr)
    if "--json" in sys.argv and "--" not in sys.argv:
        print_json(error.document())
    sys.exit(error.exit_status)
