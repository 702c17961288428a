"""Load that goes from a logger's core to a function on a master's core and back, with or without protection.

Both processes hold all three ways of making the trip, because rates differ far more between processes than
between ways.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal

from flowkeel.bench import generator, memif
from flowkeel.bench.context import Context
from flowkeel.bench.generator import Trip
from flowkeel.bench.router import Router, wait_until
from flowkeel.control import layout
from flowkeel.errors import FlowkeelError

Way = Literal["rollback", "chain", "wire"]
"""Under rollback recovery; through a chain with no replicas; or as plain Ethernet frames."""

NO_SNAPSHOTS = 60_000
"""Milliseconds: longer than any run."""

_WAYS: tuple[Way, ...] = ("rollback", "chain", "wire")

# A pause of the whole machine must not count as a fault, hence DETECT.
_COMMON = """
DPDKInfo(16383);
elementclass Through {{ input -> Null -> output; input[1] -> [1]output }}
rollback :: RollbackNode(CHAIN r, NODE {name}, FUNCTIONS for_rollback, ETHER {ether}, IP {ip}, DETECT 1000,
                         LOG_LIMIT 2048);
chain :: ChainNode(CHAIN c, NODE {name}, FUNCTIONS there for_chain back, ETHER {ether}, IP {ip}, DETECT 1000,
                   PORT 7641);
for_rollback :: {function};
for_chain :: {function};
there, back :: Through;
fabric :: ToDPDKDevice(0, IQUEUE 4096);
FromDPDKDevice(0, PROMISC false) -> frames :: Classifier(36/1dd8, 36/1dd9, -);
frames[0] -> rollback -> fabric;
frames[1] -> [2]chain[2] -> fabric;

chain[3] -> there -> [3]chain;       chain[4] -> [1]there[1] -> [4]chain;
chain[5] -> for_chain -> [5]chain;   chain[6] -> [1]for_chain[1] -> [6]chain;
chain[7] -> back -> [7]chain;        chain[8] -> [1]back[1] -> [8]chain;
Idle -> [1]chain[0] -> Discard;
elementclass Frame {{ input -> EtherEncap(0x0800, {ether}, 02:00:00:00:03:ff) -> output }}
"""

_LOGGER = """
rollback_load, chain_load, wire_load :: LoadGenerator({flows});
rollback_load -> in :: InputLogger(rollback);   Idle -> [1]in;
out :: OutputLogger(rollback) -> Discard;   out[1] -> rollback_load;
chain_load -> [0]chain[1] -> chain_load;
wire_load -> Frame -> fabric;   frames[2] -> Strip(14) -> wire_load;
Idle -> for_rollback -> Discard;   Idle -> [1]for_rollback[1] -> Discard;
"""

_MASTER = """
from :: FromLogger(rollback) -> for_rollback -> to :: ToLogger(rollback);
from[1] -> [1]for_rollback[1] -> [1]to;
Idle -> [0]chain[1] -> Discard;
frames[2] -> Strip(14) -> MarkIPHeader -> for_wire :: {function} -> Frame -> fabric;
Idle -> [1]for_wire[1] -> Discard;
"""


class Path:
    def __init__(self, logger: Router, master: Router) -> None:
        self.logger, self.master = logger, master
        self._routers = [logger, master]
        self._epoch = self._term = 1
        groups = tuple(
            layout.Group(name=name, head=router.name, term=1, fresh=True)
            for name, router in (("there", logger), ("for_chain", master), ("back", logger))
        )
        plan = layout.Layout(epoch=1, nodes=memif.describe(self._routers, "chain"), functions=groups)
        for router in self._routers:
            router.write("chain.layout", plan.for_routers())

    def set_snapshots(self, interval_ms: int) -> None:
        """Returns once a snapshot has emptied the log."""
        self._appoint(1)
        wait_until(lambda: self.logger.status("rollback")["logger"]["input_bytes"] == 0, "a snapshot")
        self._appoint(interval_ms)
        time.sleep(0.05)  # For one that had just begun.

    def recover(self) -> dict[str, Any]:
        """Has the master drop its state and recover as a backup would. Returns its account of that."""
        self._term = self._epoch + 1
        self._appoint(NO_SNAPSHOTS)
        master = self.master.status("rollback")["master"]
        if master["diverged"] or self.logger.status("rollback")["logger"]["diverged"]:
            raise FlowkeelError("the replay did not repeat the first run")
        return dict(master["recovery"])

    def send(self, way: Way, count: int, rate: float = 0, expected: float = 0) -> Trip:
        try:
            return generator.send(self.logger, f"{way}_load", count, rate, expected)
        except FlowkeelError as error:
            raise FlowkeelError(f"{error.message} ({way})") from None

    def _appoint(self, interval_ms: int) -> None:
        self._epoch += 1
        plan = {
            "version": 1,
            "epoch": self._epoch,
            "snapshot_ms": interval_ms,
            "nodes": [node.model_dump(mode="json") for node in memif.describe(self._routers, "rollback")],
            "logger": {"node": self.logger.name, "since": 1},
            "master": {"node": self.master.name, "term": self._term},
        }
        for router in self._routers:
            router.write("rollback.layout", json.dumps(plan))
        wait_until(lambda: self.master.status("rollback")["master"]["phase"] == "live", "the master to serve")


@contextmanager
def start_path(context: Context, function: str, flows: int, preamble: str = "") -> Iterator[Path]:
    """Yields a path whose three copies of the function have each seen every flow."""

    def graph(part: str, function: str, **address: str) -> str:
        return preamble + (_COMMON + part).format(function=function, flows=flows, **address)

    ends = [
        memif.End("logger", [], partial(graph, _LOGGER, "Through")),
        memif.End("master", [], partial(graph, _MASTER, function)),
    ]
    with memif.start(context, ends) as (logger, master):
        path = Path(logger, master)
        path.set_snapshots(100)
        for way in _WAYS:
            path.send(way, flows)
        yield path
