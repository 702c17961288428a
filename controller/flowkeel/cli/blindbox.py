"""The commands of `flowkeel ids` that run BlindBox's endpoints and middlebox."""

import re
from pathlib import Path
from typing import Annotated

import typer

from flowkeel.cli.ids import ProbableCause, Signer
from flowkeel.errors import InputError

Listen = Annotated[str, typer.Option(metavar="HOST:PORT", help="Where to take connections.")]
To = Annotated[str, typer.Option(metavar="HOST:PORT", help="Where to pass them on.")]


def _ends(listen: str, to: str) -> dict[str, object]:
    options: dict[str, object] = {}
    for name, text in (("listen", listen), ("to", to)):
        match = re.fullmatch(r"(?:\[([^\s\]]+)\]|([^\s:]+)):([0-9]{1,5})", text)
        if not match or int(match[3]) > 65535:
            raise InputError(f"--{name} needs HOST:PORT or [ADDRESS]:PORT, not {text!r}")
        options |= {f"{name}_host": match[1] or match[2], f"{name}_port": match[3]}
    return options


def client(
    listen: Listen,
    to: To,
    name: Annotated[str, typer.Option(metavar="HOST", help="What the server's certificate must name.")],
    signer: Signer,
    ca: Annotated[
        Path | None, typer.Option(metavar="FILE", help="In place of the system's authorities.")
    ] = None,
    probable_cause: ProbableCause = False,
) -> None:
    """Run BlindBox's client proxy: plain TCP in, and TLS with tokens out to a middlebox."""
    from flowkeel.ids.native import become

    trust = {"name": name, "ca": str(ca or ""), "signer": str(signer), "probable_cause": probable_cause}
    become("client", **_ends(listen, to), **trust)


def server(
    listen: Listen,
    to: To,
    cert: Annotated[Path, typer.Option(metavar="FILE", help="Its certificate chain, in PEM.")],
    key: Annotated[Path, typer.Option(metavar="FILE", help="That certificate's key.")],
    signer: Signer,
    probable_cause: ProbableCause = False,
) -> None:
    """Run BlindBox's server proxy, which checks the tokens of all that it passes on."""
    from flowkeel.ids.native import become

    trust = {"cert": str(cert), "key": str(key), "signer": str(signer), "probable_cause": probable_cause}
    become("server", **_ends(listen, to), **trust)


def middlebox(
    rules: Annotated[Path, typer.Argument(metavar="DIR", help="Has offer.ids and secret.ids.")],
    listen: Listen,
    to: To,
    eve: Annotated[Path, typer.Option(metavar="FILE", help="Alerts are added to it.")] = Path("/dev/stdout"),
) -> None:
    """Run BlindBox's middlebox between client proxies and a server proxy."""
    from flowkeel.ids.documents import OFFER_FILE, SECRET_FILE
    from flowkeel.ids.native import become

    files = {"offer": str(rules / OFFER_FILE), "secret": str(rules / SECRET_FILE), "eve": str(eve)}
    become("middlebox", **_ends(listen, to), **files)


COMMANDS = (client, server, middlebox)
