"""A thread of a point of presence that follows the latest orders at its own pace."""

import threading
import time
from collections.abc import Callable

from flowkeel.errors import FlowkeelError
from flowkeel.provider.messages import PopOrders

_PAUSE = 0.25


class Worker(threading.Thread):
    """Its children end with it, and so with the process."""

    def __init__(self, orders: Callable[[], PopOrders | None]) -> None:
        super().__init__(daemon=True)
        self._orders = orders
        self._fault: str | None = None

    def step(self, orders: PopOrders) -> None:
        raise NotImplementedError

    def check(self) -> None:
        """Raises what its last step did."""
        if fault := self._fault:
            raise FlowkeelError(fault)

    def run(self) -> None:
        while True:
            try:
                self.step(orders) if (orders := self._orders()) else time.sleep(_PAUSE)
                self._fault = None
            except (FlowkeelError, OSError) as error:
                self._fault = str(error)
                time.sleep(_PAUSE)
