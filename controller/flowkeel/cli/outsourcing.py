"""The commands of `flowkeel private` that deploy a private chain."""

import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowkeel.cli.common import (
    ChainPath,
    DiscardState,
    Json,
    connect,
    print_chain,
    print_findings,
    print_json,
    print_table,
)
from flowkeel.cli.daemons import Format, Level, LogFormat, LogLevel
from flowkeel.errors import FlowkeelError, InputError, NotFoundError

if TYPE_CHECKING:
    from flowkeel.chain.loader import ChainFile
    from flowkeel.chain.private import PrivateChain
    from flowkeel.lab.state import LabState
    from flowkeel.outsourcing.provider import Delivery
    from flowkeel.outsourcing.site import Site
    from flowkeel.outsourcing.update import Updater
    from flowkeel.schema import ApplyResult

StateDir = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="For keys and labels; else the lab's, or /var/lib/flowkeel-private/CHAIN."
    ),
]
RunDir = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Holds wireguard-go's sockets, in place of /run.")
]


def _settings(file: Path) -> "PrivateChain":
    from flowkeel.chain.loader import load_private_settings

    return load_private_settings(file)


def _read(file: Path) -> "ChainFile":
    from flowkeel.chain.loader import load_chain

    return load_chain(file, private=True)


def _find_site(chain: "PrivateChain", state_dir: Path | None) -> "tuple[Site, LabState | None]":
    """Like other commands, these are for the running lab unless they are told otherwise."""
    from flowkeel.lab.state import LabState, default_directory
    from flowkeel.outsourcing.site import Site

    lab = None if state_dir or os.environ.get("FLOWKEEL_API") else LabState.running(default_directory())
    if lab and not (lab.provider and lab.chain == chain.name):
        lab = None
    return Site(chain, lab.gateway_directory if lab else state_dir), lab


def _updater(source: "ChainFile", state_dir: Path | None) -> "tuple[Updater, LabState | None]":
    from flowkeel.chain.check import check_on_its_hosts
    from flowkeel.outsourcing.clear_rules import private_chain
    from flowkeel.outsourcing.update import Updater

    chain = private_chain(source)
    check_on_its_hosts(source)
    site, lab = _find_site(chain, state_dir)
    return Updater.of(source, chain, site), lab


def provider(
    file: ChainPath,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write the files.")],
    state_dir: StateDir = None,
    as_json: Json = False,
) -> None:
    """Write all that the provider of a private chain needs. The first time, this makes the keys."""
    updater, _ = _updater(_read(file), state_dir)
    site = updater.site
    if any(path.resolve().is_relative_to(output.resolve()) for path in (file, site.directory, site.key)):
        raise InputError(f"{output} holds the clear chain or its key: give the provider a folder of its own")
    names = updater.begin().write(output)
    if as_json:
        print_json({"directory": str(output), "files": names, "state_dir": str(site.directory)})
    else:
        print(
            f"wrote {', '.join(names)} in {output}\nthe keys and labels are in {site.directory}: back it up"
        )


def gateway(
    file: ChainPath,
    state_dir: StateDir = None,
    run_dir: RunDir = None,
    log_format: Format = LogFormat.text,
    log_level: Level = LogLevel.info,
) -> None:
    """Run the enterprise's gateway of a private chain, and its end of the tunnels."""
    from flowkeel.logs import log_to_stderr
    from flowkeel.outsourcing.gateway import run_gateway
    from flowkeel.outsourcing.site import Site

    chain = _settings(file)
    log_to_stderr(log_format, log_level)
    run_gateway(chain, Site(chain, state_dir), run_dir)


def tunnel(
    file: Annotated[Path, typer.Argument(metavar="TUNNEL.yaml", help="From `flowkeel private provider`.")],
    key: Annotated[Path, typer.Option(metavar="FILE", help="The provider's private key, from `wg genkey`.")],
    run_dir: RunDir = None,
    log_format: Format = LogFormat.text,
    log_level: Level = LogLevel.info,
) -> None:
    """Run the provider's end of a private chain's tunnels."""
    from flowkeel.chain.loader import interpret, read_document
    from flowkeel.logs import log_to_stderr
    from flowkeel.outsourcing.tunnel_end import TunnelEnd, run_tunnel_end

    end = interpret(read_document(file), TunnelEnd)
    log_to_stderr(log_format, log_level)
    run_tunnel_end(end, file.parent, key, run_dir)


def apply(
    file: ChainPath,
    state_dir: StateDir = None,
    load: Annotated[
        Path | None,
        typer.Option(
            metavar="PROGRAM", help="Run as PROGRAM DIR, to have the provider load the files in DIR."
        ),
    ] = None,
    forget: Annotated[
        bool, typer.Option("--forget", help="Free earlier labels and backends; their connections break.")
    ] = False,
    discard_state: DiscardState = False,
    as_json: Json = False,
) -> None:
    """Change a private chain live: load old and new rules, switch the gateway, and retire the old."""
    if load and not (load.is_file() and os.access(load, os.X_OK)):
        raise InputError(f"{load} is not an executable file")
    apply_source(_read(file), state_dir, load, forget=forget, discard_state=discard_state, as_json=as_json)


def apply_source(
    source: "ChainFile",
    state_dir: Path | None = None,
    load: Path | None = None,
    *,
    forget: bool = False,
    discard_state: bool,
    as_json: bool,
) -> None:
    from flowkeel.lab.private import load_nftables

    updater, lab = _updater(source, state_dir)
    chain = updater.chain
    results: list[ApplyResult] = []

    def through_api(delivery: "Delivery") -> None:
        # Once is enough: the second load of an update is always a live one.
        results.append(connect().apply(delivery.bundle, discard_state=discard_state and not results))

    loader = partial(_through_program, load) if load else through_api
    if not load and chain.private.provider.type == "nftables":
        if not lab:
            raise InputError("nftables has no API: give --load a program that has it load the rules")
        loader = partial(load_nftables, lab)
    elif not load and updater.site.policy() is None and (discard_state or not _is_deployed(chain.name)):
        updater.begin()
    changed = updater.update(loader, discard_state=discard_state, forget=forget)
    _report(chain.name, results, [*source.warnings, *updater.warnings()], changed=changed, as_json=as_json)


def _is_deployed(chain: str) -> bool:
    """If so, a new key would cut off the gateway that has the old one."""
    try:
        connect().chain(chain)
    except NotFoundError:
        return False
    return True


def _through_program(program: Path, delivery: "Delivery") -> None:
    with tempfile.TemporaryDirectory(prefix="flowkeel-") as folder:
        delivery.write(Path(folder))
        # Its output goes to standard error, to keep --json clean.
        status = subprocess.run([program.absolute(), folder], stdout=2, check=False).returncode
    if status:
        raise FlowkeelError(f"{program} ended with status {status}")


def _report(
    name: str, results: "Sequence[ApplyResult]", warnings: list[str], *, changed: bool, as_json: bool
) -> None:
    done = (each.result for each in results if each.result != "unchanged")
    result = next(done, "updated" if changed else "unchanged")
    chain = results[-1].chain if results else None
    if as_json:
        print_json({"result": result, "chain": chain and chain.model_dump(), "warnings": warnings})
    else:
        print(f"{name} {'is' if result == 'unchanged' else 'was'} {result}")
        if chain:
            print_chain(chain)
        print_findings([], warnings)
    if chain and result != "unchanged" and not chain.ready:
        raise typer.Exit(1)


def reload(file: ChainPath, state_dir: StateDir = None, as_json: Json = False) -> None:
    """Have the running gateway read its key, and the policy in its state directory, again."""
    from flowkeel.outsourcing.gateway import Gateway

    site, _ = _find_site(_settings(file), state_dir)
    site.require_policy()
    with site.switching():
        policy = site.require_policy()
        Gateway(site).load(policy)
    if as_json:
        print_json({"reloaded": policy.chain})
    else:
        print(f"the gateway of {policy.chain} was reloaded")


def status(file: ChainPath, state_dir: StateDir = None, as_json: Json = False) -> None:
    """Show a private chain's gateway: its tunnels, flows and drops."""
    from flowkeel.outsourcing.gateway import Gateway

    chain = _settings(file)
    site, lab = _find_site(chain, state_dir)
    name = chain.name
    found = Gateway(site).status(name, lab.command("gateway", []) if lab else ())
    if as_json:
        print_json(found)
        return
    print(f"{name}: labels version {found['version']}, key {found['key_id']}, {found['flows']} flows")
    print(f"packets: {found['encrypted']} encrypted, {found['decrypted']} decrypted")
    if dpi := found.get("dpi"):
        counts = "{flows} flows, {alerts} alerts, {blocked} blocked, {cache_hits} cache hits".format(**dpi)
        print(f"dpi: the channel is {dpi['channel']}; {counts}")
    for side, moment in found["handshakes"].items():
        print(
            f"{side} tunnel: "
            + (f"last handshake {time.time() - moment:.0f} s ago" if moment else "NO HANDSHAKE")
        )
    if rows := [(where, *drop) for where, drops in found["drops"].items() for drop in drops.items()]:
        print_table(("WHERE", "REASON", "DROPS"), rows)


COMMANDS = (provider, gateway, tunnel, apply, reload, status)
