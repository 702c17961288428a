"""Turns a policy into the provider's terms, and advances its label file."""

from collections.abc import Sequence
from dataclasses import replace

from flowkeel.chain.private import PrivateChain, Rewrite, end_to_end
from flowkeel.outsourcing.clear_rules import with_own_classes
from flowkeel.outsourcing.network import Names
from flowkeel.outsourcing.provider import Ciphertext
from flowkeel.outsourcing.site import Policy, Site
from flowkeel.private import engine
from flowkeel.private.rules import Step, encrypt_rules


def encrypt(
    chain: PrivateChain,
    rules: engine.Rules,
    site: Site,
    policy: Policy,
    rewrites: Sequence[Rewrite],
    step: Step = "update",
) -> Ciphertext:
    """`rewrites` are those that the provider is to make, all among those that the policy permits."""
    interface = None
    if chain.private.provider.type == "nftables":
        interface = Names(chain.name).device("wg", "inside")
        # Netfilter changes a destination only once, and has no weights.
        rewrites = [each.without_drained() for each in end_to_end(rewrites)]
    clear = engine.Site(
        key=site.key,
        rules=with_own_classes(rules, policy.permitted),
        labels=site.labels(policy),
        pool=policy.basis.pool,
        services=[*map(str, rewrites)],
        reveal=policy.basis.reveal,
    )
    encrypted = encrypt_rules(clear, step, interface)
    named: dict[int, Rewrite] = {}
    for service in encrypted.services:  # A front's name under the current labels comes first.
        rewrite = rewrites[service.index]
        backends = dict(zip(service.backends, rewrite.backends.values(), strict=True))
        named.setdefault(service.index, replace(rewrite, front=service.front, backends=backends))
    return Ciphertext(encrypted.policy, encrypted.pool, [*named.values()])
