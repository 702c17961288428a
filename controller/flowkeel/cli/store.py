"""`flowkeel store`."""

from pathlib import Path
from typing import Annotated

import typer

from flowkeel.cli.common import Json, print_json

app = typer.Typer(help="Look after the controller's store.", no_args_is_help=True)


@app.command()
def move(
    url: Annotated[str, typer.Argument(help="As the controller's --store takes it.")],
    data_dir: Annotated[Path, typer.Option(metavar="DIR", help="The stopped controller's.")] = Path(
        "/var/lib/flowkeel"
    ),
    as_json: Json = False,
) -> None:
    """Move a store from SQLite into etcd. Chains keep forwarding."""
    from flowkeel.control.etcd import transfer
    from flowkeel.control.etcd.address import EtcdAddress

    address = EtcdAddress.parse(url)
    chains = transfer.move(data_dir / "store.db", address)
    if as_json:
        print_json({"store": str(address), "chains": chains})
    else:
        print(f"moved {len(chains)} chain(s) to {address}; start the controllers with --store")
