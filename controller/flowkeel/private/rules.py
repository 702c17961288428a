"""Encrypts a policy for the provider, and keeps the label file."""

import json
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Literal

from flowkeel.errors import InputError
from flowkeel.private.engine import Site, argument, workshop
from flowkeel.private.files import locked, write_secret

Step = Literal["update", "retire", "forget"]


@dataclass(frozen=True)
class NamedService:
    index: int
    """Its place in Site.services."""
    protocol: str
    front: str
    backends: list[str]


@dataclass(frozen=True)
class Encrypted:
    """All of it may be shown to the provider."""

    version: int
    staged: bool
    """The rules of the version before are loaded too."""
    format: str
    policy: str
    pool: list[str]
    services: list[NamedService]


def encrypt_rules(site: Site, step: Step = "update", nft_interface: str | None = None) -> Encrypted:
    """For nftables if `nft_interface` names the provider's inside. Creates or advances `site.labels`."""
    with locked(site.labels) if site.labels else nullcontext():
        known = site.labels is not None and site.labels.exists()
        if step != "update" and not known:
            raise InputError(f"--{step} needs --labels, with the file of an earlier run")
        with workshop(site if known else replace(site, labels=None)) as shop:
            arguments = [*shop.arguments, f"STEP {step}"]
            arguments += [argument("INTERFACE", nft_interface)] if nft_interface is not None else []
            saves = ", ".join(f"printn >{handler} r.{handler}" for handler in ("policy", "labels", "names"))
            warnings = shop.run(f"r :: PrefixMatchRules({', '.join(arguments)}); DriverManager({saves})")
            if warnings:
                raise InputError("the rules could not be encrypted", warnings)
            names, policy = json.loads(shop.read("names")), shop.read("policy")
            if site.labels:
                write_secret(site.labels, shop.read("labels"))
    services = [NamedService(**service) for service in names["services"]]
    kind = "flowkeel" if nft_interface is None else "nftables"
    return Encrypted(names["version"], names["staged"], kind, policy, names["pool"], services)
