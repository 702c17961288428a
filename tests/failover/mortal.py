"""`mortal.py FUSE ARGUMENTS…` runs the real controller, which SIGKILLs itself after a chosen step.

A step is a write to the store, or an order to an agent: nothing else of the controller outlives it. While the
file FUSE exists, each step lowers the number in it. At zero, the file becomes FUSE.blown and names the step.
"""

import os
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

from flowkeel.__main__ import main
from flowkeel.control.store import Store
from flowkeel.wire import Connection

ORDERS = {"interfaces", "run", "prepare", "reload", "layout", "remove"}

fuse = Path(sys.argv.pop(1))
send, transaction = Connection.send, Store._transaction


def step(name):
    if not fuse.exists():
        return
    left = int(fuse.read_text()) - 1
    fuse.write_text(str(left) if left else name)
    if not left:
        fuse.rename(fuse.with_suffix(".blown"))
        os.kill(os.getpid(), signal.SIGKILL)


def counted_send(self, kind, **fields):
    send(self, kind, **fields)
    if kind in ORDERS:
        step(kind)


@contextmanager
def counted_transaction(self):
    before = self._db.total_changes
    with transaction(self) as db:
        yield db
    if self._db.total_changes != before:
        step("store")


Connection.send, Store._transaction = counted_send, counted_transaction
main()
