"""Commands that run the two daemons."""

import os
import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from flowkeel.cli.common import ClickPrefixes
from flowkeel.errors import InputError
from flowkeel.names import MAX_SHARDS


class LogFormat(StrEnum):
    text = "text"
    json = "json"


class LogLevel(StrEnum):
    debug = "debug"
    info = "info"
    warning = "warning"


Format = Annotated[LogFormat, typer.Option(help="Of the log, which goes to standard error.")]
Level = Annotated[LogLevel, typer.Option(help="The least that is logged.")]
TlsKey = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The key of --tls-cert, if it is not in there.")
]
Capacity = Annotated[
    list[str] | None,
    typer.Option(
        metavar="RESOURCE=N",
        help="What plans may use of a node, as cpu=8 or bandwidth=10000; may be repeated.",
    ),
]


def parse_capacity(items: list[str]) -> dict[str, float]:
    found = {}
    for item in (part.strip() for each in items for part in each.split(",")):
        match = re.fullmatch(r"([a-z][a-z0-9_]{0,31})=([0-9]{1,9}(?:\.[0-9]{1,9})?)", item)
        if not match or match[1] == "domain":
            raise InputError(f"--capacity: expected something like cpu=8, not {item!r}")
        found[match[1]] = float(match[2])
    return found


def controller(
    listen: Annotated[
        str,
        typer.Option(
            metavar="HOST:PORT", help="The API; or unix:PATH. Off loopback, or after https://, it uses TLS."
        ),
    ] = "127.0.0.1:7641",
    agent_listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where agents connect.")
    ] = "127.0.0.1:7642",
    data_dir: Annotated[
        Path, typer.Option(metavar="DIR", help="Holds the store, the tokens and the authority.")
    ] = Path("/var/lib/flowkeel"),
    store: Annotated[
        str | None, typer.Option(metavar="URL", help="etcd://HOST:PORT,… or etcds://…; else SQLite.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="Among those that share --store; else its host name.")
    ] = None,
    tls_name: Annotated[
        list[str] | None, typer.Option(metavar="HOST", help="Another name or address for its certificate.")
    ] = None,
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A certificate to use in place of its own.")
    ] = None,
    tls_key: TlsKey = None,
    agent_ca: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Admit only agents with a certificate from this authority."),
    ] = None,
    allow_plain_agents: Annotated[
        bool, typer.Option("--allow-plain-agents", help="Admit agents that are too old for TLS.")
    ] = False,
    log_format: Format = LogFormat.text,
    log_level: Level = LogLevel.info,
) -> None:
    """Run the controller."""
    from flowkeel.control.daemon import run_controller
    from flowkeel.control.identity import TlsOptions
    from flowkeel.endpoints import Endpoint
    from flowkeel.logs import log_to_stderr

    log_to_stderr(log_format, log_level)
    tls = TlsOptions(tuple(tls_name or ()), tls_cert, tls_key, agent_ca, allow_plain_agents)
    run_controller(data_dir, Endpoint.of_url(listen), Endpoint.parse(agent_listen), tls, store, name)


def agent(
    controller: Annotated[
        str, typer.Option(metavar="HOST:PORT,…", help="Every controller's --agent-listen address.")
    ] = "127.0.0.1:7642",
    name: Annotated[str | None, typer.Option(help="This node's name; else its host name.")] = None,
    domain: Annotated[
        str | None, typer.Option(metavar="NAME", help="What it may fail with, such as a rack; else nothing.")
    ] = None,
    capacity: Capacity = None,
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
    ca_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also check the controller's certificate against this."),
    ] = None,
    tls_cert: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="This node's certificate, for the controller's --agent-ca."),
    ] = None,
    tls_key: TlsKey = None,
    allow_plain: Annotated[
        bool, typer.Option("--allow-plain", help="Obey a controller that is too old for TLS.")
    ] = False,
    log_format: Format = LogFormat.text,
    log_level: Level = LogLevel.info,
) -> None:
    """Run this server's routers for the controller."""
    from flowkeel.agent.daemon import Agent
    from flowkeel.endpoints import Endpoint, read_token
    from flowkeel.hosts import find_hosts
    from flowkeel.logs import log_to_stderr
    from flowkeel.names import check_name
    from flowkeel.tls import agent_context
    from flowkeel.wire import Encryption

    node = check_name(name or os.uname().nodename.partition(".")[0], "node")
    if steer_hook and not (steer_hook.is_file() and os.access(steer_hook, os.X_OK)):
        raise InputError(f"the steering hook {steer_hook} is not an executable file")
    hook = steer_hook.absolute() if steer_hook else None
    if allow_plain and ca_file:
        raise InputError("--allow-plain would obey controllers that --ca-file refuses")
    log_to_stderr(log_format, log_level)
    Agent(
        node,
        list(dict.fromkeys(Endpoint.parse(address.strip()) for address in controller.split(","))),
        read_token(token_file),
        run_dir,
        find_hosts(click or []),
        hook,
        threads,
        Encryption(agent_context(ca_file, tls_cert, tls_key), allow_plain),
        None if domain is None else check_name(domain, "domain"),
        parse_capacity(capacity or []),
    ).run()
