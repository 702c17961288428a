"""The controller's durable state, in SQLite. Every method is one transaction, on disk when it returns."""

import asyncio
import fcntl
import json
import sqlite3
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from flowkeel.chain.bundle import Bundle
from flowkeel.chain.model import Chain
from flowkeel.control.layout import BaseLayout, Layout, Reason
from flowkeel.control.rollback.layout import RollbackLayout
from flowkeel.errors import ConflictError, NotFoundError, UnavailableError
from flowkeel.schema import HistoryEntry

MAX_HISTORY = 100_000
MAX_REVISIONS = 10
MAX_EARLIER_BYTES = 64 << 20
"""For the files that only a chain's earlier revisions have."""

T = TypeVar("T")

# Script n takes a store from version n to n + 1. Append to this list; never edit what has shipped.
# Only add tables, with a primary key, and columns, with a default: rows in etcd are read by their names.
MIGRATIONS: Sequence[str] = (
    """
    -- A deleted chain keeps its row, so that its epochs and revisions never repeat.
    CREATE TABLE chains (
        name TEXT PRIMARY KEY, revision INTEGER NOT NULL, epoch INTEGER NOT NULL, layout TEXT NOT NULL,
        paused INTEGER NOT NULL DEFAULT 0, deleted INTEGER NOT NULL DEFAULT 0) STRICT;
    CREATE TABLE revisions (
        chain TEXT NOT NULL, revision INTEGER NOT NULL, deployment TEXT NOT NULL, spec TEXT NOT NULL,
        files TEXT NOT NULL, port INTEGER NOT NULL, frame_key TEXT, first_epoch INTEGER NOT NULL,
        PRIMARY KEY (chain, revision)) STRICT;
    CREATE TABLE blobs (sha256 TEXT PRIMARY KEY, content BLOB NOT NULL) STRICT;
    CREATE TABLE history (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, chain TEXT NOT NULL, epoch INTEGER NOT NULL,
        kind TEXT NOT NULL, node TEXT, function TEXT, message TEXT NOT NULL) STRICT;
    """,
    # From this version on, a layout may also hold a planned move, which an older controller would not finish.
    "CREATE TABLE drained (node TEXT PRIMARY KEY) STRICT",
    # No table changes, but chains and layouts may now have keys that an older controller cannot read.
    "SELECT 1",
    # An older controller would let a node serve with the configuration from before a live change.
    "CREATE TABLE configurations (deployment TEXT PRIMARY KEY, label TEXT NOT NULL) STRICT",
    "ALTER TABLE revisions ADD COLUMN time TEXT",
    # An older controller would admit a router that lacks an added function, and put two copies in one domain.
    """
    ALTER TABLE revisions ADD COLUMN graph TEXT;
    CREATE TABLE domains (node TEXT PRIMARY KEY, domain TEXT NOT NULL) STRICT
    """,
    "CREATE TABLE rosters (name TEXT PRIMARY KEY, roster TEXT NOT NULL) STRICT",
    "CREATE TABLE records (kind TEXT, name TEXT, value TEXT NOT NULL, PRIMARY KEY (kind, name)) STRICT",
)


@dataclass(frozen=True)
class Revision:
    """One accepted `apply`."""

    bundle: Bundle
    number: int
    deployment: str
    """Names this revision's routers on the nodes. No other attempt at any chain has the same."""
    port: int
    first_epoch: int
    frame_key: str | None = field(repr=False)
    configuration: str | None = None
    """Names the last live change to the deployment, if it has had one."""
    graph: str | None = None
    """Names the graph that the deployment's routers were last restarted with, to add functions."""

    @property
    def chain(self) -> Chain:
        return self.bundle.chain

    @property
    def etag(self) -> str:
        """The number alone would miss a change of waivers."""
        return f"{self.number}-{self.bundle.digest[:8]}"


@dataclass(frozen=True)
class StoredChain:
    revision: Revision
    layout: BaseLayout
    paused: bool


@dataclass(frozen=True)
class RevisionInfo:
    number: int
    time: str | None
    """None if the store did not yet keep times."""
    deployment: str
    """Revisions that share one differ by a live change."""


@dataclass(frozen=True)
class Role:
    """A controller's standing among those that share its store."""

    leading: bool
    name: str = ""
    leader: str | None = None
    problem: str | None = None


def connect(path: Path | None, migrations: Sequence[str] = MIGRATIONS) -> sqlite3.Connection:
    """Opens a database, and brings it up to date. With no path, a new one that ends with the connection."""
    db = sqlite3.connect(path or "", check_same_thread=False)
    db.row_factory = sqlite3.Row
    try:
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(migrations):
            raise ConflictError(f"{path} was written by a newer Flowkeel (store version {version})")
        if path:
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
        for number, script in enumerate(migrations[version:], version + 1):
            db.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")
    except BaseException:
        db.close()
        raise
    return db


class Store:
    max_history = MAX_HISTORY

    def __init__(self, path: Path | None, migrations: Sequence[str] = MIGRATIONS) -> None:
        self._path = path or "in memory"
        self._recorded = asyncio.Event()
        with ExitStack() as opened:
            if path:
                lock = opened.enter_context(path.with_suffix(".lock").open("w"))
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise ConflictError(f"another controller is using {path}") from None
                path.touch(mode=0o600)  # It holds the frame keys.
            try:
                self._db = connect(path, migrations)
            except sqlite3.Error as error:
                raise self._unusable(error) from error
            self._lock = opened.pop_all()

    def close(self) -> None:
        self._db.close()
        self._lock.close()

    @property
    def role(self) -> Role:
        return Role(leading=True)

    async def campaign(self, lead: Callable[[], None], stand_by: Callable[[], None]) -> None:
        """Calls one or the other each time that the role changes. A store that is not shared always leads."""

    async def guard(self, work: Coroutine[Any, Any, T]) -> T:
        """Does `work` if this controller leads, and returns once all that it wrote or read is durable."""
        return await work

    def when_durable(self, act: Callable[[], None]) -> None:
        """Calls `act` once all that has been written is durable; never, if that fails. Order is kept."""
        act()

    async def stage(self, bundle: Bundle) -> None:
        """Lets a store save a coming revision's files now, so that no failover will wait behind them."""

    def chains(self) -> list[StoredChain]:
        query = """SELECT * FROM chains JOIN revisions USING (revision)
                   LEFT JOIN configurations USING (deployment)
                   WHERE chain = name AND NOT deleted ORDER BY name"""
        with self._transaction() as db:
            return [self._stored_chain(row) for row in db.execute(query).fetchall()]

    def latest(self, name: str) -> tuple[int, int]:
        """The last revision and epoch that a name has had, or zeros if it has never been applied."""
        with self._transaction() as db:
            row = db.execute("SELECT revision, epoch FROM chains WHERE name = ?", (name,)).fetchone()
        return (row["revision"], row["epoch"]) if row else (0, 0)

    def revisions(self, name: str) -> list[RevisionInfo]:
        """Those that are kept, oldest first."""
        query = "SELECT revision, time, deployment FROM revisions WHERE chain = ? ORDER BY revision"
        with self._transaction() as db:
            return [RevisionInfo(*row) for row in db.execute(query, (name,))]

    def bundle(self, name: str, number: int) -> Bundle:
        kept = [revision.number for revision in self.revisions(name)]
        if number not in kept:
            others = f"; it has {', '.join(map(str, kept))}" if kept else ""
            raise NotFoundError(f"the store has no revision {number} of {name!r}{others}")
        query = "SELECT spec, files FROM revisions WHERE chain = ? AND revision = ?"
        with self._transaction() as db:
            return self._bundle(db.execute(query, (name, number)).fetchone())

    def add_revision(self, revision: Revision, layout: BaseLayout, reason: Reason) -> None:
        name = revision.chain.name
        with self._transaction() as db:
            self._insert(revision)
            db.execute(
                "INSERT OR IGNORE INTO chains (name, revision, epoch, layout) VALUES (?, 0, 0, '')", (name,)
            )
            db.execute("UPDATE chains SET revision = ?, deleted = 0 WHERE name = ?", (revision.number, name))
            self._advance(name, layout, [reason])

    def update_spec(self, revision: Revision, reason: Reason) -> None:
        """Replaces a revision's chain with one that means the same to its routers."""
        with self._transaction() as db:
            query = "UPDATE revisions SET spec = ? WHERE chain = ? AND revision = ?"
            db.execute(query, (revision.chain.model_dump_json(), revision.chain.name, revision.number))
            self._record(revision.chain.name, [reason])

    def change_live(self, revision: Revision, reason: Reason) -> None:
        """Adds a revision to the deployment that runs."""
        name = revision.chain.name
        with self._transaction() as db:
            self._insert(revision)
            db.execute(
                "REPLACE INTO configurations VALUES (?, ?)", (revision.deployment, revision.configuration)
            )
            db.execute("UPDATE chains SET revision = ? WHERE name = ?", (revision.number, name))
            self._record(name, [reason])

    def record(self, name: str, reason: Reason) -> None:
        with self._transaction():
            self._record(name, [reason])

    def add_layout(self, name: str, layout: BaseLayout, reasons: Sequence[Reason]) -> None:
        with self._transaction():
            self._advance(name, layout, reasons)

    def update_layout(self, name: str, layout: BaseLayout, reasons: Sequence[Reason] = ()) -> None:
        """Replaces the layout of the stored epoch."""
        with self._transaction() as db:
            query = "UPDATE chains SET layout = ? WHERE name = ? AND epoch = ?"
            db.execute(query, (layout.model_dump_json(), name, layout.epoch))
            self._record(name, reasons)

    def set_paused(self, name: str, paused: bool, reason: Reason) -> None:
        with self._transaction() as db:
            db.execute("UPDATE chains SET paused = ? WHERE name = ?", (paused, name))
            self._record(name, [reason])

    def drained(self) -> set[str]:
        with self._transaction() as db:
            return {row["node"] for row in db.execute("SELECT node FROM drained")}

    def set_drained(self, node: str, drained: bool, chains: Sequence[str], reason: Reason) -> None:
        """The reason goes into the history of each of `chains`."""
        with self._transaction() as db:
            query = "INSERT INTO drained VALUES (?)" if drained else "DELETE FROM drained WHERE node = ?"
            db.execute(query, (node,))
            for name in chains:
                self._record(name, [reason])

    def domains(self) -> dict[str, str]:
        """The failure domain of each node that has one."""
        with self._transaction() as db:
            return {row["node"]: row["domain"] for row in db.execute("SELECT * FROM domains")}

    def set_domain(self, node: str, domain: str | None) -> None:
        with self._transaction() as db:
            db.execute("DELETE FROM domains WHERE node = ?", (node,))
            if domain:
                db.execute("INSERT INTO domains VALUES (?, ?)", (node, domain))

    def rosters(self) -> dict[str, str]:
        """Who shares each function's state, in JSON."""
        with self._transaction() as db:
            return {row["name"]: row["roster"] for row in db.execute("SELECT * FROM rosters")}

    def set_roster(self, name: str, roster: str | None, reasons: Sequence[tuple[str, Reason]]) -> None:
        """Each reason goes into the history of the chain that it comes with."""
        with self._transaction() as db:
            db.execute("DELETE FROM rosters WHERE name = ?", (name,))
            if roster:
                db.execute("INSERT INTO rosters VALUES (?, ?)", (name, roster))
            for chain, reason in reasons:
                self._record(chain, [reason])

    def records(self, kind: str) -> dict[str, str]:
        """Chains' plans, or a provider's settings, tenants, tokens or keys, by name."""
        with self._transaction() as db:
            return dict(db.execute("SELECT name, value FROM records WHERE kind = ?", (kind,)).fetchall())

    def set_records(self, changes: Mapping[tuple[str, str], str | None]) -> None:
        """By kind and name. None removes one."""
        with self._transaction() as db:
            db.executemany("DELETE FROM records WHERE kind = ? AND name = ?", changes)
            kept = [(*key, value) for key, value in changes.items() if value is not None]
            db.executemany("INSERT INTO records VALUES (?, ?, ?)", kept)

    def delete(self, name: str, reason: Reason) -> None:
        with self._transaction() as db:
            db.execute("UPDATE chains SET deleted = 1, paused = 0 WHERE name = ?", (name,))
            self._record(name, [reason])

    def history(self, chain: str | None, limit: int) -> list[HistoryEntry]:
        query = "SELECT * FROM history WHERE :chain IS NULL OR chain = :chain ORDER BY id DESC LIMIT :limit"
        with self._transaction() as db:
            rows = db.execute(query, {"chain": chain, "limit": limit}).fetchall()
        return [HistoryEntry.model_validate(dict(row)) for row in reversed(rows)]

    def history_after(self, after: int, chain: str | None, limit: int) -> list[HistoryEntry]:
        query = "SELECT * FROM history WHERE id > ?1 AND (?2 IS NULL OR chain = ?2) ORDER BY id LIMIT ?3"
        with self._transaction() as db:
            return [
                HistoryEntry.model_validate(dict(row)) for row in db.execute(query, (after, chain, limit))
            ]

    def last_history_id(self) -> int:
        with self._transaction() as db:
            return int(db.execute("SELECT coalesce(max(id), 0) FROM history").fetchone()[0])

    async def wait_for_history(self, after: int, timeout: float) -> None:
        """Returns when there is a later entry, or at the timeout."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while self.last_history_id() <= after:
                    self._recorded.clear()
                    await self._recorded.wait()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._db:
                yield self._db
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def _unusable(self, error: sqlite3.Error) -> UnavailableError:
        return UnavailableError(f"cannot use the store {self._path}: {error}")

    def _insert(self, revision: Revision) -> None:
        bundle = revision.bundle
        blobs = [(bundle.hashes[path], content) for path, content in bundle.files.items()]
        self._db.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", blobs)
        contents = (revision.chain.model_dump_json(), json.dumps(bundle.hashes))
        settings = (revision.port, revision.frame_key, revision.first_epoch, _now(), revision.graph)
        self._db.execute(
            """INSERT INTO revisions
               (chain, revision, deployment, spec, files, port, frame_key, first_epoch, time, graph)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
            (revision.chain.name, revision.number, revision.deployment, *contents, *settings),
        )
        self._prune(revision)

    def _prune(self, latest: Revision) -> None:
        """Drops a chain's oldest revisions, so that hourly block lists do not pile up."""
        name = latest.chain.name
        query = "SELECT revision, files FROM revisions WHERE chain = ? ORDER BY revision DESC"
        counted, size = set(latest.bundle.hashes.values()), 0
        for age, row in enumerate(self._db.execute(query, (name,)).fetchall()):
            for digest in set(json.loads(row["files"]).values()) - counted:
                counted.add(digest)
                length = self._db.execute("SELECT length(content) FROM blobs WHERE sha256 = ?", (digest,))
                size += length.fetchone()[0]
            if age >= MAX_REVISIONS or size > MAX_EARLIER_BYTES:
                self._db.execute("DELETE FROM revisions WHERE chain = ? AND revision <= ?", (name, row[0]))
                self._db.execute(
                    "DELETE FROM blobs WHERE sha256 NOT IN (SELECT value FROM revisions, json_each(files))"
                )
                self._db.execute(
                    "DELETE FROM configurations WHERE deployment NOT IN (SELECT deployment FROM revisions)"
                )
                return

    def _advance(self, name: str, layout: BaseLayout, reasons: Sequence[Reason]) -> None:
        """Compare and swap: an epoch is issued once, and only after the one before it."""
        cursor = self._db.execute(
            "UPDATE chains SET epoch = ?, layout = ? WHERE name = ? AND epoch = ?",
            (layout.epoch, layout.model_dump_json(), name, layout.epoch - 1),
        )
        if cursor.rowcount != 1:
            raise ConflictError(f"epoch {layout.epoch} of {name} does not follow the stored one")
        self._record(name, reasons)

    def _record(self, name: str, reasons: Sequence[Reason]) -> None:
        time = _now()
        self._db.executemany(
            """INSERT INTO history (time, chain, epoch, kind, node, function, message)
               SELECT ?, name, epoch, ?, ?, ?, ? FROM chains WHERE name = ?""",
            [(time, r.kind, r.node, r.function, r.message, name) for r in reasons],
        )
        self._db.execute(
            "DELETE FROM history WHERE id <= (SELECT max(id) FROM history) - ?", (self.max_history,)
        )
        self._recorded.set()

    def _bundle(self, row: sqlite3.Row) -> Bundle:
        files = {
            path: self._db.execute("SELECT content FROM blobs WHERE sha256 = ?", (digest,)).fetchone()[0]
            for path, digest in json.loads(row["files"]).items()
        }
        return Bundle(Chain.model_validate_json(row["spec"]), files)

    def _stored_chain(self, row: sqlite3.Row) -> StoredChain:
        bundle = self._bundle(row)
        revision = Revision(
            bundle,
            row["revision"],
            row["deployment"],
            row["port"],
            row["first_epoch"],
            row["frame_key"],
            row["label"],
            row["graph"],
        )
        kind = RollbackLayout if bundle.chain.protection.mode == "rollback" else Layout
        return StoredChain(revision, kind.model_validate_json(row["layout"]), bool(row["paused"]))


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
