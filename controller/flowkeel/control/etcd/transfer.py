"""Moves a store from SQLite into etcd."""

import sqlite3
from contextlib import closing
from pathlib import Path

from flowkeel.control.etcd import rows
from flowkeel.control.etcd.address import EtcdAddress
from flowkeel.control.etcd.client import Etcd
from flowkeel.control.etcd.tenure import Tenure
from flowkeel.control.store import Store, connect
from flowkeel.errors import ConflictError, NotFoundError


def move(path: Path, address: EtcdAddress) -> list[str]:
    """Returns the chains. The file is renamed, as a controller that used it again would repeat epochs."""
    if not path.is_file():
        raise NotFoundError(f"there is no store at {path}")
    etcd = Etcd(address)
    with closing(Store(path)) as store:
        names = [stored.revision.chain.name for stored in store.chains()]
        with closing(connect(path)) as db:
            contents = _contents(db)
        if (tenure := Tenure.claim(etcd, {"name": "`flowkeel store move`"})) is None:
            raise ConflictError(f"a controller is using {address}: stop it first")
        try:
            _replace(etcd, tenure, contents)
        finally:
            tenure.resign()
    path.rename(path.with_suffix(".moved.db"))
    return names


def _contents(db: sqlite3.Connection) -> rows.Changes:
    contents: rows.Changes = {}
    for table, columns in rows.primary_keys(db).items():
        latest = f"ORDER BY id DESC LIMIT {rows.MAX_HISTORY}" if table == "history" else ""
        for row in db.execute(f"SELECT * FROM {table} {latest}"):
            if table == "blobs":
                contents |= rows.pieces(row["sha256"], row["content"])
            else:
                contents[rows.row_key(table, (row[column] for column in columns))] = rows.row_value(row)
    return contents


def _replace(etcd: Etcd, tenure: Tenure, contents: rows.Changes) -> None:
    found = etcd.get(rows.FORMAT).get(rows.FORMAT)
    leftovers = [f"rows/{key}" for key, _ in etcd.scan("rows", 1000, values=False)]
    if found is None or found.value != rows.UNFINISHED:
        rows.require_readable(etcd, found.value if found else None)
        if leftovers:
            raise ConflictError(f"{etcd.address} already holds a store: choose another prefix")
    tenure.write({rows.FORMAT: rows.UNFINISHED})
    for request in rows.split(dict.fromkeys(leftovers) | contents):
        tenure.renew()
        tenure.write(request)
    tenure.write({rows.FORMAT: rows.VERSION})
