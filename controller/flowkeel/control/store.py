"""The controller's durable state, in SQLite. Every method is one transaction, on disk when it returns."""

import fcntl
import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from flowkeel.chain.bundle import Bundle
from flowkeel.chain.model import Chain
from flowkeel.control.layout import BaseLayout, Layout, Reason
from flowkeel.control.rollback.layout import RollbackLayout
from flowkeel.errors import ConflictError, FlowkeelError, UnavailableError
from flowkeel.schema import HistoryEntry

MAX_HISTORY = 100_000

# Script n takes a store from version n to n + 1. Append to this list; never edit what has shipped.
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

    @property
    def chain(self) -> Chain:
        return self.bundle.chain


@dataclass(frozen=True)
class StoredChain:
    revision: Revision
    layout: BaseLayout
    paused: bool


class Store:
    def __init__(self, path: Path, migrations: Sequence[str] = MIGRATIONS) -> None:
        self._path = path
        self._lock = path.with_suffix(".lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise ConflictError(f"another controller is using {path}") from None
        path.touch(mode=0o600)  # It holds the frame keys.
        self._db = sqlite3.connect(path)
        self._db.row_factory = sqlite3.Row
        try:
            self._migrate(migrations)
        except FlowkeelError:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()
        self._lock.close()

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
        """The revision replaces its deployment's last, so that hourly block lists do not pile up."""
        name = revision.chain.name
        with self._transaction() as db:
            db.execute("DELETE FROM revisions WHERE deployment = ?", (revision.deployment,))
            self._insert(revision)
            db.execute(
                "REPLACE INTO configurations VALUES (?, ?)", (revision.deployment, revision.configuration)
            )
            db.execute("UPDATE chains SET revision = ? WHERE name = ?", (revision.number, name))
            db.execute(
                "DELETE FROM blobs WHERE sha256 NOT IN (SELECT value FROM revisions, json_each(files))"
            )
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

    def delete(self, name: str, reason: Reason) -> None:
        with self._transaction() as db:
            db.execute("UPDATE chains SET deleted = 1, paused = 0 WHERE name = ?", (name,))
            self._record(name, [reason])

    def history(self, chain: str | None, limit: int) -> list[HistoryEntry]:
        query = "SELECT * FROM history WHERE :chain IS NULL OR chain = :chain ORDER BY id DESC LIMIT :limit"
        with self._transaction() as db:
            rows = db.execute(query, {"chain": chain, "limit": limit}).fetchall()
        return [HistoryEntry.model_validate(dict(row)) for row in reversed(rows)]

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._db:
                yield self._db
        except sqlite3.Error as error:
            raise UnavailableError(f"cannot use the store {self._path}: {error}") from error

    def _migrate(self, migrations: Sequence[str]) -> None:
        with self._transaction() as db:
            version = db.execute("PRAGMA user_version").fetchone()[0]
            if version > len(migrations):
                raise ConflictError(f"{self._path} was written by a newer Flowkeel (store version {version})")
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            for number, script in enumerate(migrations[version:], version + 1):
                db.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")

    def _insert(self, revision: Revision) -> None:
        bundle = revision.bundle
        blobs = [(bundle.hashes[path], content) for path, content in bundle.files.items()]
        self._db.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", blobs)
        contents = (revision.chain.model_dump_json(), json.dumps(bundle.hashes))
        settings = (revision.port, revision.frame_key, revision.first_epoch)
        self._db.execute(
            "INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (revision.chain.name, revision.number, revision.deployment, *contents, *settings),
        )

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
        time = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        self._db.executemany(
            """INSERT INTO history (time, chain, epoch, kind, node, function, message)
               SELECT ?, name, epoch, ?, ?, ?, ? FROM chains WHERE name = ?""",
            [(time, r.kind, r.node, r.function, r.message, name) for r in reasons],
        )
        self._db.execute("DELETE FROM history WHERE id <= (SELECT max(id) FROM history) - ?", (MAX_HISTORY,))

    def _stored_chain(self, row: sqlite3.Row) -> StoredChain:
        files = {
            path: self._db.execute("SELECT content FROM blobs WHERE sha256 = ?", (digest,)).fetchone()[0]
            for path, digest in json.loads(row["files"]).items()
        }
        bundle = Bundle(Chain.model_validate_json(row["spec"]), files)
        revision = Revision(
            bundle,
            row["revision"],
            row["deployment"],
            row["port"],
            row["first_epoch"],
            row["frame_key"],
            row["label"],
        )
        kind = RollbackLayout if bundle.chain.protection.mode == "rollback" else Layout
        return StoredChain(revision, kind.model_validate_json(row["layout"]), bool(row["paused"]))
