"""What the controller knows of tenants, tokens and round trips. It runs on the event loop."""

import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter

from flowkeel.control.store import Store
from flowkeel.control.web.access import SCOPED_PREFIX, Grant, digest_of
from flowkeel.errors import BusyError, ConflictError, InputError, NotFoundError, UnauthorizedError
from flowkeel.provider import messages, schema
from flowkeel.provider.estate import Estate, Holding, Premises
from flowkeel.provider.redirection import Picture, steadied

MAX_TOKENS = 256
"""For each tenant."""

_WARM_UP = 3.0
"""For so long a new leader collects round trips, before it replaces the orders of an earlier one."""
_KEY_INTERVAL = 2.0
_GRANT = TypeAdapter(Grant)


class Registry:
    def __init__(self, store: Store, clock: Callable[[], float] = time.monotonic) -> None:
        self.picture = Picture()
        """Replaced and never changed, so that other threads may read it."""
        self.grants: dict[str, Grant] = {}
        """By the digest of the token."""
        self.reports: dict[str, tuple[float, messages.Report]] = {}
        """By the grant's holder."""
        self._store, self._clock = store, clock
        self._keyed_at: dict[str, float] = {}
        self._led_since = 0.0
        self._reign = ""

    @property
    def estate(self) -> Estate:
        return self.picture.estate

    def lead(self) -> None:
        records = self._store.records
        premises = next(map(Premises.model_validate_json, records("provider").values()), None)
        tenants = {name: Holding.model_validate_json(text) for name, text in records("tenant").items()}
        self.grants.update({digest: _GRANT.validate_json(text) for digest, text in records("token").items()})
        self._led_since, self._reign = self._clock(), secrets.token_hex(4)
        self._change(estate=Estate(premises, tenants), keys=records("key"))

    def stand_by(self) -> None:
        self.picture = Picture()
        self.grants.clear()
        self.reports.clear()

    def save(self, estate: Estate) -> None:
        """The tokens and keys of whatever has gone go with it."""
        old, premises = self.estate, estate.require_premises()
        holders = {
            *premises.spec.pops,
            *(f"{n}/{g}" for n, h in estate.tenants.items() for g in ("", *h.tunnels)),
        }
        changes: dict[tuple[str, str], str | None] = {
            ("provider", ""): premises.model_dump_json(exclude_defaults=True)
        }
        for name in {*old.tenants, *estate.tenants}:
            if (holding := estate.tenants.get(name)) != old.tenants.get(name):
                changes["tenant", name] = holding.model_dump_json(exclude_defaults=True) if holding else None
        gone = [digest for digest, grant in self.grants.items() if grant.holder not in holders]
        self._withdraw(gone, self.picture.keys.keys() - holders, changes)
        self.reports = {holder: report for holder, report in self.reports.items() if holder in holders}
        sites = {site: known for site, known in self.picture.sites.items() if "/".join(site) in holders}
        self._change(estate=estate, sites=sites)

    # Tokens.

    async def issue(self, tenant: str, request: schema.TokenRequest) -> schema.NewToken:
        gateways = self.estate.holding(tenant).tunnels
        if (request.access == "gateway") != (request.gateway is not None):
            raise InputError("'gateway' goes with the access 'gateway', and with no other")
        if request.gateway is not None and request.gateway not in gateways:
            raise NotFoundError(f"{tenant} has no gateway {request.gateway!r}; it has {', '.join(gateways)}")
        if len(await self.tokens(tenant)) >= MAX_TOKENS:
            raise ConflictError(f"a tenant may have {MAX_TOKENS} tokens; revoke one")
        return self._issue(Grant(request.access, tenant, request.gateway), [])

    async def issue_to_pop(self, pop: str) -> schema.NewToken:
        if pop not in self.estate.provider.pops:
            raise NotFoundError(f"there is no PoP {pop!r}; there is {', '.join(self.estate.provider.pops)}")
        return self._issue(
            Grant("pop", None, pop), [d for d, grant in self.grants.items() if grant.holder == pop]
        )

    async def tokens(self, tenant: str) -> list[schema.TokenInfo]:
        self.estate.holding(tenant)
        return [_describe(grant) for grant in self.grants.values() if grant.tenant == tenant]

    async def revoke(self, tenant: str, key: str) -> None:
        """A gateway's tunnels close, until it registers with another token."""
        found = {
            digest: grant
            for digest, grant in self.grants.items()
            if (grant.tenant, grant.id) == (tenant, key)
        }
        if not found:
            raise NotFoundError(f"{tenant} has no token {key!r}")
        self._withdraw(found, {grant.holder for grant in found.values()}, {})

    def _issue(self, grant: Grant, replaced: list[str]) -> schema.NewToken:
        token = SCOPED_PREFIX + secrets.token_urlsafe(32)
        grant = replace(
            grant, id=secrets.token_hex(4), created=datetime.now(UTC).isoformat(timespec="seconds")
        )
        self._withdraw(replaced, (), {("token", digest_of(token)): _GRANT.dump_json(grant).decode()})
        self.grants[digest_of(token)] = grant
        return schema.NewToken(token=token, **_describe(grant).model_dump())

    def _withdraw(
        self, digests: Iterable[str], keys: Iterable[str], also: Mapping[tuple[str, str], str | None]
    ) -> None:
        self._store.set_records(
            {**also, **{("token", d): None for d in digests}, **{("key", k): None for k in keys}}
        )
        for digest in digests:
            del self.grants[digest]
        self._change(keys={holder: key for holder, key in self.picture.keys.items() if holder not in keys})

    # Reports. Each returns what the new orders are to be made of, if it needs any.

    async def hear_gateway(self, grant: Grant, report: messages.GatewayReport) -> Picture | None:
        self._register(grant, report)
        site, known = (str(grant.tenant), str(grant.name)), self.picture.sites
        up = {pop: t.round_trip_ms for pop, t in report.tunnels.items() if t.round_trip_ms is not None}
        steady = steadied(
            known.get(site, {}), {pop: ms for pop, ms in up.items() if pop in self.estate.provider.pops}
        )
        if steady != known.get(site, {}):
            self._change(sites={**known, site: steady})
        return self._news_for(report)

    async def hear_pop(self, grant: Grant, report: messages.PopReport) -> Picture | None:
        self._register(grant, report)
        known = self.picture.clients
        if (steady := steadied(known.get(grant.holder, {}), report.round_trips)) != known.get(
            grant.holder, {}
        ):
            self._change(clients={**known, grant.holder: steady})
        return self._news_for(report)

    def silence_of(self, holder: str) -> float | None:
        return self._clock() - self.reports[holder][0] if holder in self.reports else None

    def _register(self, grant: Grant, report: messages.Report) -> None:
        if grant not in self.grants.values():
            raise UnauthorizedError("this token has been revoked")
        holder, now = grant.holder, self._clock()
        if self.picture.keys.get(holder) != report.public_key:
            if (
                holder in self.picture.keys
                and now - self._keyed_at.get(holder, -_KEY_INTERVAL) < _KEY_INTERVAL
            ):
                raise BusyError(f"{holder} has just registered another key; do two hosts have its token?")
            self._store.set_records({("key", holder): report.public_key})
            self._keyed_at[holder] = now
            self._change(keys={**self.picture.keys, holder: report.public_key})
        self.reports[holder] = now, report

    def _news_for(self, report: messages.Report) -> Picture | None:
        inherited = report.generation and not report.generation.startswith(self._reign)
        waits = inherited and self._clock() - self._led_since < _WARM_UP
        return None if waits or report.generation == self.picture.generation else self.picture

    def _change(self, **changes: Any) -> None:
        self.picture = replace(self.picture, generation=f"{self._reign}-{secrets.token_hex(8)}", **changes)


def _describe(grant: Grant) -> schema.TokenInfo:
    return schema.TokenInfo(gateway=grant.name if grant.tenant else None, **asdict(grant))
