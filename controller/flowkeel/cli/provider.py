"""Commands for providers and their tenants."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowkeel.cli.common import Json, print_findings, print_json, print_table
from flowkeel.cli.daemons import Format, Level, LogFormat, LogLevel
from flowkeel.cli.outsourcing import RunDir
from flowkeel.errors import InputError, NotFoundError

if TYPE_CHECKING:
    from flowkeel.provider.client import ProviderClient
    from flowkeel.provider.loader import Offering
    from flowkeel.provider.schema import NewToken, Outcome, TenantStatus

provider_app = typer.Typer(help="Points of presence. `flowkeel apply` sets them.", no_args_is_help=True)
tenant_app = typer.Typer(
    help="A provider's tenants. `flowkeel apply` adds and changes them.", no_args_is_help=True
)

TenantName = Annotated[str, typer.Argument(metavar="TENANT")]
Api = Annotated[str, typer.Option(metavar="URL,…", envvar="FLOWKEEL_API", help="Every controller's API.")]
TokenFile = Annotated[Path, typer.Option(metavar="FILE", help="Holds this host's own token.")]
CaFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Vouches for the controller; else ca.crt beside the token, or the system."
    ),
]
StateDir = Annotated[Path, typer.Option(metavar="DIR", help="Holds its WireGuard key and its last orders.")]


class Access(StrEnum):
    admin = "admin"
    read = "read"


def _connect() -> "ProviderClient":
    from flowkeel.provider.client import ProviderClient

    return ProviderClient.from_environment()


def apply_offering(offering: "Offering", *, discard_state: bool, dry_run: bool, as_json: bool) -> None:
    """Tenants that the file does not list stay as they are."""
    client, outcomes = _connect(), dict[str, "Outcome"]()
    options = {"discard_state": discard_state, "dry_run": dry_run}
    if offering.provider:
        outcomes["the provider"] = first = client.apply_provider(offering.provider, **options)
    for each in offering.tenants:
        unfounded = dry_run and offering.provider and first.result == "created"
        outcomes[each.tenant.name] = (
            first if unfounded else client.apply_tenant(each.tenant, each.files, **options)
        )
    warnings = [warning for outcome in outcomes.values() for warning in outcome.warnings]
    if as_json:
        provider = outcomes.pop("the provider").model_dump() if offering.provider else None
        print_json(
            {"provider": provider, "tenants": {name: each.model_dump() for name, each in outcomes.items()}}
        )
    else:
        for name, outcome in outcomes.items():
            verb = "is" if outcome.result == "unchanged" else "would be" if dry_run else "was"
            print(f"{name} {verb} {outcome.result}")
        print_findings([], [*offering.warnings, *dict.fromkeys(warnings)])
    if warnings:
        raise typer.Exit(1)


@provider_app.command("status")
def provider_status(as_json: Json = False) -> None:
    """Show the points of presence."""
    status = _connect().provider()
    if as_json:
        print_json(status.model_dump())
        return
    rows = (
        (p.name, "yes" if p.connected else "NO", p.free_addresses, len(p.round_trips_ms)) for p in status.pops
    )
    print_table(("POP", "CONNECTED", "FREE ADDRESSES", "PREFIXES MEASURED"), rows)
    print(f"tenants: {', '.join(status.tenants) or 'none'}")
    print_findings([f"{pop.name}: {problem}" for pop in status.pops for problem in pop.problems], [])


@provider_app.command("token")
def pop_token(pop: Annotated[str, typer.Argument(metavar="POP")], as_json: Json = False) -> None:
    """Print a new token for `flowkeel pop`. The last one stops working."""
    _print_token(_connect().pop_token(pop), as_json=as_json)


@tenant_app.command("status")
def tenant_status(
    name: Annotated[str | None, typer.Argument(metavar="[TENANT]")] = None, as_json: Json = False
) -> None:
    """Show tenants' public addresses, gateways and tunnels."""
    client = _connect()
    tenants = [client.tenant(name)] if name else client.tenants()
    if as_json:
        print_json({"tenants": [each.model_dump() for each in tenants]})
    for each in () if as_json else tenants:
        _print_tenant(each)


def _print_tenant(tenant: "TenantStatus") -> None:
    from flowkeel.names import printable

    pops = list(tenant.nat)
    print(f"{tenant.name}: revision {tenant.revision}; delegate its zones to {', '.join(tenant.nameservers)}")
    rows = [("protected hosts", *tenant.nat.values())]
    rows += [
        (" ".join([s.address, *s.names]), *(s.public.get(pop, "-") for pop in pops)) for s in tenant.services
    ]
    for gateway in tenant.gateways:
        times = (
            gateway.tunnels[pop].round_trip_ms if pop in gateway.tunnels and gateway.connected else None
            for pop in pops
        )
        rows.append((f"gateway {gateway.name}", *("DOWN" if ms is None else f"{ms:.1f} ms" for ms in times)))
    print_table(("", *(pop.upper() for pop in pops)), rows)
    problems = [
        *tenant.problems,
        *(f"{chain.name}: {each}" for chain in tenant.chains for each in chain.problems),
    ]
    print_findings([*map(printable, problems)], [])


@tenant_app.command("delete")
def delete_tenant(name: TenantName, as_json: Json = False) -> None:
    """Remove a tenant, with its chains, addresses and tokens."""
    _connect().delete_tenant(name)
    print_json({"deleted": name}) if as_json else print(f"{name} was deleted")


@tenant_app.command("token")
def new_token(
    name: TenantName,
    access: Annotated[Access | None, typer.Option(help="For a person or a program.")] = None,
    gateway: Annotated[str | None, typer.Option(metavar="NAME", help="For `flowkeel gateway`.")] = None,
    as_json: Json = False,
) -> None:
    """Print a new token. It is shown only this once."""
    if (access is None) == (gateway is None):
        raise InputError("give either --access or --gateway")
    _print_token(_connect().new_token(name, access or "gateway", gateway), as_json=as_json)


def _print_token(token: "NewToken", *, as_json: bool) -> None:
    print_json(token.model_dump()) if as_json else print(token.token)


@tenant_app.command("tokens")
def list_tokens(name: TenantName, as_json: Json = False) -> None:
    """List a tenant's tokens."""
    tokens = _connect().tokens(name)
    if as_json:
        print_json({"tokens": [each.model_dump() for each in tokens]})
    else:
        print_table(
            ("ID", "ACCESS", "GATEWAY", "CREATED"),
            ((t.id, t.access, t.gateway or "-", t.created) for t in tokens),
        )


@tenant_app.command()
def revoke(
    name: TenantName, key: Annotated[str, typer.Argument(metavar="ID")], as_json: Json = False
) -> None:
    """Revoke a token. A gateway that has no other loses its tunnels."""
    _connect().revoke(name, key)
    print_json({"revoked": key}) if as_json else print(f"{key} was revoked")


def gateway(
    inside: Annotated[
        list[str], typer.Option(metavar="INTERFACE", help="Leads to the site's hosts; may be repeated.")
    ],
    outside: Annotated[str, typer.Option(metavar="INTERFACE", help="Leads to the Internet.")],
    api: Api,
    token_file: TokenFile = Path("/var/lib/flowkeel-gateway/token"),
    ca_file: CaFile = None,
    state_dir: StateDir = Path("/var/lib/flowkeel-gateway"),
    run_dir: RunDir = None,
    log_format: Format = LogFormat.text,
    log_level: Level = LogLevel.info,
) -> None:
    """Send a site's traffic through its provider's points of presence."""
    import re
    import socket

    from flowkeel.logs import log_to_stderr
    from flowkeel.provider.client import ProviderClient
    from flowkeel.provider.host.gateway import GatewayDaemon

    known = [name for _, name in socket.if_nameindex() if re.fullmatch(r"[\w.-]+", name, re.ASCII)]
    for name in (*inside, outside):
        if name not in known:
            raise NotFoundError(f"there is no interface {name!r}; there is {', '.join(known)}")
    if outside in inside:
        raise InputError("--inside and --outside must be different interfaces")
    log_to_stderr(log_format, log_level)
    GatewayDaemon(ProviderClient.of(api, token_file, ca_file, 5), inside, outside, state_dir, run_dir).run()


def pop(
    api: Api,
    token_file: TokenFile = Path("/var/lib/flowkeel-pop/token"),
    ca_file: CaFile = None,
    state_dir: StateDir = Path("/var/lib/flowkeel-pop"),
    run_dir: RunDir = None,
    log_format: Format = LogFormat.text,
    log_level: Level = LogLevel.info,
) -> None:
    """Run the edge of a point of presence: tunnels, address translation and DNS."""
    from flowkeel.logs import log_to_stderr
    from flowkeel.provider.client import ProviderClient
    from flowkeel.provider.host.pop import PopDaemon

    log_to_stderr(log_format, log_level)
    PopDaemon(ProviderClient.of(api, token_file, ca_file, 5), state_dir, run_dir).run()
