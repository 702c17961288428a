"""A chain whose head and replica each poll a core and meet over DPDK's memif."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from flowkeel.bench import dpdk, memif
from flowkeel.bench.context import Context
from flowkeel.bench.flows import mbufs_for
from flowkeel.bench.router import Router, wait_until
from flowkeel.control import layout
from flowkeel.errors import FlowkeelError

_NODE = """
DPDKInfo({mbufs});
node :: ChainNode(CHAIN bench, NODE {name}, FUNCTIONS {names}, ETHER {ether}, IP {ip});
"""
_FUNCTION = """
{name} :: {element};
node[{out}] -> [0]{name}[0] -> [{out}]node;
node[{back}] -> [1]{name}[1] -> [{back}]node;
"""
_REPLAY = """
source :: FromDPDKDevice(0, PROMISC false, ACTIVE false)
  -> offered :: Counter -> Strip(14) -> CheckIPHeader(CHECKSUM true) -> [0]node[0] -> Discard;
Idle -> [1]node[1] -> delivered :: AverageCounter -> Discard;
FromDPDKDevice(1, PROMISC false) -> [2]node[2] -> ToDPDKDevice(1);

// The clock and the counts, read at one instant.
sample :: Script(TYPE PASSIVE, return $(now) $(offered.count) $(delivered.count));
"""


@dataclass(frozen=True)
class Wiring:
    """What surrounds `node` in one router. The fabric is port 1."""

    graph: str
    device: str = "net_null0"
    mbufs: int = 16_383


@dataclass
class MemifChain:
    head: Router
    replica: Router
    functions: Sequence[str]
    protected: bool = False
    epoch: int = 0

    @property
    def routers(self) -> list[Router]:
        return [self.head, self.replica] if self.protected else [self.head]

    def set_protected(self, protected: bool) -> None:
        """Without protection the head has no members or peers, and the replica's process is stopped."""
        self.protected = protected
        self.replica.set_running(protected)
        members = tuple(layout.Member(node=router.name, since=self.epoch + 1) for router in self.routers[1:])
        groups = [layout.Group(name=name, head=self.head.name, term=1, fresh=True) for name in self.functions]
        nodes = memif.describe(self.routers)
        # As a controller does: the replica joins as a learner, and is listed as a replica once in sync.
        for standing in ("learners", "replicas"):
            self.epoch += 1
            functions = tuple(group.model_copy(update={standing: members}) for group in groups)
            plan = layout.Layout(epoch=self.epoch, nodes=nodes, functions=functions)
            for router in self.routers:
                router.write("node.layout", plan.for_routers())
            wait_until(self.is_ready, "the chain to be ready")

    def holds(self, flows: int) -> bool:
        """Whether every copy has at least this many."""
        return all(count >= flows for _, count in self._counts())

    def is_ready(self) -> bool:
        """Whether the head may emit, with exactly the members that it should have, in sync."""
        replicas = [router.name for router in self.routers[1:]]
        return all(
            role.get("lease")
            and [one["node"] for one in role.get("members", ()) if one["synced"]] == replicas
            for role in _roles(self.head)
        )

    def verify(self, flows: int) -> None:
        """Raises unless every copy holds exactly these flows, and all are the same. The input must be off."""
        wait_until(
            lambda: self.is_ready() and not any(role["held"] for role in _roles(self.head)),
            "the replica to catch up",
        )
        if self.protected:
            self.head.write("node.audit", self.epoch)
            wait_until(
                lambda: all(audit.get("id") == self.epoch for one in self.routers for audit in _audits(one)),
                "the audit",
            )
            if _audits(self.head) != _audits(self.replica):
                raise FlowkeelError("the replica's state differs from the head's")
        for router, count in self._counts():
            if count != flows:
                raise FlowkeelError(f"the {router.name} holds {count} of {flows} flows")

    def _counts(self) -> Iterator[tuple[Router, int]]:
        return ((one, int(one.read(f"{name}.count"))) for one in self.routers for name in self.functions)


def start_chain(
    context: Context, functions: Sequence[str], capture: Path, *, endless: bool, protected: bool
) -> AbstractContextManager[MemifChain]:
    """A chain whose input starts when `source.active` is written."""
    # An endless capture is kept in mbufs.
    mbufs = mbufs_for(capture) if endless else Wiring.mbufs
    head = Wiring(_REPLAY, dpdk.replay(capture, endless=endless), mbufs)
    return start(context, functions, head, Wiring(_REPLAY), protected=protected)


@contextmanager
def start(
    context: Context, functions: Sequence[str], head: Wiring, replica: Wiring, *, protected: bool
) -> Iterator[MemifChain]:
    """Yields a chain of these elements that is ready."""
    names = [f"function{number}" for number in range(len(functions))]

    def graph(wiring: Wiring, **node: str) -> str:
        parts = (
            _FUNCTION.format(name=name, element=element, out=3 + 2 * number, back=4 + 2 * number)
            for number, (name, element) in enumerate(zip(names, functions, strict=True))
        )
        return _NODE.format(mbufs=wiring.mbufs, names=" ".join(names), **node) + "".join(parts) + wiring.graph

    ends = [
        memif.End(name, [wiring.device], partial(graph, wiring))
        for name, wiring in (("head", head), ("replica", replica))
    ]
    with memif.start(context, ends) as routers, ExitStack() as stack:
        chain = MemifChain(routers[0], routers[1], names)
        stack.callback(chain.replica.set_running, True)
        chain.set_protected(protected)
        yield chain


def _roles(router: Router) -> list[dict[str, Any]]:
    return list(router.status()["functions"])


def _audits(router: Router) -> list[dict[str, Any]]:
    return [role.get("audit", {}) for role in _roles(router)]
