"""Changes providers and tenants, and keeps each tenant's chain running at every point of presence."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress

from flowkeel.chain import live
from flowkeel.control.fleet import Fleet
from flowkeel.control.service import Service
from flowkeel.errors import ConflictError, FlowkeelError, ForbiddenError, Problem
from flowkeel.provider import schema
from flowkeel.provider.chains import chain_name
from flowkeel.provider.estate import Estate, Holding
from flowkeel.provider.model import Provider

log = logging.getLogger(__name__)


class Deployer:
    def __init__(self, fleet: Fleet, service: Service) -> None:
        self.problems: dict[str, str] = {}
        """Why a chain is not as its tenant wants."""
        self._fleet, self._service, self._registry = fleet, service, fleet.registry
        self._turn = asyncio.Lock()
        self._settled: Estate | None = None

    async def put_provider(self, provider: Provider, options: schema.ProviderRequest) -> schema.Outcome:
        async with self._turn:
            old = self._registry.estate
            new = await asyncio.to_thread(old.with_provider, provider)
            result: schema.Result = "unchanged" if new == old else "updated" if old.premises else "created"
            if not options.discard_state:
                _require_same_addresses(old, new)
            await self._check(new, new.tenants, discard_state=options.discard_state)
            if options.dry_run:
                return schema.Outcome(result=result, dry_run=True, warnings=[])
            self._registry.save(new)
            return schema.Outcome(result=result, dry_run=False, warnings=await self._deploy(new.tenants))

    async def put_tenant(
        self, wanted: Holding, options: schema.TenantRequest, *, by_itself: bool
    ) -> schema.Outcome:
        """One PoP tries it before it is stored. Any that is down gets it later."""
        name = wanted.spec.name
        async with self._turn:
            old = self._registry.estate
            if by_itself and set(wanted.spec.zones) != set(old.holding(name).spec.zones):
                raise ForbiddenError("only the provider may change a tenant's 'zones'")
            new = await asyncio.to_thread(old.with_tenant, wanted)
            result: schema.Result = (
                "unchanged" if new == old else "updated" if name in old.tenants else "created"
            )
            await self._check(new, [name], discard_state=options.discard_state)
            if result != "unchanged":
                await self._try(new, name, dry_run=options.dry_run)
            if options.dry_run:
                return schema.Outcome(result=result, dry_run=True, warnings=[])
            self._registry.save(new)
            return schema.Outcome(result=result, dry_run=False, warnings=await self._deploy([name]))

    async def delete_tenant(self, name: str) -> None:
        async with self._turn:
            self._registry.save(self._registry.estate.without(name))
            await self._deploy([])

    async def reconcile(self) -> None:
        """Also mends what a controller that died in the middle of a change has left."""
        async with self._turn:
            estate = self._registry.estate
            if estate.premises and estate is not self._settled:
                self._settled = None if await self._deploy(estate.tenants) else estate

    async def _check(self, estate: Estate, tenants: Iterable[str], *, discard_state: bool) -> None:
        for tenant, pop in ((tenant, pop) for tenant in tenants for pop in estate.provider.pops):
            runner = self._fleet.runners.get(chain_name(tenant, pop))
            if runner and runner.revision.chain.tenant != tenant:
                raise ConflictError(f"there is a chain called {runner.name} already")
            if (
                runner
                and not discard_state
                and (found := live.obstacles(runner.revision.bundle, estate.bundle(tenant, pop)))
            ):
                raise ConflictError(
                    f"{runner.name} differs in what cannot change live: {', '.join(found)}. "
                    "Replacing it breaks its connections; to do so anyway, apply with --discard-state"
                )
            await asyncio.sleep(0)

    async def _try(self, estate: Estate, tenant: str, *, dry_run: bool) -> None:
        faults = []
        for pop in sorted(estate.provider.pops, key=lambda pop: not self._is_reachable(estate, pop)):
            try:
                await self._apply(estate, tenant, pop, dry_run=dry_run)
            except FlowkeelError as error:
                faults += [Problem(f"{pop}: {line}") for line in str(error).splitlines()]
            else:
                self._settled = None
                return
        raise ConflictError(f"no PoP could run the chain of {tenant}, so nothing was changed", faults)

    def _is_reachable(self, estate: Estate, pop: str) -> bool:
        links = self._fleet.links
        return any(node in links and links[node].alive for node in estate.provider.pops[pop].nodes)

    async def _apply(self, estate: Estate, tenant: str, pop: str, *, dry_run: bool = False) -> None:
        bundle, runner = estate.bundle(tenant, pop), self._fleet.runners.get(chain_name(tenant, pop))
        if runner and runner.revision.bundle == bundle:
            return
        if not self._is_reachable(estate, pop):
            raise ConflictError("none of its nodes is connected")
        discard = bool(runner and live.obstacles(runner.revision.bundle, bundle))
        await (self._service.rehearse if dry_run else self._service.apply)(bundle, discard_state=discard)

    async def _deploy(self, tenants: Iterable[str]) -> list[str]:
        """Removes chains that nobody wants, and brings these tenants' up to date. Says what failed."""
        estate, faults = self._registry.estate, []
        wanted = {chain_name(tenant, pop) for tenant in estate.tenants for pop in estate.provider.pops}
        for name, runner in list(self._fleet.runners.items()):
            if runner.revision.chain.tenant and name not in wanted:
                with suppress(FlowkeelError):
                    await self._service.delete(name)
        self.problems = {name: problem for name, problem in self.problems.items() if name in wanted}
        for tenant, pop in [(tenant, pop) for tenant in tenants for pop in estate.provider.pops]:
            name = chain_name(tenant, pop)
            try:
                await self._apply(estate, tenant, pop)
                self.problems.pop(name, None)
            except FlowkeelError as error:
                faults.append(f"{name} is not up to date: {'; '.join(str(error).splitlines())}")
                if self.problems.get(name) != faults[-1]:
                    log.warning("%s", faults[-1])
                self.problems[name], self._settled = faults[-1], None
            await asyncio.sleep(0)
        return faults


def _require_same_addresses(old: Estate, new: Estate) -> None:
    for name, holding in old.tenants.items():
        for pop, addresses in holding.addresses.items():
            kept = new.tenants[name].addresses.get(pop, {}).values()
            if lost := [address for address in addresses.values() if address not in kept]:
                raise ConflictError(
                    f"{name} would lose {lost[0]} at {pop}; to do so anyway, apply with --discard-state"
                )
