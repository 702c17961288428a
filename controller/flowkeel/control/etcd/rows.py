"""How the store's tables lie in etcd: a key for each row, and files in pieces that fit a request."""

import hashlib
import json
import sqlite3
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping

from flowkeel.control.etcd.client import Etcd
from flowkeel.control.store import MIGRATIONS, connect
from flowkeel.errors import ConflictError, InputError

FORMAT = "format"
VERSION = str(len(MIGRATIONS)).encode()
UNFINISHED = b"unfinished"
"""The format while a store is being moved in."""
MAX_HISTORY = 10_000
"""A new leader reads it all before it acts."""

# By default, etcd takes 128 operations and 1.5 MiB in a request.
_MAX_OPERATIONS = 120
_MAX_REQUEST_BYTES = 1 << 20
_MAX_ROW_BYTES = 768 << 10
_PIECE_BYTES = 512 << 10

Changes = dict[str, bytes | None]
"""The new value of each key, or None to delete it."""


def require_readable(etcd: Etcd, found: bytes | None) -> None:
    if found == UNFINISHED:
        raise ConflictError(f"a move into {etcd.address} is unfinished: run `flowkeel store move` again")
    if found is not None and not found.isdigit():
        raise ConflictError(f"{etcd.address} holds something that is not a Flowkeel store")
    if found is not None and int(found) > int(VERSION):
        raise ConflictError(f"{etcd.address} was written by a newer Flowkeel (store version {int(found)})")


def primary_keys(db: sqlite3.Connection) -> dict[str, list[str]]:
    """The key columns of every table."""
    query = """SELECT t.name, c.name FROM sqlite_schema AS t, pragma_table_info(t.name) AS c
               WHERE t.type = 'table' AND c.pk ORDER BY c.pk"""
    keys = defaultdict(list)
    for table, column in db.execute(query):
        keys[table].append(column)
    return dict(keys)


def row_key(table: str, identity: Iterable[object]) -> str:
    return f"rows/{table}/{'/'.join(map(str, identity))}"


def row_value(row: sqlite3.Row) -> bytes:
    value = json.dumps(dict(row)).encode()
    if len(value) > _MAX_ROW_BYTES:
        raise InputError(f"etcd takes no chain of more than {_MAX_ROW_BYTES >> 10} KiB, apart from its files")
    return value


def pieces(digest: str, content: bytes) -> Changes:
    starts = range(0, len(content) or 1, _PIECE_BYTES)
    return {f"files/{digest}/{n:04}": content[at : at + _PIECE_BYTES] for n, at in enumerate(starts)}


def stored_files(etcd: Etcd) -> dict[str, list[str]]:
    """The keys of each file's pieces, by its digest."""
    files = defaultdict(list)
    for key, _ in etcd.scan("files", 64, values=False):
        files[key.partition("/")[0]].append(f"files/{key}")
    return dict(files)


def fetch(etcd: Etcd, digest: str) -> bytes | None:
    """None unless the whole file is there."""
    content = b"".join(value for _, value in etcd.scan(f"files/{digest}", 2))
    return content if hashlib.sha256(content).hexdigest() == digest else None


def load(etcd: Etcd, known: Mapping[str, bytes]) -> sqlite3.Connection:
    """A private copy of the store. `known` has files that need not be fetched."""
    db = connect(None)
    columns = {
        table: {row["name"] for row in db.execute(f"PRAGMA table_info({table})")}
        for table in primary_keys(db)
    }
    with db:
        for key, value in etcd.scan("rows", 1000):
            table = key.partition("/")[0]
            try:
                row = json.loads(value)
                if not row.keys() <= columns[table]:
                    raise ValueError("it has an unknown column")
                marks = ", ".join("?" * len(row))
                db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", [*row.values()])
            except (ValueError, KeyError, AttributeError, sqlite3.Error) as error:
                raise ConflictError(f"{etcd.address}/rows/{key} is damaged: {error}") from None
        for (digest,) in db.execute("SELECT DISTINCT value FROM revisions, json_each(files)").fetchall():
            if (content := known[digest] if digest in known else fetch(etcd, digest)) is None:
                raise ConflictError(f"{etcd.address}/files/{digest} is damaged")
            db.execute("INSERT INTO blobs VALUES (?, ?)", (digest, content))
    return db


def split(changes: Changes) -> Iterator[Changes]:
    """Into requests that etcd takes, in order."""
    part: Changes = {}
    size = 0
    for key, value in changes.items():
        if part and not _fits(len(part) + 1, size + _size({key: value})):
            yield part
            part, size = {}, 0
        part[key] = value
        size += _size({key: value})
    if part:
        yield part


def take_request(queue: deque[Changes]) -> tuple[Changes, int]:
    """Merges as many from the front as fit one request, and says how many."""
    merged: Changes = {}
    count = size = 0
    while queue and (not count or _fits(len(merged) + len(queue[0]), size + _size(queue[0]))):
        size += _size(queue[0])
        merged |= queue.popleft()
        count += 1
    return merged, count


def _size(changes: Changes) -> int:
    return sum(len(key) + len(value or b"") for key, value in changes.items())


def _fits(operations: int, size: int) -> bool:
    return operations <= _MAX_OPERATIONS and size <= _MAX_REQUEST_BYTES
