"""A chain's kept revisions, and the conditions that a request can put on the current one."""

from collections.abc import Collection
from dataclasses import dataclass

from flowkeel import schema
from flowkeel.chain.bundle import Bundle
from flowkeel.control.fleet import Fleet
from flowkeel.control.store import Revision, Store
from flowkeel.errors import ConflictError, NotFoundError, StaleError


@dataclass(frozen=True)
class Condition:
    """If-Match and If-None-Match. Each holds ETags, revision numbers, or `*` for any."""

    match: Collection[str] | None = None
    none_match: Collection[str] = ()

    def check(self, name: str, current: Revision | None, wanted: Bundle | None = None) -> None:
        tags = {"*", str(current.number), current.etag} if current else set()
        # RFC 9110, 13.1.1: a change that is already made may succeed, so a retry does.
        done = current is not None and current.bundle == wanted
        missed = self.match is not None and tags.isdisjoint(self.match) and not done
        if missed or not tags.isdisjoint(self.none_match):
            state = f"is at revision {current.number} (ETag {current.etag})" if current else "does not exist"
            raise StaleError(f"{name} {state}, which is not what the request expects; nothing was changed")


ALWAYS = Condition()


class Revisions:
    def __init__(self, store: Store, fleet: Fleet) -> None:
        self._store = store
        self._fleet = fleet

    async def all(self, name: str) -> schema.Revisions:
        if not (kept := self._store.revisions(name)):
            raise NotFoundError(f"there has been no chain called {name!r}")
        current = await self.current(name)
        return schema.Revisions(
            revisions=[
                schema.RevisionSummary(
                    number=each.number,
                    time=each.time,
                    current=current is not None and each.number == current.number,
                )
                for each in kept
            ]
        )

    async def current(self, name: str) -> Revision | None:
        runner = self._fleet.runners.get(name)
        return runner.revision if runner else None

    async def find(self, name: str, number: int | None) -> tuple[int, Bundle]:
        """Without a number, the one that runs."""
        current = self._fleet.runner(name).revision if number is None else await self.current(name)
        if current and number in (None, current.number):
            return current.number, current.bundle
        assert number is not None
        return number, self._store.bundle(name, number)

    async def previous(self, name: str) -> int:
        """The one before that which runs, or the last of a deleted chain."""
        earlier = [each.number for each in (await self.all(name)).revisions if not each.current]
        if not earlier:
            raise ConflictError(f"{name} has no earlier revision")
        return earlier[-1]
