"""Gives a private chain its first policy, and later ones in an order that breaks no connection."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from flowkeel.chain.loader import ChainFile
from flowkeel.chain.private import PrivateChain, Rewrite, end_to_end
from flowkeel.errors import ConflictError, FlowkeelError
from flowkeel.ids.documents import DETECTOR_FILE
from flowkeel.outsourcing import wireguard
from flowkeel.outsourcing.clear_rules import clear_rules
from flowkeel.outsourcing.encryption import encrypt
from flowkeel.outsourcing.gateway import Gateway, fixed_settings
from flowkeel.outsourcing.inspection import Inspection
from flowkeel.outsourcing.provider import Ciphertext, Delivery
from flowkeel.outsourcing.site import Basis, Policy, Site
from flowkeel.private.engine import Rules
from flowkeel.private.rules import Step

Load = Callable[[Delivery], None]
"""Returns once the provider works by these files, or else raises FlowkeelError."""

_MOST_BACKENDS = 256


def permitted_after(rewrites: Sequence[Rewrite], old: Policy | None) -> tuple[Rewrite, ...]:
    """A service keeps its former backends, newest first, since connections to them may still be open.

    One that is removed stays for one update, during which the provider still has it.
    """
    wanted = end_to_end(rewrites)
    permitted = {rewrite.identity: rewrite for rewrite in wanted}
    recent = {rewrite.identity for rewrite in old.rewrites} if old else set()
    for former in old.permitted if old else ():
        if known := permitted.get(former.identity):
            backends = [*(known.backends | former.backends).items()][:_MOST_BACKENDS]
            permitted[former.identity] = replace(known, backends=dict(backends))
        elif former.identity in recent:
            permitted[former.identity] = former
    return tuple(permitted.values())


@dataclass(frozen=True)
class Updater:
    chain: PrivateChain
    rules: Rules
    site: Site
    inspection: Inspection | None = None

    @classmethod
    def of(cls, source: ChainFile, chain: PrivateChain, site: Site) -> "Updater":
        """`chain` is the file's, or a variant of it."""
        return cls(chain, clear_rules(source), site, Inspection.of(source) if chain.dpi else None)

    def begin(self) -> Delivery:
        """What the provider needs for the policy in force, which is the file's if there was none."""
        with self.site.turn():
            policy = self.site.policy()
            if policy is None:
                self.site.make_key()
                self.site.make_tunnel_key()
                policy = self._draft(None)
            elif not self._is_in_force(policy):
                raise ConflictError("the file's policy has changed: update it with `flowkeel private apply`")
            delivery = self._delivery(policy, policy.rewrites)
            self.site.commit(policy)
            return delivery

    def preview(self) -> Ciphertext:
        """For a site that is thrown away."""
        self.site.make_key()
        policy = self._draft(None)
        return self._ciphertext(policy, policy.rewrites, "update")

    def update(self, load: Load, *, discard_state: bool = False, forget: bool = False) -> bool:
        """Returns whether the policy changed. Wherever it is cut short, running it again completes it.

        `forget` frees the labels and the backends of earlier versions.
        """
        with self.site.turn():
            old = self.site.require_policy()
            if changed := old.basis.differences(Basis.of(self.chain)):
                self._require_fresh_start(changed, discard_state=discard_state)
            self._switch(old)
            if self._is_in_force(old) and not discard_state:
                load(self._delivery(old, old.rewrites, "forget" if forget else "retire"))
                if not forget:
                    return False
            elif forget and not discard_state:
                raise ConflictError("--forget changes no rule: apply the file's new policy first")
            new = self._draft(old, forget=forget or discard_state)
            load(self._delivery(new, new.rewrites if discard_state else self._meanwhile(old, new)))
            try:
                self._switch(new)
                load(self._delivery(new, new.rewrites, "forget" if discard_state else "retire"))
            except FlowkeelError as error:
                advice = "; the provider still has the old rules too, so apply again"
                raise FlowkeelError(error.message + advice, error.problems) from None
            return True

    def warnings(self) -> list[str]:
        gateway, own = Gateway(self.site), self.inspection.warnings if self.inspection else []
        if not gateway.is_running():
            return [*own, f"no gateway is running for {self.site.directory}"]
        stale = [key for key, value in fixed_settings(self.chain).items() if gateway.settings[key] != value]
        return own + [f"the gateway takes up the new {key!r} when it is restarted" for key in stale]

    @property
    def _digest(self) -> str:
        return hashlib.sha256(self.rules.text.encode()).hexdigest()

    @cached_property
    def _inspection_digest(self) -> str | None:
        return self.inspection.digest if self.inspection else None

    def _is_in_force(self, policy: Policy) -> bool:
        wanted = (self._digest, Basis.of(self.chain), tuple(self.chain.rewrites), self._inspection_digest)
        return (policy.digest, policy.basis, policy.rewrites, policy.inspection) == wanted

    def _meanwhile(self, old: Policy, new: Policy) -> list[Rewrite]:
        """A new backend is used only once the gateway permits it, but a new service must be there first."""
        functions = {function.name for function in self.chain.functions}
        kept = {rewrite.identity: rewrite for rewrite in old.rewrites if rewrite.function in functions}
        return [*({rewrite.identity: rewrite for rewrite in new.rewrites} | kept).values()]

    def _require_fresh_start(self, changed: str, *, discard_state: bool) -> None:
        if not discard_state:
            raise ConflictError(f"a new {changed} breaks every connection, so it needs --discard-state")
        if Gateway(self.site).is_running():
            raise ConflictError(f"stop the gateway first: it cannot take a new {changed} while it runs")

    def _draft(self, old: Policy | None, *, forget: bool = False) -> Policy:
        rewrites = tuple(self.chain.rewrites)
        policy = Policy(
            chain=self.chain.name,
            number=old.number + 1 if old else 1,
            basis=Basis.of(self.chain),
            digest=self._digest,
            rewrites=rewrites,
            permitted=permitted_after(rewrites, None if forget else old),
            inspection=self._inspection_digest,
        )
        self.site.draft(policy, old, self.inspection.files(self.site.key) if self.inspection else {})
        return policy

    def _ciphertext(self, policy: Policy, rewrites: Sequence[Rewrite], step: Step) -> Ciphertext:
        ciphertext = encrypt(self.chain, self.rules, self.site, policy, rewrites, step)
        detector = self.site.inspection_file(policy, DETECTOR_FILE)
        return replace(ciphertext, detector=detector.read_bytes()) if detector.exists() else ciphertext

    def _delivery(self, policy: Policy, rewrites: Sequence[Rewrite], step: Step = "update") -> Delivery:
        ciphertext = self._ciphertext(policy, rewrites, step)
        return Delivery(self.chain, ciphertext, wireguard.public_key(self.site.tunnel_key))

    def _switch(self, policy: Policy) -> None:
        with self.site.switching():
            self.site.commit(policy)
            if (gateway := Gateway(self.site)).is_running():
                gateway.load(policy)
            self.site.tidy(policy)
