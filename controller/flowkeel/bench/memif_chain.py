"""A chain of one function, whose head and replica each poll a core and meet over DPDK's memif."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from flowkeel.bench import dpdk, memif
from flowkeel.bench.context import Context
from flowkeel.bench.router import Router, wait_until
from flowkeel.control import layout
from flowkeel.errors import FlowkeelError

_GRAPH = """
DPDKInfo({mbufs});
node :: ChainNode(CHAIN bench, NODE {name}, FUNCTIONS function, ETHER {ether}, IP {ip});
function :: {function};

source :: FromDPDKDevice(0, PROMISC false, ACTIVE false)
  -> offered :: Counter -> Strip(14) -> CheckIPHeader(CHECKSUM true) -> [0]node[0] -> Discard;
Idle -> [1]node[1] -> delivered :: Counter -> Discard;
FromDPDKDevice(1, PROMISC false) -> [2]node[2] -> ToDPDKDevice(1);
node[3] -> [0]function[0] -> [3]node;
node[4] -> [1]function[1] -> [4]node;

// The clock and the counts, read at one instant.
sample :: Script(TYPE PASSIVE, return $(now) $(offered.count) $(delivered.count));
"""


@dataclass
class MemifChain:
    head: Router
    replica: Router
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
        group = layout.Group(name="function", head=self.head.name, term=1, fresh=True)
        nodes = memif.describe(self.routers)
        # As a controller does: the replica joins as a learner, and is listed as a replica once in sync.
        for standing in ("learners", "replicas"):
            self.epoch += 1
            functions = (group.model_copy(update={standing: members}),)
            plan = layout.Layout(epoch=self.epoch, nodes=nodes, functions=functions)
            for router in self.routers:
                router.write("node.layout", plan.model_dump_json(by_alias=True, exclude_none=True))
            wait_until(self.is_ready, "the chain to be ready")

    def holds(self, flows: int) -> bool:
        """Whether every copy has at least this many."""
        return all(int(router.read("function.count")) >= flows for router in self.routers)

    def is_ready(self) -> bool:
        """Whether the head may emit, with exactly the members that it should have, in sync."""
        role = _role(self.head)
        synced = [member["node"] for member in role.get("members", ()) if member["synced"]]
        return bool(role.get("lease")) and synced == [router.name for router in self.routers[1:]]

    def verify(self, flows: int) -> None:
        """Stops the input. Raises unless every copy holds exactly these flows, and all are the same."""
        self.head.write("source.active", "false")
        wait_until(lambda: self.is_ready() and _role(self.head)["held"] == 0, "the replica to catch up")
        if self.protected:
            self.head.write("node.audit", self.epoch)
            wait_until(
                lambda: all(_role(one).get("audit", {}).get("id") == self.epoch for one in self.routers),
                "the audit",
            )
            if _role(self.head)["audit"] != _role(self.replica)["audit"]:
                raise FlowkeelError("the replica's state differs from the head's")
        for router in self.routers:
            if (count := int(router.read("function.count"))) != flows:
                raise FlowkeelError(f"the {router.name} holds {count} of {flows} flows")


@contextmanager
def start_chain(
    context: Context, function: str, capture: Path, *, endless: bool, protected: bool
) -> Iterator[MemifChain]:
    """Yields a chain that is ready, and whose input starts when `source.active` is written."""
    # An endless capture is kept in mbufs.
    source, mbufs = dpdk.replay(capture, endless=endless), 131_071 if endless else 16_383
    ends = [
        memif.End("head", [source], partial(_GRAPH.format, function=function, mbufs=mbufs)),
        memif.End("replica", ["net_null0"], partial(_GRAPH.format, function=function, mbufs=16_383)),
    ]
    with memif.start(context, ends) as (head, replica), ExitStack() as stack:
        chain = MemifChain(head, replica)
        stack.callback(replica.set_running, True)
        chain.set_protected(protected)
        yield chain


def _role(router: Router) -> dict[str, Any]:
    return dict(router.status()["functions"][0])
