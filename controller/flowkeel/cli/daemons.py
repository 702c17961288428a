"""Commands that run the two daemons."""

import os
from pathlib import Path
from typing import Annotated

import typer

from flowkeel.cli.common import ClickPrefixes
from flowkeel.errors import InputError
from flowkeel.names import MAX_SHARDS


def controller(
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The API: a loopback address, or unix:PATH.")
    ] = "127.0.0.1:7641",
    agent_listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where agents connect.")
    ] = "127.0.0.1:7642",
    data_dir: Annotated[
        Path, typer.Option(metavar="DIR", help="Holds the store, api.token and agent.token.")
    ] = Path("/var/lib/flowkeel"),
) -> None:
    """Run the controller."""
    from flowkeel.control.daemon import run_controller
    from flowkeel.endpoints import Endpoint

    _log_to_stderr()
    run_controller(data_dir, Endpoint.parse(listen), Endpoint.parse(agent_listen))


def agent(
    controller: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The controller's --agent-listen address.")
    ] = "127.0.0.1:7642",
    name: Annotated[str | None, typer.Option(help="This node's name; else its host name.")] = None,
    token_file: Annotated[
        Path, typer.Option(metavar="FILE", help="A copy of the controller's agent.token.")
    ] = Path("/var/lib/flowkeel/agent.token"),
    run_dir: Annotated[
        Path, typer.Option(metavar="DIR", help="Holds each router's graph, files, sockets and log.")
    ] = Path("/var/lib/flowkeel/agent"),
    steer_hook: Annotated[
        Path | None, typer.Option(metavar="PROGRAM", help="Run as PROGRAM CHAIN SIDE active|inactive.")
    ] = None,
    click: ClickPrefixes = None,
    threads: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=MAX_SHARDS, help="For each router; else one a shard, up to the cores."
        ),
    ] = None,
) -> None:
    """Run this server's routers for the controller."""
    from flowkeel.agent.daemon import Agent
    from flowkeel.endpoints import Endpoint, read_token
    from flowkeel.hosts import find_hosts
    from flowkeel.names import check_name

    node = check_name(name or os.uname().nodename.partition(".")[0], "node")
    if steer_hook and not (steer_hook.is_file() and os.access(steer_hook, os.X_OK)):
        raise InputError(f"the steering hook {steer_hook} is not an executable file")
    hook = steer_hook.absolute() if steer_hook else None
    _log_to_stderr()
    Agent(
        node,
        Endpoint.parse(controller),
        read_token(token_file),
        run_dir,
        find_hosts(click or []),
        hook,
        threads,
    ).run()


def _log_to_stderr() -> None:
    import logging

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
