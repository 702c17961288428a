"""Everything that the provider is given. Only what is named here is copied from the enterprise's file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv6Address, IPv6Network
from pathlib import Path
from typing import Any

import yaml

from flowkeel.chain.bundle import Bundle
from flowkeel.chain.fields import SIDES
from flowkeel.chain.functions.balancer import Balancer
from flowkeel.chain.functions.dpi import Dpi
from flowkeel.chain.functions.firewall import Firewall
from flowkeel.chain.functions.limiter import Limiter
from flowkeel.chain.functions.nat import Nat
from flowkeel.chain.model import Chain, Function
from flowkeel.chain.private import PrivateChain, Rewrite, capacity_of, parse_endpoint
from flowkeel.errors import InputError
from flowkeel.hosts import replace_file
from flowkeel.ids.documents import DETECTOR_FILE
from flowkeel.outsourcing.network import Names
from flowkeel.outsourcing.tunnel_end import NFTABLES_FILE, TunnelEnd

CHAIN_FILE, RULES_FILE, TUNNEL_FILE = "chain.yaml", "provider.rules", "tunnel.yaml"

_CHAIN_KEYS = {"name", "protection", "fabric", "nodes", "threads", "host", "hosts", "io"}
_FUNCTION_KEYS = {"name", "type", "timeouts", "strict", "reject_rate", "clients"}
_FUNCTION_KEYS |= {"ports", "mapping", "filtering", "inbound_refresh", "forward_limit"}
_FUNCTION_KEYS |= {"rate", "burst", "per", "direction", "timeout", "idle_timeout", "active_timeout"}
_SCOPES = {4: IPv6Network("fd00::/9"), 6: IPv6Network("fd80::/9")}
"""The names of each IP version's hosts."""

Spec = dict[str, Any]


@dataclass(frozen=True)
class Ciphertext:
    """A policy in the provider's terms."""

    rules: str
    pool: Sequence[str] = ()
    rewrites: Sequence[Rewrite] = ()
    detector: bytes | None = None


@dataclass(frozen=True)
class Delivery:
    chain: PrivateChain
    ciphertext: Ciphertext
    gateway_key: str

    @property
    def bundle(self) -> Bundle:
        if self.chain.dpi and not self.ciphertext.detector:
            raise InputError(
                f"only the provider has the {DETECTOR_FILE} for a 'profile', so this needs --load"
            )
        return Bundle(Chain.model_validate(self._spec()), self._named_files)

    @property
    def _named_files(self) -> dict[str, bytes]:
        detector = self.ciphertext.detector
        return {RULES_FILE: self.ciphertext.rules.encode(), **({DETECTOR_FILE: detector} if detector else {})}

    def write(self, folder: Path) -> list[str]:
        """Returns the names of the files."""
        private = self.chain.private
        end = TunnelEnd(
            name=self.chain.name,
            provider=private.provider,
            port=private.tunnel.port,
            gateway_key=self.gateway_key,
            mtu=private.tunnel.mtu,
        )
        files = {TUNNEL_FILE: yaml.safe_dump(end.model_dump(mode="json"), sort_keys=False).encode()}
        if private.provider.type == "nftables":
            files[NFTABLES_FILE] = self.ciphertext.rules.encode()
        else:
            files |= self._named_files | {CHAIN_FILE: yaml.safe_dump(self._spec(), sort_keys=False).encode()}
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            replace_file(folder / name, content)
        return list(files)

    def _spec(self) -> Spec:
        functions = [spec for function in self.chain.functions for spec in self._translate(function)]
        return outline(self.chain) | {"functions": functions}

    def _translate(self, function: Function) -> Iterator[Spec]:
        if isinstance(function, Dpi):
            own = {"rules": DETECTOR_FILE, "address": str(Names(self.chain.name).channel[1])}
            yield {"name": function.name, "type": "detector", **own, "cache_mib": function.cache_mib}
            return
        spec = function.model_dump(mode="json", include=_FUNCTION_KEYS, exclude_defaults=True)
        capacity = capacity_of(function)
        # All flows are IPv6 here.
        spec |= (
            {"capacity": capacity}
            if isinstance(function, Limiter)
            else {"capacity": 1, "capacity6": capacity}
        )
        rewrites = [rewrite for rewrite in self.ciphertext.rewrites if rewrite.function == function.name]
        if isinstance(function, Firewall):
            yield spec | {"rules": RULES_FILE}
        elif isinstance(function, Balancer):
            yield spec | {"services": [*map(_service, rewrites)]}
        elif isinstance(function, Nat):
            yield from self._nats(spec, rewrites)
        else:
            yield spec

    def _nats(self, spec: Spec, rewrites: list[Rewrite]) -> Iterator[Spec]:
        """One for each IP version, as a host must get a public address of its own version."""
        name = spec["name"]
        for scope in _SCOPES.values():
            if pool := [address for address in self.ciphertext.pool if IPv6Address(address) in scope]:
                forwards = [_forward(each) for each in rewrites if parse_endpoint(each.front)[0] in scope]
                # Most flows have one port label, so a search that began there would be long. Hairpins are
                # the gateway's, which alone knows that a name is one of its own addresses.
                own = {"address": pool, "scope6": str(scope), "port_choice": "random", "hairpin": False}
                yield spec | own | {"name": name, "forwards": forwards}
                name += "6"


def outline(chain: PrivateChain) -> Spec:
    """The provider's chain without its functions."""
    names, private = Names(chain.name), chain.private
    spec = chain.model_dump(mode="json", include=_CHAIN_KEYS, exclude_defaults=True)
    for side, interface in zip(SIDES, (private.provider.inside, private.provider.outside), strict=True):
        addresses = {"address": str(names.chain_address(side)), "gateway": str(names.end_address(side).ip)}
        spec[side] = {"interface": interface, **addresses, "mtu": private.tunnel.mtu}
    return spec


def _service(rewrite: Rewrite) -> Spec:
    """Its own name could say what it is. This one is as lasting."""
    backends = [_address_and_port(name) | {"weight": weight} for name, weight in rewrite.backends.items()]
    own = {"name": f"s{parse_endpoint(rewrite.front)[0].packed[-6:].hex()}", "protocol": rewrite.protocol}
    return own | _address_and_port(rewrite.front) | {"backends": backends}


def _forward(rewrite: Rewrite) -> Spec:
    to, to_port = _address_and_port(next(iter(rewrite.backends))).values()
    return {"protocol": rewrite.protocol, **_address_and_port(rewrite.front), "to": to, "to_port": to_port}


def _address_and_port(endpoint: str) -> Spec:
    address, port = parse_endpoint(endpoint)
    return {"address": str(address), "port": port}
