"""What the two daemons share: a key, reports to the controller, and orders that outlast it."""

import fcntl
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

from flowkeel.errors import ConflictError, FlowkeelError, InputError
from flowkeel.hosts import replace_file
from flowkeel.outsourcing import wireguard
from flowkeel.provider import messages

log = logging.getLogger(__name__)

_REPORT_INTERVAL, _TICK = 0.5, 0.25

Report = TypeVar("Report", bound=messages.Report)
Orders = TypeVar("Orders", bound=messages.Orders)


class Follower(Generic[Report, Orders]):
    def __init__(
        self,
        directory: Path,
        kinds: tuple[type[Report], type[Orders]],
        send: Callable[[Report], Orders | None],
    ) -> None:
        os.umask(0o077)  # The directory may be the operator's, and open to others.
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.key, self._file = directory / "wireguard.key", directory / "orders.json"
        self._lock = (directory / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConflictError(f"another daemon is using {directory}") from None
        if not self.key.exists():
            replace_file(self.key, wireguard.generate_key().encode())
        self.report: Report = kinds[0](public_key=wireguard.public_key(self.key))
        self.orders: Orders | None = None
        try:
            self.orders = (
                kinds[1].model_validate_json(self._file.read_bytes()) if self._file.exists() else None
            )
        except ValidationError:
            raise InputError(
                f"{self._file} does not hold this daemon's orders; remove it, to have them sent again"
            ) from None
        self._send, self._news = send, threading.Event()
        self._problems: dict[str, str] = {}

    def serve(self, obey: Callable[[Orders], dict[str, object]]) -> None:
        """Calls `obey` again and again, until SIGTERM or SIGINT. That returns the next report's fields."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        threading.Thread(target=self._talk, daemon=True).start()
        with suppress(KeyboardInterrupt):
            while True:
                self._news.clear()
                before, self._problems, fields = self._problems, {}, {}
                with self.attempt("the host"):
                    fields = obey(self.orders) if self.orders else {}
                for problem in set(self._problems.values()) - set(before.values()):
                    log.warning("%s", problem)
                problems = [problem[:1000] for problem in self._problems.values()][:64]
                self.report = self.report.model_copy(update=fields | {"problems": problems})
                self._news.wait(_TICK)

    @contextmanager
    def attempt(self, subject: str) -> Iterator[None]:
        """A fault is reported, and holds up nothing else."""
        try:
            yield
        except (FlowkeelError, OSError) as error:
            self._problems[subject] = f"{subject}: {' '.join(str(error).split())}"

    def _talk(self) -> None:
        complaint = None
        while True:
            try:
                generation = self.orders.generation if self.orders else ""
                if orders := self._send(self.report.model_copy(update={"generation": generation})):
                    self._take(orders)
                if complaint != "":
                    log.info("in touch with the controller")
                complaint = ""
            except (FlowkeelError, OSError, ValidationError) as error:
                if str(error) != complaint:
                    log.warning("%s; going on with the last orders", error)
                complaint = str(error)
            time.sleep(_REPORT_INTERVAL)

    def _take(self, orders: Orders) -> None:
        old, self.orders = self.orders, orders
        self._news.set()
        if old is None or old.model_copy(update={"generation": orders.generation}) != orders:
            replace_file(self._file, orders.model_dump_json().encode())
