"""Takes a leader's changes to etcd, in order, and holds back what depends on them."""

import asyncio
import sqlite3
from collections import deque
from collections.abc import Callable

from flowkeel.chain.bundle import Bundle
from flowkeel.control.etcd import rows
from flowkeel.control.etcd.tenure import Tenure


class Journal:
    def __init__(self, tenure: Tenure, db: sqlite3.Connection, files: dict[str, list[str]]) -> None:
        self._tenure = tenure
        self._db = db
        self._files = files
        """The keys of each file that etcd has, or will have once the queue is written."""
        self._keys = rows.primary_keys(db)
        self._touched: dict[tuple[str, tuple[object, ...]], None] = {}
        self._queue: deque[rows.Changes] = deque()
        self._queued = self._written = 0
        self._waiting: deque[tuple[int, Callable[[], None]]] = deque()
        self._wanted = asyncio.Event()
        self._watch_tables()
        for digest in files.keys() - {digest for (digest,) in db.execute("SELECT sha256 FROM blobs")}:
            self._enqueue(dict.fromkeys(files.pop(digest)))  # An apply was cut short.

    def collect(self) -> list[rows.Changes]:
        """The open transaction's new files, and its other changes. Raises if etcd would refuse them."""
        uploads: rows.Changes = {}
        ranked = []
        touched, self._touched = self._touched, {}
        for table, identity in touched:
            where = " AND ".join(f"{column} = ?" for column in self._keys[table])
            row = self._db.execute(f"SELECT * FROM {table} WHERE {where}", identity).fetchone()
            if table != "blobs":
                rank = (table == "history", row is None)
                ranked.append((rank, rows.row_key(table, identity), row and rows.row_value(row)))
            elif row is None:
                ranked += [((True, True), key, None) for key in self._files.get(str(identity[0]), ())]
            elif row["sha256"] not in self._files:
                uploads |= rows.pieces(row["sha256"], row["content"])
        # If it needs several requests, the first has all that matters; history and tidying up follow.
        return [uploads, {key: value for _, key, value in sorted(ranked, key=lambda each: each[0])}]

    def append(self, collected: list[rows.Changes]) -> None:
        for changes in collected:
            self._note_files(changes)
            self._enqueue(changes)

    def when_written(self, act: Callable[[], None]) -> None:
        if self._written == self._queued and not self._waiting:
            act()
        else:
            self._waiting.append((self._queued, act))

    async def upload(self, bundle: Bundle) -> None:
        """Beside the queue, which must hold no deletion of these files."""
        missing = {d: bundle.files[path] for path, d in bundle.hashes.items() if d not in self._files}
        changes = {key: piece for file in missing.items() for key, piece in rows.pieces(*file).items()}
        for request in rows.split(changes):
            await asyncio.to_thread(self._tenure.upload, request)
        self._note_files(changes)

    async def write(self) -> None:
        """Runs until a write fails. What gathers during one request goes in the next."""
        while True:
            while not self._queue:
                self._wanted.clear()
                await self._wanted.wait()
            request, count = rows.take_request(self._queue)
            await asyncio.to_thread(self._tenure.write, request)
            self._written += count
            while self._waiting and self._waiting[0][0] <= self._written:
                self._waiting.popleft()[1]()

    def _enqueue(self, changes: rows.Changes) -> None:
        for request in rows.split(changes):
            self._queue.append(request)
            self._queued += 1
            self._wanted.set()

    def _note_files(self, changes: rows.Changes) -> None:
        for key, value in changes.items():
            if key.startswith("files/") and value is None:
                self._files.pop(key.split("/")[1], None)
            elif key.startswith("files/"):
                self._files.setdefault(key.split("/")[1], []).append(key)

    def _watch_tables(self) -> None:
        self._db.create_function("touch", -1, lambda table, *key: self._touched.setdefault((table, key)))
        for table, columns in self._keys.items():
            for event, row in (("INSERT", "new"), ("UPDATE", "new"), ("DELETE", "old")):
                identity = ", ".join(f"{row}.{column}" for column in columns)
                self._db.execute(
                    f"""CREATE TEMP TRIGGER {table}_{event} AFTER {event} ON {table}
                        BEGIN SELECT touch('{table}', {identity}); END"""
                )
