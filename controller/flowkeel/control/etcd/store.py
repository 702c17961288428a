"""The store of one of several controllers.

The leader works on a private copy, so that nothing on its event loop waits for etcd. It writes each change
behind, and tells nobody of it before etcd has it. If a write fails, it stands down and drops the copy.
"""

import asyncio
import hashlib
import json
import logging
import sqlite3
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from flowkeel.chain.bundle import Bundle
from flowkeel.control.etcd import rows
from flowkeel.control.etcd.address import EtcdAddress
from flowkeel.control.etcd.client import Entry, Etcd
from flowkeel.control.etcd.journal import Journal
from flowkeel.control.etcd.tenure import LEADER, Tenure
from flowkeel.control.store import Role, Store
from flowkeel.errors import StandbyError, UnavailableError

log = logging.getLogger(__name__)

T = TypeVar("T")

_POLL = 0.2
_PREFETCH_INTERVAL = 10.0
_OTHER_TOKEN = "its agent token differs from the leader's, so the agents would not follow it"


@dataclass(frozen=True)
class _Reign:
    tenure: Tenure
    journal: Journal
    ended: asyncio.Future[None]


class EtcdStore(Store):
    max_history = rows.MAX_HISTORY

    def __init__(self, address: EtcdAddress, name: str, agent_token: str) -> None:
        super().__init__(None)
        self._etcd = Etcd(address)
        self._name = name
        self._fingerprint = hashlib.scrypt(agent_token.encode(), salt=b"flowkeel", n=4096, r=8, p=1)[:8].hex()
        self._standby = Role(False, name, problem="etcd has not answered yet")
        self._tenure: Tenure | None = None
        self._reign: _Reign | None = None
        self._files: dict[str, bytes] = {}
        """Fetched while on standby, so that taking over does not take longer with large files."""

    def close(self) -> None:
        self._etcd.close()
        if self._tenure:
            self._tenure.resign()
        super().close()

    @property
    def role(self) -> Role:
        reign = self._reign
        return Role(True, self._name, self._name) if reign and reign.tenure.remaining > 0 else self._standby

    async def campaign(self, lead: Callable[[], None], stand_by: Callable[[], None]) -> None:
        while True:
            try:
                self._tenure = await self._await_turn()
                await _race(
                    self._hold(self._tenure), self._renew(self._tenure), self._lead(self._tenure, lead)
                )
            except UnavailableError as error:
                self._stand(None, error.message)
            finally:
                if reign := self._reign:
                    self._reign = None
                    self._end(reign)
                    stand_by()
            if self._tenure:
                await asyncio.to_thread(self._tenure.resign)
                self._tenure = None
            await asyncio.sleep(2 * _POLL)  # Another controller may fare better.

    async def guard(self, work: Coroutine[Any, Any, T]) -> T:
        async def durably() -> T:
            try:
                result = await work
            except Exception:
                await self._durable()
                raise
            await self._durable()
            return result

        if (reign := self._current()) is None:
            work.close()
            raise self._refusal()
        task = asyncio.create_task(durably())
        try:
            ends: list[asyncio.Future[Any]] = [task, reign.ended]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                return task.result()
        finally:
            task.cancel()
        raise UnavailableError(
            f"{self._name} stopped leading, so the request may or may not have taken effect: see the history"
        )

    def when_durable(self, act: Callable[[], None]) -> None:
        if reign := self._current():
            reign.journal.when_written(lambda: act() if self._current() is reign else None)

    async def stage(self, bundle: Bundle) -> None:
        await self._durable()
        await self._require_reign().journal.upload(bundle)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        journal = self._require_reign().journal
        with super()._transaction() as db:
            yield db
            changes = journal.collect()
        journal.append(changes)

    async def _durable(self) -> None:
        """Never returns if the reign ends first. `guard` then cancels its caller."""
        written = asyncio.Event()
        self.when_durable(written.set)
        await written.wait()

    def _current(self) -> _Reign | None:
        """A reign that is once seen to have lapsed is over, even if a renewal is on its way."""
        reign = self._reign
        if reign and reign.tenure.remaining <= 0:
            self._end(reign)
        return None if reign is None or reign.ended.done() else reign

    def _require_reign(self) -> _Reign:
        if (reign := self._current()) is None:
            raise UnavailableError(f"{self._name} no longer leads")
        return reign

    @staticmethod
    def _end(reign: _Reign) -> None:
        if not reign.ended.done():
            reign.ended.set_result(None)

    def _refusal(self) -> StandbyError:
        role = self._standby
        why = f"{role.leader} leads" if role.leader else role.problem or "no controller leads yet"
        return StandbyError(f"the controller {self._name} is on standby: {why}")

    def _stand(self, leader: str | None, problem: str | None) -> None:
        role = Role(False, self._name, leader, problem)
        if role != self._standby and problem:
            log.warning("on standby: %s", problem)
        elif role != self._standby and leader:
            log.info("on standby: %s leads", leader)
        self._standby = role

    async def _await_turn(self) -> Tenure:
        prefetch = asyncio.create_task(self._prefetch())
        try:
            while True:
                found = await asyncio.to_thread(self._etcd.get, LEADER, rows.FORMAT)
                form = found[rows.FORMAT].value if rows.FORMAT in found else None
                if LEADER in found:
                    self._follow(found[LEADER])
                    if form != rows.UNFINISHED:
                        rows.require_readable(self._etcd, form)
                elif self._standby.problem == _OTHER_TOKEN:
                    self._stand(None, None)
                    await asyncio.sleep(self._etcd.address.ttl)  # Any other candidate is better.
                else:
                    rows.require_readable(self._etcd, form)
                    claimant = {"name": self._name, "token": self._fingerprint}
                    if tenure := await asyncio.to_thread(Tenure.claim, self._etcd, claimant):
                        self._stand(None, None)
                        return tenure
                await asyncio.sleep(_POLL)
        finally:
            prefetch.cancel()

    def _follow(self, leader: Entry) -> None:
        try:
            claimant = dict(json.loads(leader.value))
        except (ValueError, TypeError):
            claimant = {}
        differs = claimant.get("token", self._fingerprint) != self._fingerprint
        self._stand(str(claimant.get("name", "a stranger")), _OTHER_TOKEN if differs else None)

    async def _prefetch(self) -> None:
        while True:
            await asyncio.sleep(1)
            with suppress(UnavailableError):
                stored = await asyncio.to_thread(rows.stored_files, self._etcd)
                self._files = {digest: file for digest, file in self._files.items() if digest in stored}
                for digest in stored.keys() - self._files.keys():
                    if (content := await asyncio.to_thread(rows.fetch, self._etcd, digest)) is not None:
                        self._files[digest] = content
            await asyncio.sleep(_PREFETCH_INTERVAL)

    async def _hold(self, tenure: Tenure) -> None:
        while tenure.remaining > 0 and not (self._reign and self._reign.ended.done()):
            await asyncio.sleep(min(tenure.remaining, _POLL))
        raise UnavailableError("the lease ran out before etcd renewed it")

    async def _renew(self, tenure: Tenure) -> None:
        while True:
            await asyncio.to_thread(tenure.renew)
            await asyncio.sleep(self._etcd.address.ttl / 10)

    async def _lead(self, tenure: Tenure, lead: Callable[[], None]) -> None:
        db, files = await asyncio.to_thread(self._load, tenure)
        self._db.close()
        self._db, self._files = db, {}
        self._reign = _Reign(tenure, Journal(tenure, db, files), asyncio.get_running_loop().create_future())
        lead()
        log.info("%s leads", self._name)
        await self._reign.journal.write()

    def _load(self, tenure: Tenure) -> tuple[sqlite3.Connection, dict[str, list[str]]]:
        found = self._etcd.get(rows.FORMAT).get(rows.FORMAT)
        rows.require_readable(self._etcd, found.value if found else None)
        db = rows.load(self._etcd, self._files)
        tenure.write({rows.FORMAT: rows.VERSION})
        return db, rows.stored_files(self._etcd)


async def _race(*work: Coroutine[Any, Any, None]) -> None:
    """Until the first of them fails."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
