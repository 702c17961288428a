"""`flowkeel rules`."""

import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowkeel.cli.common import ChainName, Json, connect, only_chain, print_json
from flowkeel.errors import FlowkeelError, InputError, Problem

if TYPE_CHECKING:
    from flowkeel.rules.convert import Conversion, Settings
    from flowkeel.rules.report import Report
    from flowkeel.rules.sources import Source

app = typer.Typer(
    help="Check and convert firewall rule files, and show what each rule has matched.", no_args_is_help=True
)


class Hook(StrEnum):
    forward = "forward"
    input = "input"


Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="A rule file; or an IPv4 dump, an IPv6 dump and their ipsets."),
]
HookOption = Annotated[
    Hook, typer.Option(help="Take the chains for forwarded traffic, or a host's input chains for inbound.")
]
_BINDING = "NAME[=PREFIX,...]"
Inside = Annotated[list[str] | None, typer.Option(metavar=_BINDING, help="An interface that is inside.")]
Outside = Annotated[list[str] | None, typer.Option(metavar=_BINDING, help="An interface that is outside.")]
Absent = Annotated[list[str] | None, typer.Option(metavar="NAME", help="An interface that no packet uses.")]
Waive = Annotated[
    list[str] | None,
    typer.Option(metavar="FEATURE|[FILE:]LINE", help="Do without something that cannot be honoured."),
]


@app.command()
def check(
    files: Files,
    hook: HookOption = Hook.forward,
    inside: Inside = None,
    outside: Outside = None,
    absent: Absent = None,
    waive: Waive = None,
    sets: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=FILE", help="Addresses that the rules name as @NAME."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Say what a rule file is, and what is taken from it. Exits with 1 if some of it cannot be honoured."""
    from flowkeel.rules.convert import convert
    from flowkeel.rules.sources import Source

    sources, settings = [*map(Source.read, files)], settings_of(hook, inside, outside, absent, waive)
    if len(sources) == 1 and sources[0].format == "native":
        report = _check_native(sources[0], settings, dict(map(_read_set, sets or ())))
    elif sets:
        raise InputError("--set is for rules in Flowkeel's format; give a dump's ipsets as another FILE")
    else:
        conversion = convert(sources, settings)
        report = conversion.report
        if not report.unbound:
            _load(conversion)
    failure = failure_of(report, need_bindings=bool(settings.bindings))
    if as_json:
        print_json({"ok": failure is None} | report.document() | (failure.document() if failure else {}))
    else:
        print("\n".join(report.lines()), flush=True)
    if failure:
        print(*failure.problems, f"flowkeel: {failure.message}", sep="\n", file=sys.stderr)
        raise typer.Exit(failure.exit_status)


@app.command(name="convert")
def convert_files(
    files: Files,
    hook: HookOption = Hook.forward,
    inside: Inside = None,
    outside: Outside = None,
    absent: Absent = None,
    waive: Waive = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here, and not to the screen.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print iptables or nftables rules in Flowkeel's own format."""
    from flowkeel.rules.convert import convert
    from flowkeel.rules.sources import Source

    sources = [*map(Source.read, files)]
    if len(sources) == 1 and sources[0].format == "native":
        raise InputError(
            f"{files[0]} is not for iptables or nftables; Firewall reads other formats as they are"
        )
    if output and output.exists() and any(map(output.samefile, files)):
        raise InputError(f"--output would overwrite {output}, which is being converted")
    conversion = convert(sources, settings_of(hook, inside, outside, absent, waive))
    if failure := failure_of(conversion.report, need_bindings=True):
        raise failure
    _load(conversion)
    if output:
        output.write_text(conversion.text, encoding="utf-8")
    if as_json:
        print_json(conversion.report.document() | {"policy": conversion.text})
        return
    print("\n".join(conversion.report.lines()), file=sys.stderr)
    if not output:
        print(conversion.text, end="")


@app.command()
def counters(
    chain: ChainName = None,
    function: Annotated[
        str | None,
        typer.Option("--function", "-f", metavar="NAME", help="Only this firewall, or NAME/ELEMENT."),
    ] = None,
    used: Annotated[bool, typer.Option("--used", help="Leave out rules that have matched nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Show the packets and bytes that each rule of a running chain has matched."""
    from flowkeel.rules.counters import read_counters, table

    client = connect()
    firewalls = read_counters(client, only_chain(client, chain), function)
    for firewall in firewalls if used else ():
        firewall["rules"] = [rule for rule in firewall["rules"] if rule["packets"]]
    if as_json:
        print_json({"firewalls": firewalls})
    else:
        print("\n".join(table(firewalls)))


def _read_set(option: str) -> tuple[str, "Source"]:
    from flowkeel.rules.sources import Source

    if not (match := re.fullmatch(r"([A-Za-z0-9_.-]+)=(.+)", option)):
        raise InputError(
            f"--set: expected NAME=FILE, with letters, digits, '_', '.' or '-' in NAME: {option}"
        )
    return match[1], Source.read(Path(match[2]))


def settings_of(hook: Hook, inside: Inside, outside: Outside, absent: Absent, waive: Waive) -> "Settings":
    from flowkeel.rules.convert import Settings
    from flowkeel.rules.interfaces import Binding

    bindings = []
    for side, texts in (("inside", inside), ("outside", outside), ("absent", absent)):
        try:
            bindings += [Binding.parse(side, text) for text in texts or ()]
        except ValueError as error:
            raise InputError(f"--{side}: {error}") from None
    waivers = [waiver.strip() for text in waive or () for waiver in text.split(",")]
    return Settings("input" if hook is Hook.input else "forward", bindings, waivers)


def _check_native(source: "Source", settings: "Settings", sets: dict[str, "Source"]) -> "Report":
    from flowkeel.rules.native import load_policy
    from flowkeel.rules.report import Report

    policy = load_policy(
        source.name, source.text, lambda line, cause: Problem(cause, source.name, line), sets
    )
    report = Report(
        [source.name], policy["format"], policy["prefixes" if policy["format"] == "cidr" else "rules"]
    )
    if settings.hook != "forward" or settings.bindings or settings.waivers:
        report.notes.append("hooks, interfaces and waivers apply only to iptables and nftables")
    if not report.rules:
        report.notes.append("with no rules, only a stage's default can accept a packet")
    return report


def _load(conversion: "Conversion") -> None:
    from flowkeel.rules.native import load_policy

    load_policy(conversion.report.files[0], conversion.text, conversion.locate)


def failure_of(report: "Report", *, need_bindings: bool) -> FlowkeelError | None:
    if not (problems := report.problems(need_bindings=need_bindings)):
        return None
    message = "the policy would not be the same"
    if report.unbound and need_bindings:
        message += f". Give --inside, --outside or --absent for: {', '.join(report.unbound)}"
    if report.unwaived:
        message += f". To accept the differences above, add: {report.waiver_flags}"
    return FlowkeelError(message, problems)
