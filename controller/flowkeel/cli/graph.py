"""`flowkeel graph`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from flowkeel.cli.common import Json, connect, only_chain, print_json
from flowkeel.cli.editing import chain_names
from flowkeel.errors import InputError


class Format(StrEnum):
    dot = "dot"
    svg = "svg"


def graph(
    subject: Annotated[
        str | None,
        typer.Argument(
            metavar="[CHAIN|CHAIN.yaml]", help="A running chain, or a chain file.", autocompletion=chain_names
        ),
    ] = None,
    form: Annotated[
        Format | None, typer.Option("--format", help="Else svg if the output ends in .svg, or dot.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here, and not to the screen.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Draw a chain: a running one with the nodes of its functions and their replicas."""
    from flowkeel.chain.loader import load_chain
    from flowkeel.picture import Picture

    if subject and ("/" in subject or subject.lower().endswith((".yaml", ".yml", ".json"))):
        if output and output.exists() and Path(subject).exists() and output.samefile(subject):
            raise InputError(f"--output would overwrite the chain file {output}")
        picture = Picture.of(load_chain(Path(subject), private=True).bundle.chain.document(), None)
    else:
        client = connect()
        status = client.chain(only_chain(client, subject))
        picture = Picture.of(client.revision(status.name, status.revision).spec, status)
    suffix = output.suffix.lower() if output else ""
    if form is None and suffix not in ("", ".dot", ".gv", ".svg"):
        raise InputError(
            f"a graph is DOT or SVG, and not {suffix}; Graphviz's dot makes other formats of DOT"
        )
    form = form or (Format.svg if suffix == ".svg" else Format.dot)
    text = picture.svg() if form is Format.svg else picture.dot()
    if output:
        output.write_text(text, encoding="utf-8")
    if as_json:
        print_json({"format": form, "graph": text})
    else:
        print(f"wrote {output}\n" if output else text, end="")
