"""Commands that compose, deploy and inspect chains."""

from contextlib import suppress
from itertools import chain as join
from pathlib import Path
from typing import Annotated

import typer

from flowkeel.cli import outsourcing
from flowkeel.cli.common import (
    ChainName,
    ChainPath,
    ClickPrefixes,
    DiscardState,
    DryRun,
    IfRevision,
    Json,
    OneChain,
    connect,
    only_chain,
    print_applied,
    print_chain,
    print_findings,
    print_json,
    print_plan,
    print_table,
    show_progress,
)
from flowkeel.cli.editing import chain_names
from flowkeel.cli.provider import apply_offering
from flowkeel.cli.sites import apply_sites
from flowkeel.errors import FlowkeelError, InputError
from flowkeel.names import printable


def validate(
    file: Annotated[Path, typer.Argument(help="A chain file, or a graph whose name ends in .click.")],
    click: ClickPrefixes = None,
    as_json: Json = False,
) -> None:
    """Check a chain file or a .click file, without opening a device."""
    from flowkeel.chain.check import check_graph_file, check_on_its_hosts
    from flowkeel.chain.loader import load_chain
    from flowkeel.hosts import find_host
    from flowkeel.outsourcing.check import rehearse
    from flowkeel.outsourcing.inspection import Inspection
    from flowkeel.provider.loader import load_offering

    warnings = []
    if file.suffix.lower() == ".click":
        if click:
            raise InputError("Click and FastClick cannot check a graph without opening its devices")
        check_graph_file(file, find_host())
    elif offering := load_offering(file):
        warnings = offering.warnings
    else:
        source = load_chain(file, private=True)
        warnings = [*source.warnings, *check_on_its_hosts(source, click or [])]
        if source.is_private:
            rehearse(source)
            warnings += inspection.warnings if (inspection := Inspection.of(source)) else []
    if as_json:
        print_json({"file": str(file), "valid": True} | ({"warnings": warnings} if warnings else {}))
    else:
        print(f"{file} is valid")
        print_findings([], warnings)


def render(
    file: ChainPath,
    node: Annotated[str | None, typer.Option(help="The node's name; else the chain's first, or n1.")] = None,
    host: Annotated[
        str | None, typer.Option(help="bundled, click or fastclick; else as the chain says.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the graph there, with the files that it reads.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the Click graph that a node would run, with example addresses for the node's own."""
    from flowkeel.chain.composer import compose, example_node
    from flowkeel.chain.loader import load_chain
    from flowkeel.hosts import GRAPH_FILE, host_kind, stage
    from flowkeel.names import check_name
    from flowkeel.outsourcing.check import rehearse

    source = load_chain(file, private=True)
    if (bundle := rehearse(source) if source.is_private else source.bundle) is None:
        raise InputError("nftables runs no graph: `flowkeel private provider` writes its rules")
    bundle = next((each for each in bundle.site_bundles if node in each.chain.nodes), bundle.site_bundles[0])
    name = check_name(node or next(iter(bundle.chain.nodes), "n1"), "node")
    if bundle.chain.nodes and name not in bundle.chain.nodes:
        raise InputError(f"{name} is not among the chain's nodes: {', '.join(bundle.chain.nodes)}")
    kind = host_kind(host or bundle.chain.host_of(name) or "bundled")
    graph = compose(bundle, example_node(bundle.chain, name, kind)).text
    if output:
        output.mkdir(parents=True, exist_ok=True)
        stage(output, graph, bundle.shipped_files(kind), key=None)
    if as_json:
        files = {path: bundle.shipped_path(path) for path in bundle.files}
        print_json({"chain": bundle.chain.name, "node": name, "graph": graph, "files": files})
    else:
        print(f"wrote {output / GRAPH_FILE}\n" if output else graph, end="")


def apply(
    file: ChainPath,
    discard_state: DiscardState = False,
    dry_run: DryRun = False,
    if_revision: IfRevision = None,
    as_json: Json = False,
) -> None:
    """Deploy a chain, or change its rules and settings live. Applying it again changes nothing."""
    from flowkeel.chain.check import check_on_its_hosts
    from flowkeel.chain.loader import load_chain
    from flowkeel.hosts import NoDriverError
    from flowkeel.provider.loader import load_offering

    if offering := load_offering(file):
        if if_revision is not None:
            raise InputError("a provider or a tenant takes no --if-revision")
        apply_offering(offering, discard_state=discard_state, dry_run=dry_run, as_json=as_json)
        return
    source = load_chain(file, private=True)
    if source.is_private:
        if dry_run or if_revision is not None:
            raise InputError("a private chain takes neither --dry-run nor --if-revision")
        outsourcing.apply_source(source, discard_state=discard_state, as_json=as_json)
        return
    if source.bundle.chain.sites:
        if if_revision is not None:
            raise InputError("each site has revisions of its own, so this chain takes no --if-revision")
        apply_sites(source, discard_state=discard_state, dry_run=dry_run, as_json=as_json)
        return
    client = connect()
    checkable = source.bundle.chain.io.type != "netmap"
    try:
        if dry_run:
            plan = client.dry_run(source.bundle, discard_state=discard_state, if_match=if_revision)
        else:
            applied = client.apply(
                source.bundle, discard_state=discard_state, if_match=if_revision, progress=show_progress()
            )
    except FlowkeelError as error:
        # The nodes refused the graph. A driver here can say which of the user's lines is at fault.
        if error.code == "failed" and error.problems and checkable:
            with suppress(NoDriverError):
                check_on_its_hosts(source)
        raise
    if not dry_run:
        print_applied(applied, source.warnings, as_json=as_json)
        return
    if checkable and plan.action in ("create", "replace"):  # No node has seen this graph.
        with suppress(NoDriverError):
            check_on_its_hosts(source)
    print_plan(plan, as_json=as_json)


def delete(
    chain: Annotated[str, typer.Argument(help="The chain's name.", autocompletion=chain_names)],
    if_revision: IfRevision = None,
    as_json: Json = False,
) -> None:
    """Stop a chain and discard its state."""
    connect().delete(chain, if_match=if_revision)
    if as_json:
        print_json({"deleted": chain})
    else:
        print(f"{chain} was deleted")


def status(
    chain: OneChain = None,
    as_json: Json = False,
) -> None:
    """Show where each function runs, and whether it is protected."""
    client = connect()
    whole = client.status()
    if chain is not None:
        whole.chains = [client.chain(chain)]
    if as_json:
        print_json(whole.model_dump())
        return
    for each in whole.chains:
        print_chain(each)
        print()
    if not whole.chains:
        print("no chains\n")
    rows = [
        (
            n.name + (f" in {n.domain}" if n.domain else "") + (" (drained)" if n.drained else ""),
            "connected" if n.connected else "away",
            ", ".join(n.chains) or "-",
            "; ".join(n.problems),
        )
        for n in whole.nodes
    ]
    print_table(("NODE", "AGENT", "CHAINS", "PROBLEMS"), rows)


def history(
    chain: OneChain = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="How many of the latest entries.")] = 100,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on with new entries. With --json, one on each line.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List what changed, and why."""
    client = connect()
    entries = client.history(chain, limit)
    if follow:
        with suppress(KeyboardInterrupt):
            for e in join(entries, client.events(chain, after=entries[-1].id if entries else 0)):
                text = f"{e.time}  {e.chain}  {e.epoch:>3}  {e.kind:<11}  {printable(e.message)}"
                print(e.model_dump_json() if as_json else text, flush=True)
    elif as_json:
        print_json({"history": [entry.model_dump() for entry in entries]})
    else:
        rows = [(entry.time, entry.chain, entry.epoch, entry.kind, entry.message) for entry in entries]
        print_table(("TIME", "CHAIN", "EPOCH", "EVENT", "REASON"), rows)


def pause(chain: ChainName = None, as_json: Json = False) -> None:
    """Suspend automatic failover. Traffic and replication carry on."""
    client = connect()
    result = client.pause(only_chain(client, chain))
    if as_json:
        print_json(result.model_dump())
    else:
        print(f"{result.name}: automatic failover is paused")


def resume(chain: ChainName = None, as_json: Json = False) -> None:
    """Resume automatic failover."""
    client = connect()
    result = client.resume(only_chain(client, chain))
    if as_json:
        print_json(result.model_dump())
    else:
        print(f"{result.name}: automatic failover is on")
