"""Chooses points of presence by round trips, and words the choice as orders. Nothing here does I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from flowkeel.provider import messages
from flowkeel.provider.chains import gateway_address
from flowkeel.provider.estate import NAT, Estate, Holding

_LEAST_CHANGE_MS, _LEAST_CHANGE = 2.0, 0.1

RoundTrips = Mapping[str, float]
Site = tuple[str, str]
"""A tenant and its gateway."""


def steadied(old: RoundTrips, new: RoundTrips) -> dict[str, float]:
    """Keeps each old figure unless the new one is well off it, so that jitter moves no flows."""
    return {
        key: old[key]
        if key in old and abs(value - old[key]) <= max(_LEAST_CHANGE_MS, _LEAST_CHANGE * old[key])
        else value
        for key, value in new.items()
    }


@dataclass(frozen=True)
class Picture:
    """All that orders depend on."""

    estate: Estate = field(default_factory=Estate)
    keys: Mapping[str, str] = field(default_factory=dict)
    """WireGuard's public ones, by PoP or by TENANT/GATEWAY."""
    sites: Mapping[Site, RoundTrips] = field(default_factory=dict)
    """To each PoP whose tunnel is up."""
    clients: Mapping[str, RoundTrips] = field(default_factory=dict)
    """From each PoP, by prefix."""
    generation: str = ""

    def ranked(self, *legs: RoundTrips) -> list[str]:
        """By the sum of the legs. A PoP that lacks one comes after those that have it."""

        def cost(pop: str) -> tuple[list[bool], float, str]:
            return [pop not in leg for leg in legs], sum(leg.get(pop, 0) for leg in legs), pop

        return sorted(self.estate.provider.pops, key=cost)

    def between(self, *sites: Site) -> list[str]:
        """The same list, whichever of them asks."""
        return self.ranked(*(self.sites.get(site, {}) for site in sorted(sites)))

    def preferences(self, site: Site, *, only_working: bool = False) -> messages.Preferences:
        own = self.sites.get(site, {})

        def ranked(*legs: RoundTrips) -> list[str]:
            return [pop for pop in self.ranked(own, *legs) if pop in own or not (only_working and own)]

        def from_pops(prefix: str) -> RoundTrips:
            return {pop: known[prefix] for pop, known in self.clients.items() if prefix in known}

        clients = {each.prefix: ranked(from_pops(str(each.prefix))) for each in self.estate.provider.clients}
        return messages.Preferences(nearest=ranked(), clients=clients)

    def gateway_orders(self, site: Site) -> messages.GatewayOrders:
        premises, holding, name = self.estate.require_premises(), self.estate.holding(site[0]), site[1]
        spec, preferences = holding.spec, self.preferences(site)
        port = premises.spec.first_port + holding.tunnels[name] - 1
        tunnels = {
            pop: messages.TunnelOrders(
                number=premises.numbers[pop], port=port, public_key=self.keys.get(pop), endpoint=own.endpoint
            )
            for pop, own in premises.spec.pops.items()
        }
        others = {other: self.between(site, (spec.name, other)) for other in spec.gateways if other != name}
        legacy = [entry for entry in spec.services if entry.gateway == name and entry.pop]
        return messages.GatewayOrders(
            generation=self.generation,
            site=_site_orders(holding, name),
            fail=spec.gateways[name].fail,
            tunnels=tunnels,
            preferences=preferences,
            sites={entry.address: others[entry.gateway] for entry in spec.manifest if entry.gateway != name},
            sources={e.address: list(dict.fromkeys([str(e.pop), *preferences.nearest])) for e in legacy},
        )

    def pop_orders(self, name: str) -> messages.PopOrders:
        provider, holdings = self.estate.provider, self.estate.tenants
        answers = (
            self._answers(holding, gateway) for holding in holdings.values() for gateway in holding.tunnels
        )
        return messages.PopOrders(
            generation=self.generation,
            name=name,
            pops=provider.pops,
            clients=list(provider.clients),
            measure_every=provider.measure_every,
            tenants={tenant: self._tenant_orders(holding, name) for tenant, holding in holdings.items()},
            ttl=provider.ttl,
            zones=[zone for holding in holdings.values() for zone in holding.spec.zones],
            answers=[each for each in answers if each],
        )

    def _tenant_orders(self, holding: Holding, pop: str) -> messages.TenantOrders:
        provider, addresses = self.estate.provider, holding.addresses[pop]

        def tunnel(gateway: str, number: int) -> messages.TunnelOrders:
            key = self.keys.get(f"{holding.spec.name}/{gateway}")
            return messages.TunnelOrders(number=number, port=provider.first_port + number - 1, public_key=key)

        return messages.TenantOrders(
            number=holding.number,
            capacity=provider.limits.capacity,
            nat=addresses[NAT],
            services={
                e.host: addresses[str(e.host)] for e in holding.spec.services if str(e.host) in addresses
            },
            sites=[
                (_site_orders(holding, name), tunnel(name, number))
                for name, number in sorted(holding.tunnels.items())
            ],
        )

    def _answers(self, holding: Holding, gateway: str) -> messages.Answers | None:
        names = {
            name: {pop: held[str(entry.host)] for pop, held in holding.addresses.items()}
            for entry in holding.spec.services
            for name in entry.name
            if entry.gateway == gateway
        }
        site = (holding.spec.name, gateway)
        return (
            messages.Answers(preferences=self.preferences(site, only_working=True), names=names)
            if names
            else None
        )


def _site_orders(holding: Holding, gateway: str) -> messages.SiteOrders:
    return messages.SiteOrders(
        address=gateway_address(holding.tunnels[gateway]),
        cache_mib=holding.spec.gateways[gateway].cache_mib,
        protected=holding.spec.prefixes(gateway, bounced=False),
        bounce=holding.spec.prefixes(gateway, bounced=True),
    )
