"""A lab for a provider: its points of presence, its tenants' sites and a client, some way apart."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Interface, IPv4Network
from itertools import permutations

from flowkeel.chain.model import Protection
from flowkeel.errors import FlowkeelError, InputError
from flowkeel.lab import delays, machine, wiring
from flowkeel.lab.state import LabState
from flowkeel.lab.topology import Host, Link, Topology
from flowkeel.programs import python_module
from flowkeel.provider.chains import chain_name
from flowkeel.provider.client import ProviderClient
from flowkeel.provider.estate import NAT
from flowkeel.provider.loader import Offering
from flowkeel.provider.model import Entry, Tenant

_MANAGEMENT, _FABRIC, _UPLINKS = (IPv4Network(f"198.19.{n}.0/24") for n in (255, 254, 253))
_LAB_RANGE = IPv4Network("198.18.0.0/15")
_SITE_ROUTER = IPv4Address("198.19.252.1")
_MOST_ON_THE_INTERNET = 16


@dataclass(frozen=True)
class _Site:
    tenant: Tenant
    name: str
    number: int

    @property
    def gateway(self) -> str:
        return f"{self.tenant.name}-{self.name}"

    @property
    def host(self) -> str:
        return f"{self.gateway}-host" if self.number > 1 else "server"

    @property
    def entries(self) -> list[Entry]:
        return [entry for entry in self.tenant.manifest if entry.gateway == self.name]


class Plan:
    """Every host on the Internet has one address, and the backbone joins them all."""

    def __init__(self, offering: Offering, profile: str | None) -> None:
        if not (offering.provider and offering.estate and offering.tenants):
            raise InputError("a lab needs a provider's file, with at least one of 'tenants'")
        self.offering, self.provider, self.estate = offering, offering.provider, offering.estate
        if profile:
            protection = Protection.model_validate(
                self.provider.protection.model_dump() | {"profile": profile}
            )
            self.provider = self.provider.model_copy(update={"protection": protection})
        named = ((each.tenant, name) for each in offering.tenants for name in each.tenant.gateways)
        self.sites = [_Site(tenant, name, number) for number, (tenant, name) in enumerate(named, 1)]
        self.internet = {
            "client": self.provider.clients[0].probe if self.provider.clients else _UPLINKS[254],
            **{name: pop.endpoint for name, pop in self.provider.pops.items()},
            **{site.gateway: _UPLINKS[site.number % 254] for site in self.sites},
        }
        self._check()

    def _check(self) -> None:
        names = [host.name for host in self._hosts()]
        if twice := [name for name in names if names.count(name) > 1 or name == "switch"]:
            raise InputError(f"two of the lab's hosts would be called {twice[0]!r}")
        if len(self.internet) > _MOST_ON_THE_INTERNET:
            raise InputError(f"a lab has room for {_MOST_ON_THE_INTERNET - 1} PoPs and gateways together")
        for name in (name for one, others in self.provider.lab.delays.items() for name in (one, *others)):
            if name not in self.internet:
                raise InputError(f"under 'delays', {name!r} is none of {', '.join(self.internet)}")
        if foreign := [each.probe for each in self.provider.clients if each.probe not in _LAB_RANGE]:
            raise InputError(f"the lab pings only {_LAB_RANGE}, and so not {foreign[0]}")

    def _uplink(self, host: str, interface: str = "uplink") -> Link:
        return Link(
            interface,
            f"net{list(self.internet).index(host)}",
            addresses=(IPv4Interface(self.internet[host]),),
        )

    def _hosts(self) -> Iterator[Host]:
        number = 0
        for index, (name, pop) in enumerate(self.provider.pops.items()):
            sides = [Link(pop.inside, f"lan{index}"), Link(pop.outside, f"wan{index}")]
            for node in pop.nodes:
                number += 1
                fabric, management = (IPv4Interface(f"{each[number]}/24") for each in (_FABRIC, _MANAGEMENT))
                own = [
                    Link(pop.fabric, f"fabric{index}", addresses=(fabric,)),
                    Link("mgmt0", "management", addresses=(management,)),
                ]
                yield Host(node, [*own, *sides])
            yield Host(name, [self._uplink(name, pop.uplink), *sides])
        yield Host(
            "controller", [Link("eth0", "management", addresses=(IPv4Interface(f"{_MANAGEMENT[254]}/24"),))]
        )
        yield Host("client", [self._uplink("client", "eth0")])
        for site in self.sites:
            bridge = f"site{site.number}"
            yield Host(
                site.gateway,
                [self._uplink(site.gateway), Link("lan", bridge, addresses=(IPv4Interface(_SITE_ROUTER),))],
            )
            own_addresses = dict.fromkeys(next(iter(entry.address.hosts())) for entry in site.entries)
            yield Host(site.host, [Link("eth0", bridge, addresses=tuple(map(IPv4Interface, own_addresses)))])
        yield Host(
            delays.HOST, [Link(f"net{number}", f"net{number}") for number in range(len(self.internet))]
        )

    @property
    def _service(self) -> tuple[str | None, IPv4Address]:
        """The first of the server's, and a public address of it."""
        holding = self.estate.tenants[self.sites[0].tenant.name]
        services = [str(entry.host) for entry in self.sites[0].entries if entry.is_service]
        found = (
            (key, held[key]) for key in (*services, NAT) for held in holding.addresses.values() if key in held
        )
        key, public = next(found)
        return None if key == NAT else key, public

    @property
    def topology(self) -> Topology:
        nodes = [node for pop in self.provider.pops.values() for node in pop.nodes]
        return Topology(
            [*self._hosts()], nodes, (self.internet["client"],), (self._service[1],), _MANAGEMENT[254]
        )

    @property
    def facts(self) -> dict[str, object]:
        """For the LabState."""
        gateway, pops = ["gateway", "--inside", "lan", "--outside", "uplink"], self.provider.pops
        daemons = {**{name: ["pop"] for name in pops}, **{site.gateway: gateway for site in self.sites}}
        name, pop = next(iter(pops.items()))
        return {
            "daemons": daemons,
            "server_own": self._service[0],
            "chain": chain_name(self.sites[0].tenant.name, name),
            "fabric": pop.fabric,
        }

    def connect(self, lab: LabState) -> None:
        """Starts the backbone, and gives every host its routes."""
        hosts, planned = {host.name: host for host in self._hosts()}, self.provider.lab.delays
        far = [(block, name) for name, pop in self.provider.pops.items() for block in pop.addresses]
        far += [(e.address, site.gateway) for site in self.sites for e in site.entries if e.type == "bounce"]
        routes = {}
        for name in self.internet:
            device = hosts[name].links[0].interface
            routes[name] = [
                f"default dev {device}",
                *(f"{b} via {self.internet[by]} dev {device} onlink" for b, by in far if by != name),
            ]
        for site in self.sites:
            routes[site.gateway] += [f"{entry.address} dev lan" for entry in site.entries]
            routes[site.host] = [f"default via {_SITE_ROUTER} dev eth0 onlink"]
        for name, lines in routes.items():
            machine.run(
                lab, name, ["ip", "-batch", "-"], "".join(f"route replace {line}\n" for line in lines)
            )
        milliseconds = {
            (_port(lab, one), _port(lab, other)): planned.get(one, {}).get(
                other, planned.get(other, {}).get(one, 0)
            )
            for one, other in permutations(self.internet, 2)
        }
        delays.start(
            lab, milliseconds, {_port(lab, name): wiring.first_ether(lab, name) for name in self.internet}
        )

    def deploy(self, lab: LabState) -> None:
        """As the provider and the tenants would. Returns once every tunnel is up, and DNS knows of it."""
        client = ProviderClient.of_lab(lab)
        client.apply_provider(self.provider)
        for each in self.offering.tenants:
            if warnings := client.apply_tenant(each.tenant, each.files).warnings:
                raise FlowkeelError(warnings[0])
        tokens = {name: client.pop_token(name) for name in self.provider.pops}
        tokens |= {
            site.gateway: client.new_token(site.tenant.name, "gateway", site.name) for site in self.sites
        }
        for host, token in tokens.items():
            (lab.directory / "hosts" / host).mkdir(mode=0o700)
            (lab.directory / "hosts" / host / "token").write_text(token.token)
            machine.start_daemon(lab, host, python_module("flowkeel", *daemon_arguments(lab, host)))
        deadline = time.monotonic() + 90
        while problems := _problems(client):
            if ended := [host for host in tokens if not machine.processes(lab, [host])]:
                raise FlowkeelError(
                    f"the daemon on {ended[0]} ended: {lab.log_file(ended[0]).read_text()[-2000:].strip()}"
                )
            if time.monotonic() > deadline:
                raise FlowkeelError(f"the provider did not come up: {'; '.join(problems)}")
            time.sleep(0.25)


def daemon_arguments(lab: LabState, host: str) -> list[str]:
    folder, api = (
        lab.directory / "hosts" / host,
        ",".join(f"unix:{path}" for path in lab.api_sockets.values()),
    )
    paths = {"--token-file": folder / "token", "--state-dir": folder, "--run-dir": folder / "run"}
    return [*lab.daemons[host], "--api", api, *(f"{option}={path}" for option, path in paths.items())]


def between(lab: LabState, one: str, other: str, milliseconds: float) -> Mapping[tuple[str, str], float]:
    for host in (one, other):
        if host not in ("client", *lab.daemons) or one == other:
            raise InputError(f"a delay lies between two of client, {', '.join(lab.daemons)}")
    return dict.fromkeys(permutations((_port(lab, one), _port(lab, other)), 2), milliseconds)


def _port(lab: LabState, host: str) -> str:
    """The backbone's interface for a host."""
    return next(iter(lab.ports[host].values())).partition("-")[0]


def _problems(client: ProviderClient) -> list[str]:
    found = [problem for tenant in client.tenants() for problem in tenant.problems]
    for pop in client.provider().pops:
        found += [f"{pop.name}: {problem}" for problem in pop.problems]
        found += [] if pop.current else [f"{pop.name} lacks its latest orders"]
    return found
