"""The status of a provider and of its tenants. It runs on the event loop."""

import asyncio
from collections.abc import Mapping
from typing import TypeVar, cast

from flowkeel.control.fleet import Fleet
from flowkeel.control.provider.deployer import Deployer
from flowkeel.provider import messages, schema
from flowkeel.provider.chains import chain_name
from flowkeel.provider.estate import NAT, Holding

_SILENCE = 5.0

R = TypeVar("R", bound=messages.Report)


class Reporting:
    def __init__(self, fleet: Fleet, deployer: Deployer) -> None:
        self._fleet, self._deployer, self._registry = fleet, deployer, fleet.registry

    async def provider(self) -> schema.ProviderStatus:
        estate = self._registry.estate
        pops = [
            schema.PopStatus(
                name=name,
                connected=self._is_connected(name),
                free_addresses=estate.free_addresses(name),
                round_trips_ms=(report := self._report(name, messages.PopReport)).round_trips,
                current=report.generation == self._registry.picture.generation,
                problems=report.problems,
            )
            for name in estate.provider.pops
        ]
        return schema.ProviderStatus(
            spec=estate.provider.document(), pops=pops, tenants=sorted(estate.tenants)
        )

    async def tenants(self, only: str | None) -> list[schema.TenantStatus]:
        found = []
        for name in [only] if only else sorted(self._registry.estate.tenants):
            found += [await self.tenant(name)] if name in self._registry.estate.tenants else []
            await asyncio.sleep(0)
        return found

    async def tenant(self, name: str) -> schema.TenantStatus:
        holding, pops = self._registry.estate.holding(name), self._registry.estate.provider.pops
        chains, runners = [chain_name(name, pop) for pop in pops], self._fleet.runners
        gateways = [self._gateway(name, gateway) for gateway in holding.spec.gateways]
        problems = [self._deployer.problems[chain] for chain in chains if chain in self._deployer.problems]
        for gateway in gateways:
            down = [
                pop for pop in pops if gateway.tunnels.get(pop, messages.TunnelReport()).round_trip_ms is None
            ]
            problems += [f"gateway {gateway.name}: {each}" for each in gateway.problems]
            if not gateway.connected:
                problems.append(f"gateway {gateway.name} does not report")
            elif down:
                problems.append(f"gateway {gateway.name} has no tunnel to {', '.join(down)}")
        return schema.TenantStatus(
            name=name,
            revision=holding.revision,
            spec=holding.spec.document(),
            nameservers=[pop.nameserver for pop in pops.values()],
            nat=_public(holding, NAT),
            services=[
                schema.ServiceStatus(
                    type=e.type, address=str(e.host), names=list(e.name), public=_public(holding, str(e.host))
                )
                for e in holding.spec.services
            ],
            gateways=gateways,
            chains=[runners[chain].status() for chain in chains if chain in runners],
            drops={pop: self._report(pop, messages.PopReport).drops.get(name, {}) for pop in pops},
            problems=problems,
        )

    def _gateway(self, tenant: str, name: str) -> schema.GatewayStatus:
        holder, preferences = f"{tenant}/{name}", self._registry.picture.preferences((tenant, name))
        report = self._report(holder, messages.GatewayReport)
        return schema.GatewayStatus(
            name=name,
            connected=self._is_connected(holder),
            nearest=preferences.nearest,
            clients={str(prefix): order[0] for prefix, order in preferences.clients.items()},
            **{key: getattr(report, key) for key in ("tunnels", "flows", "bypassed", "drops", "problems")},
        )

    def _report(self, holder: str, kind: type[R]) -> R:
        """An empty one if there has been none."""
        _, report = self._registry.reports.get(holder, (0, None))
        return cast(R, report or kind.model_construct(public_key=""))

    def _is_connected(self, holder: str) -> bool:
        return (silence := self._registry.silence_of(holder)) is not None and silence < _SILENCE


def _public(holding: Holding, key: str) -> dict[str, str]:
    addresses: Mapping[str, Mapping[str, object]] = holding.addresses
    return {pop: str(held[key]) for pop, held in addresses.items() if key in held}
