"""What commands do with a chain file that has `sites`. The controller runs a chain for each."""

from contextlib import suppress
from typing import TYPE_CHECKING

import typer

from flowkeel.cli.common import connect, print_applied, print_json, print_plan, show_progress

if TYPE_CHECKING:
    from flowkeel.chain.loader import ChainFile


def apply_sites(source: "ChainFile", *, discard_state: bool, dry_run: bool, as_json: bool) -> None:
    """No site changes unless a dry run passes at all of them."""
    from flowkeel.chain.check import check_on_its_hosts
    from flowkeel.hosts import NoDriverError

    client, bundles = connect(), source.bundle.site_bundles
    with suppress(NoDriverError):
        check_on_its_hosts(source)
    plans = [client.dry_run(bundle, discard_state=discard_state) for bundle in bundles]
    results = (
        []
        if dry_run
        else [client.apply(b, discard_state=discard_state, progress=show_progress()) for b in bundles]
    )
    if as_json:
        print_json({"sites": [each.model_dump() for each in results or plans]})
    for plan in plans if dry_run and not as_json else ():
        print_plan(plan, as_json=False)
    for result in results if not as_json else ():
        with suppress(typer.Exit):
            print_applied(result, source.warnings, as_json=False)
    if any(
        each.chain.undeclared or (each.result != "unchanged" and not each.chain.ready) for each in results
    ):
        raise typer.Exit(1)
