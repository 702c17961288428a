"""Reads the files of providers and tenants."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from flowkeel.chain.check import check_on_its_hosts
from flowkeel.chain.document import Document
from flowkeel.chain.loader import ChainFile, chain_of, interpret, read_document
from flowkeel.errors import InputError
from flowkeel.hosts import NoDriverError
from flowkeel.provider.chains import policy_of
from flowkeel.provider.estate import Estate, Holding
from flowkeel.provider.model import ProviderFile, Tenant


@dataclass(frozen=True)
class TenantFile:
    tenant: Tenant
    policy: ChainFile

    @property
    def files(self) -> Mapping[str, bytes]:
        return self.policy.bundle.files


@dataclass(frozen=True)
class Offering:
    """What one file holds: a provider with its tenants, or one tenant."""

    provider: ProviderFile | None
    tenants: list[TenantFile]
    estate: Estate | None = None
    """As a controller that had nothing would have it."""

    @property
    def warnings(self) -> list[str]:
        return [warning for each in self.tenants for warning in each.policy.warnings]


def load_offering(path: Path) -> Offering | None:
    """None if it is the file of a chain."""
    document = read_document(path)
    keys = set(document.data) if isinstance(document.data, dict) else set()
    if keys & {"manifest", "gateways"}:
        return Offering(None, [_tenant(path, document)])
    if not keys & {"pops", "tenants"}:
        return None
    provider = interpret(document, ProviderFile)
    tenants = [_tenant(path.parent / name, read_document(path.parent / name)) for name in provider.tenants]
    estate = Estate().with_provider(provider)
    for index, each in enumerate(tenants):
        if each.tenant.name in estate.tenants:
            raise InputError(
                f"{path} is not valid",
                [document.problem(("tenants", index), f"{each.tenant.name} appears twice")],
            )
        estate = estate.with_tenant(Holding.of(each.tenant, each.files), each.policy.document.problem)
    return Offering(provider, tenants, estate)


def _tenant(path: Path, document: Document) -> TenantFile:
    tenant = interpret(document, Tenant)
    policy = chain_of(path, replace(document, data=policy_of(tenant)))
    with suppress(NoDriverError):
        check_on_its_hosts(policy)
    return TenantFile(tenant, policy)
