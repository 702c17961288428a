"""`flowkeel ids`: compiling rules, and exchanging them."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowkeel.cli.common import Json, print_json, print_table
from flowkeel.errors import InputError
from flowkeel.names import printable

if TYPE_CHECKING:
    from flowkeel.ids.compiler import Compilation, Ruling

app = typer.Typer(help="Inspect traffic that the inspector cannot read.", no_args_is_help=True)


class Tokens(StrEnum):
    window = "window"
    delimiter = "delimiter"


Files = Annotated[list[Path] | None, typer.Argument(metavar="FILE...", help="Snort or Suricata rules.")]
Block = Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Sites and URLs to block.")]
Watermarks = Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Texts that may not leave.")]
Lengths = Annotated[str, typer.Option(metavar="N,...", help="The lengths of tokens, from 1 to 16 bytes.")]
TokenKind = Annotated[Tokens, typer.Option(help="At every offset, or only around delimiters.")]
TokenBits = Annotated[int, typer.Option(metavar="N", help="The size of an encrypted token.")]
Window = Annotated[int, typer.Option(metavar="BYTES", help="How far apart a rule's matches may be.")]
Var = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Such as HOME_NET=10.0.0.0/8.")]
ProbableCause = Annotated[
    bool, typer.Option("--probable-cause", help="Let the provider open a flow that has a rule's trigger.")
]
Cache = Annotated[bool, typer.Option("--cache", help="Have the gateway use the detector's web cache.")]
SiteKey = Annotated[Path, typer.Option("--key", metavar="KEY", help="From `flowkeel private keygen`.")]
Signer = Annotated[Path, typer.Option(metavar="KEY.pub", help="The rule generator's public key.")]
Folder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write the files.")]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="FILE")]

_LENGTHS, _TOKEN_BITS, _WINDOW = "4,8,16", 64, 32768


def _compile(
    files: Sequence[Sequence[Path] | None],
    lengths: str,
    tokens: Tokens,
    token_bits: int = _TOKEN_BITS,
    window: int = _WINDOW,
    var: Sequence[str] | None = None,
) -> "Compilation":
    """`files` are the rules, the block lists and the watermarks."""
    from flowkeel.ids.compiler import Sources, compile_rules
    from flowkeel.ids.headers import parse_assignments
    from flowkeel.ids.tokens import Format
    from flowkeel.rules.sources import Source

    if not any(files):
        raise InputError("give at least one file of rules")
    try:
        numbers = tuple(sorted({*map(int, lengths.split(","))}))
    except ValueError:
        raise InputError(f"--lengths needs numbers between commas, not {lengths!r}") from None
    form = Format(numbers, "window" if tokens is Tokens.window else "delimiter", token_bits, window)
    sources = Sources(*([*map(Source.read, paths or ())] for paths in files))
    return compile_rules(sources, form, parse_assignments(var or ()))


def _enforced(compilation: "Compilation", probable_cause: bool) -> "list[Ruling]":
    for warning in compilation.warnings(probable_cause=probable_cause):
        print(f"warning: {warning}", file=sys.stderr)
    return compilation.enforced(probable_cause=probable_cause)


def _write(folder: Path, files: Mapping[str, bytes], more: Sequence[str] = (), *, as_json: bool) -> None:
    from flowkeel.private.files import write_secret

    _make_folder(folder)
    for name, content in files.items():
        write_secret(folder / name, content)
    names = [*files, *more]
    if as_json:
        print_json({"directory": str(folder), "files": names})
    else:
        print(f"wrote {', '.join(names)} in {folder}")


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None


@app.command(name="compile")
def compile_files(
    files: Files = None,
    block: Block = None,
    watermarks: Watermarks = None,
    lengths: Lengths = _LENGTHS,
    tokens: TokenKind = Tokens.window,
    as_json: Json = False,
) -> None:
    """Report for each rule whether it is enforced by exact match, needs probable cause, or is unsupported."""
    from flowkeel.ids.compiler import tally

    compilation = _compile((files, block, watermarks), lengths, tokens)
    if as_json:
        print_json(compilation.document())
        return
    for each in compilation.rulings:
        status = each.status.replace("_", " ") + (f": {each.reason}" if each.reason else "")
        print(printable(f"{each.rule.file}:{each.rule.line}: sid {each.rule.sid}: {status}"))
    http = [each for each in compilation.rulings if each.rule.http]
    rows = [("all", *tally(compilation.rulings).values()), ("HTTP", *tally(http).values())]
    print_table(("RULES", "TOTAL", "EXACT", "PROBABLE CAUSE", "UNSUPPORTED"), rows)


@app.command()
def scan(
    capture: Annotated[Path, typer.Argument(metavar="CAPTURE")],
    files: Files = None,
    block: Block = None,
    watermarks: Watermarks = None,
    lengths: Lengths = _LENGTHS,
    tokens: TokenKind = Tokens.window,
    window: Window = _WINDOW,
    var: Var = None,
    probable_cause: ProbableCause = False,
    _: Annotated[bool, typer.Option("--json", help="It prints JSON in any case.")] = False,
) -> None:
    """Print the alerts, in EVE, that a gateway and a detector would raise on a capture."""
    from flowkeel.ids.scan import scanned

    compilation = _compile((files, block, watermarks), lengths, tokens, window=window, var=var)
    with scanned(capture, _enforced(compilation, probable_cause), compilation) as (alerts, warnings):
        with alerts.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
        if warnings:
            print(warnings, file=sys.stderr)


@app.command()
def encrypt(
    key: SiteKey,
    output: Folder,
    files: Files = None,
    block: Block = None,
    watermarks: Watermarks = None,
    reveal: Annotated[
        bool, typer.Option("--reveal", help="Tell the provider each rule's sid and message.")
    ] = False,
    lengths: Lengths = _LENGTHS,
    tokens: TokenKind = Tokens.window,
    token_bits: TokenBits = _TOKEN_BITS,
    window: Window = _WINDOW,
    var: Var = None,
    probable_cause: ProbableCause = False,
    cache: Cache = False,
    as_json: Json = False,
) -> None:
    """At a site that knows the rules: write gateway.ids, and detector.ids for the provider."""
    from flowkeel.ids import exchange

    token_key = exchange.token_key_of(key)
    compilation = _compile((files, block, watermarks), lengths, tokens, token_bits, window, var)
    rulings = _enforced(compilation, probable_cause)
    _write(
        output,
        exchange.own_files(rulings, compilation, token_key, reveal=reveal, cached=cache),
        as_json=as_json,
    )


@app.command()
def keygen(output: Output, as_json: Json = False) -> None:
    """For a rule generator: make a signing key, and its public key in FILE.pub."""
    from flowkeel.ids.documents import generate_signing_key

    public = generate_signing_key(output)
    if as_json:
        print_json({"file": str(output), "public": str(public)})
    else:
        print(f"wrote {output} and {public}")


@app.command()
def token_key(key: SiteKey, output: Output, as_json: Json = False) -> None:
    """At a site: write its token key for a rule generator, which with the provider could then read tokens."""
    from flowkeel.ids.documents import Document
    from flowkeel.ids.exchange import token_key_of
    from flowkeel.private.files import check_output

    check_output(output, key)
    _write(
        output.parent, {output.name: Document("token-key", {}, token_key_of(key)).encode()}, as_json=as_json
    )


@app.command()
def sign(
    key: Annotated[Path, typer.Option("--key", metavar="KEY", help="From `flowkeel ids keygen`.")],
    output: Folder,
    files: Files = None,
    block: Block = None,
    watermarks: Watermarks = None,
    token_key: Annotated[Path | None, typer.Option(metavar="FILE", help="A site's; else circuits.")] = None,
    lengths: Lengths = _LENGTHS,
    tokens: TokenKind = Tokens.window,
    token_bits: TokenBits = _TOKEN_BITS,
    window: Window = _WINDOW,
    probable_cause: ProbableCause = False,
    as_json: Json = False,
) -> None:
    """As a rule generator: write offer.ids for sites, and secret.ids or detector.ids for the provider."""
    from flowkeel.ids import documents, exchange

    signing = documents.read_signing_key(key)
    compilation = _compile((files, block, watermarks), lengths, tokens, token_bits, window)
    rulings, form = _enforced(compilation, probable_cause), compilation.form
    if token_key:
        site = documents.Document.read(token_key, "token-key").payload
        made = exchange.encrypt(rulings, form, site, by_gateway=False, reveal=True)
    else:
        made = exchange.obfuscate(rulings, form)
    _write(
        output,
        {f"{each.kind}.ids": each.encode(signing) for each in (made.offer, made.theirs)},
        as_json=as_json,
    )


@app.command()
def accept(
    offer: Annotated[Path, typer.Argument(metavar="offer.ids")],
    key: SiteKey,
    signer: Signer,
    output: Folder,
    var: Var = None,
    probable_cause: ProbableCause = False,
    cache: Cache = False,
    as_json: Json = False,
) -> None:
    """At a site: check a generator's signature, and write gateway.ids and any circuits for the provider."""
    from flowkeel.ids import documents, exchange, native
    from flowkeel.ids.headers import parse_assignments

    offered = documents.Document.read(offer, "offer", documents.read_signer(signer))
    if exchange.needs_probable_cause(offered) and not probable_cause:
        raise InputError(f"{offer} lets the provider open flows, so it needs --probable-cause")
    own = exchange.accept(offered, exchange.token_key_of(key), parse_assignments(var or ()), cached=cache)
    circuits = [] if "check" in offered.body else [documents.CIRCUITS_FILE]
    for name in circuits:
        _make_folder(output)
        native.run("garble", offer=str(offer), signer=str(signer), key=str(key), output=str(output / name))
    _write(output, {documents.GATEWAY_FILE: own.encode()}, circuits, as_json=as_json)


@app.command()
def evaluate(
    secret: Annotated[Path, typer.Argument(metavar="secret.ids")],
    circuits: Annotated[Path, typer.Argument(metavar="circuits.ids")],
    output: Folder,
    as_json: Json = False,
) -> None:
    """At a provider: evaluate a site's garbled circuits, and write detector.ids."""
    from flowkeel.ids import documents, exchange

    _write(output, {documents.DETECTOR_FILE: exchange.evaluate(secret, circuits).encode()}, as_json=as_json)
