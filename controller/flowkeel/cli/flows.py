"""`flowkeel flows`: list, delete and watch flows, and count drops."""

import itertools
import json
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from flowkeel.cli.common import ChainName, Json, connect, only_chain, print_findings, print_json, print_table
from flowkeel.errors import InputError, UnavailableError

if TYPE_CHECKING:
    from flowkeel.flow_schema import Flow, FlowEvents, FlowFilter

_POLL = 0.1
_COLUMNS = "{:<8}  {:<6}  {:<21}  {:<21}  {:<21}  {:<11}  {:>7}  {}"
_HEADINGS = ("FUNCTION", "PROTO", "INSIDE", "TRANSLATED", "OUTSIDE", "STATE", "EXPIRES", "TRAFFIC")


class _ListByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        named = args and args[0] in (*self.commands, "-h", "--help")
        return super().parse_args(ctx, args if named else ["list", *args])


app = typer.Typer(
    cls=_ListByDefault, help="List, delete and watch flows, and count drops. Without a command, lists."
)

Function = Annotated[
    str | None, typer.Option("--function", "-f", metavar="NAME", help="Only this function, or NAME/ELEMENT.")
]
Protocol = Annotated[
    str | None, typer.Option("--protocol", "-p", metavar="NAME", help="tcp, udp, icmp, icmpv6 or a number.")
]
Address = Annotated[
    str | None, typer.Option("--address", "-a", metavar="PREFIX", help="An address or prefix, at any end.")
]
Port = Annotated[str | None, typer.Option("--port", metavar="PORT", help="A port or LOW-HIGH, at any end.")]


@app.command("list")
def list_flows(
    chain: ChainName = None,
    function: Function = None,
    protocol: Protocol = None,
    address: Address = None,
    port: Port = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
    as_json: Json = False,
) -> None:
    """List the flows that the functions keep."""
    wanted = _filter(function=function, protocol=protocol, address=address, port=port)
    client = connect()
    flows = itertools.islice(client.flows(only_chain(client, chain), wanted), limit)
    first = list(itertools.islice(flows, 1))  # So that a refusal comes before any output.
    with _until_unwanted():
        print('{"flows": [' if as_json else _COLUMNS.format(*_HEADINGS), end="")
        for number, flow in enumerate(itertools.chain(first, flows)):
            text = f"  {flow.model_dump_json()}" if as_json else _line(flow)
            print(",\n" if as_json and number else "\n", text, sep="", end="")
        print("\n]}" if as_json else "")


@app.command()
def delete(
    chain: ChainName = None,
    function: Function = None,
    protocol: Protocol = None,
    address: Address = None,
    port: Port = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Needed without a protocol, address or port.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Delete flows, which breaks their connections."""
    wanted = _filter(function=function, protocol=protocol, address=address, port=port)
    if not wanted.arguments() and not everything:
        raise InputError("that would delete every flow: give --protocol, --address or --port, or else --all")
    client = connect()
    deleted = client.delete_flows(only_chain(client, chain), wanted, everything=everything)
    if as_json:
        print_json({"deleted": sum(deleted.values()), "functions": deleted})
    else:
        each = ", ".join(f"{count} of {name}" for name, count in deleted.items())
        print(f"deleted {sum(deleted.values())} flow(s){each and ': '}{each}")


@app.command()
def watch(
    chain: ChainName = None,
    function: Function = None,
    protocol: Protocol = None,
    address: Address = None,
    port: Port = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each event.")] = False,
) -> None:
    """Print flows as they begin and end, until interrupted."""
    wanted = _filter(function=function, protocol=protocol, address=address, port=port)
    client = connect()
    name = only_chain(client, chain)
    news = client.flow_events(name, wanted)
    print(f"watching {name}", file=sys.stderr)
    away: set[str] = set()
    with _until_unwanted():
        while True:
            _print_events(news, as_json)
            for absent in sorted(set(news.unreachable) - away):
                print(f"waiting for {absent}, which is out of reach", file=sys.stderr)
            away = set(news.unreachable)
            time.sleep(0 if news.more else _POLL)
            try:
                news = client.flow_events(name, wanted, news.next)
            except UnavailableError:
                quiet = {"events": [], "gaps": [], "more": False, "unreachable": ["the controller"]}
                news = news.model_copy(update=quiet)


@app.command()
def drops(
    chain: ChainName = None,
    nodes: Annotated[bool, typer.Option("--nodes", help="A line for each node.")] = False,
    as_json: Json = False,
) -> None:
    """Count dropped packets by reason, in every function, gateway and node."""
    client = connect()
    result = client.drops(only_chain(client, chain))
    if as_json:
        print_json(result.model_dump())
    else:
        totals: Counter[tuple[str, ...]] = Counter()
        for drop in result.drops:
            totals[*([drop.node] if nodes else []), drop.element, drop.reason] += drop.packets
        headings = (*(["NODE"] if nodes else []), "WHERE", "REASON", "PACKETS")
        print_table(headings, ((*key, count) for key, count in totals.most_common()))
        print_findings(result.problems, [])
    if result.problems:
        raise typer.Exit(1)


def _filter(**given: str | None) -> "FlowFilter":
    from pydantic import ValidationError

    from flowkeel.flow_schema import FlowFilter

    try:
        return FlowFilter.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"--{fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}") from None


def _line(flow: "Flow") -> str:
    ends = (str(end or "-") for end in (flow.inside, flow.translated, flow.outside))
    expires = "-" if flow.expires_ms is None else f"{flow.expires_ms // 1000} s"
    ways = (("out", flow.outbound), ("in", flow.inbound))
    traffic = ", ".join(f"{way} {it.packets} packets {it.bytes} bytes" for way, it in ways if it)
    return _COLUMNS.format(flow.function, flow.protocol, *ends, flow.state or "-", expires, traffic or "-")


def _print_events(news: "FlowEvents", as_json: bool) -> None:
    for gap in news.gaps:
        text = "events may have been lost" if gap.lost is None else f"{gap.lost} event(s) were lost"
        print(json.dumps({"event": "gap", **gap.model_dump()}) if as_json else f"{gap.function}: {text}")
    for event in news.events:
        moment = datetime.fromtimestamp(event.time_ms / 1000, UTC).isoformat(timespec="milliseconds")
        print(event.model_dump_json() if as_json else f"{moment[:-6]}Z  {event.event:<6}  {_line(event)}")
    sys.stdout.flush()


@contextmanager
def _until_unwanted() -> Iterator[None]:
    """Ctrl-C, or a pipe whose reader has had enough, is no error."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        pass
