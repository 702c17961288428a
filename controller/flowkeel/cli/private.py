"""`flowkeel private`."""

import sys
from collections.abc import Callable
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowkeel.cli.common import Json, print_json
from flowkeel.cli.rules import Absent, Hook, HookOption, Inside, Outside, Waive, failure_of, settings_of
from flowkeel.errors import InputError

if TYPE_CHECKING:
    from flowkeel.private.engine import Rules
    from flowkeel.rules.convert import Settings

app = typer.Typer(
    help="Outsource functions to a provider that cannot read the traffic.", no_args_is_help=True
)


class Format(StrEnum):
    flowkeel = "flowkeel"
    nftables = "nftables"


class Mode(StrEnum):
    flow = "flow"
    endpoint = "endpoint"


class Field(StrEnum):
    ttl = "ttl"
    dscp = "dscp"


class Rotation(StrEnum):
    add = "add"
    use = "use"
    retire = "retire"


Key = Annotated[Path, typer.Option("--key", metavar="KEY", help="A file from keygen.")]
_RULES = typer.Option("--rules", metavar="FILE", help="Any that `flowkeel rules` takes. May be repeated.")
Labels = Annotated[Path | None, typer.Option(metavar="FILE", help="The label file, for rules that change.")]
Pool = Annotated[list[str] | None, typer.Option(metavar="ADDRESS", help="An address of the provider's NAT.")]
Services = Annotated[
    list[str] | None,
    typer.Option(
        metavar="'tcp|udp ADDRESS:PORT BACKEND:PORT...'", help="A service that the provider balances."
    ),
]
Reveal = Annotated[list[Field] | None, typer.Option(help="A field that the provider may see.")]


@app.command()
def keygen(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="KEY", help="A file that does not exist.")
    ],
    as_json: Json = False,
) -> None:
    """Make a key file, which only its owner can read."""
    from flowkeel.private.keys import generate

    generate(output)
    if as_json:
        print_json({"file": str(output)})
    else:
        print(f"wrote {output}")


@app.command()
def rotate(step: Rotation, key: Key, as_json: Json = False) -> None:
    """Add a master key, seal with it, or retire the old ones. Reload every gateway after each step."""
    from flowkeel.private import keys

    changed = keys.rotate(key, step)
    if as_json:
        print_json({"opens": [*changed.masters], "seals": changed.sealing})
    else:
        print(f"{key} seals with key {changed.sealing}, and opens {', '.join(map(str, changed.masters))}")


@app.command(name="rules")
def encrypt_policy(
    key: Key,
    rules: Annotated[list[Path], _RULES],
    kind: Annotated[Format, typer.Option("--format", help="What the provider runs.")] = Format.flowkeel,
    interface: Annotated[
        str, typer.Option(metavar="NAME", help="For nftables: where outbound packets reach the provider.")
    ] = "inside",
    pool: Pool = None,
    service: Services = None,
    reveal: Reveal = None,
    labels: Labels = None,
    retire: Annotated[bool, typer.Option("--retire", help="End an update: drop the rules before.")] = False,
    forget: Annotated[
        bool, typer.Option("--forget", help="Also free old labels, which breaks flows that still have them.")
    ] = False,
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
    """Print the encrypted policy that the provider is to load."""
    from flowkeel.private.engine import Site
    from flowkeel.private.files import check_output
    from flowkeel.private.rules import Step, encrypt_rules

    if output:
        check_output(output, key, labels, *rules)
    clear = _read_rules(rules, settings_of(hook, inside, outside, absent, waive))
    step: Step = "forget" if forget else "retire" if retire else "update"
    site = Site(key, clear, labels, pool or (), service or (), reveal or ())
    encrypted = encrypt_rules(site, step, interface if kind is Format.nftables else None)
    if output:
        output.write_text(encrypted.policy, encoding="utf-8")
    if as_json:
        print_json(asdict(encrypted))
        return
    if not output:
        print(encrypted.policy, end="")
    if encrypted.staged:
        advice = "load it at the provider, reload every gateway, and then run this with --retire"
        print(f"version {encrypted.version} is staged: {advice}", file=sys.stderr)


def _capture_command(*, decrypt: bool) -> Callable[..., None]:
    def command(
        source: Annotated[Path, typer.Argument(metavar="IN.pcap")],
        target: Annotated[Path, typer.Argument(metavar="OUT.pcap")],
        key: Key,
        rules: Annotated[list[Path] | None, _RULES] = None,
        labels: Labels = None,
        mode: Annotated[
            Mode | None, typer.Option(help="Default: flow, or endpoint with --pool or --service.")
        ] = None,
        pool: Pool = None,
        service: Services = None,
        reveal: Reveal = None,
        hook: HookOption = Hook.forward,
        inside: Inside = None,
        outside: Outside = None,
        absent: Absent = None,
        waive: Waive = None,
        as_json: Json = False,
    ) -> None:
        from flowkeel.private.captures import transform
        from flowkeel.private.engine import Site
        from flowkeel.private.files import check_output

        if bool(rules) == bool(labels):
            raise InputError("give either --rules or --labels, whose file holds its own rules")
        check_output(target, source, key, labels, *rules or ())
        clear = _read_rules(rules, settings_of(hook, inside, outside, absent, waive)) if rules else None
        site = Site(key, clear, labels, pool or (), service or (), reveal or ())
        by_endpoint = mode is Mode.endpoint if mode else bool(pool or service)
        tally = transform(site, "endpoint" if by_endpoint else "flow", source, target, decrypt=decrypt)
        for warning in tally.warnings:
            print(warning, file=sys.stderr)
        if as_json:
            print_json(asdict(tally))
        else:
            print("\n".join(tally.lines()), file=sys.stdout if target.is_file() else sys.stderr)

    return command


app.command("encrypt", help="Write a capture as the provider would see it.")(_capture_command(decrypt=False))
app.command("decrypt", help="Restore the packets of a sealed capture.")(_capture_command(decrypt=True))


def _read_rules(files: list[Path], settings: "Settings") -> "Rules":
    from flowkeel.private.engine import Rules
    from flowkeel.rules.convert import convert
    from flowkeel.rules.sources import Source

    sources = [*map(Source.read, files)]
    if len(sources) == 1 and sources[0].format == "native":
        return Rules(sources[0].name, sources[0].text)
    conversion = convert(sources, settings)
    if failure := failure_of(conversion.report, need_bindings=True):
        raise failure
    return Rules(sources[0].name, conversion.text, conversion.locate)
