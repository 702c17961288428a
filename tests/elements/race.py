"""One logger, and a succession of four-threaded masters that run racer.cc and are killed."""

import struct
from collections import Counter, namedtuple
from dataclasses import dataclass

from .pair import LOG_FLAG_AT, OUT, RollbackPair, eventually, fabric_address
from .wire import CLIENT, SERVER, read_capture, udp

THREADS = 4
KEYS = 1024
HURRY, LINGER, ABORT = range(3)
SHARD_AT = LOG_FLAG_AT + 1
DUMPS = ("released", "duplicates", "quarantined")

Payload = namedtuple("Payload", "number request ticket crowd time chance previous digest ticks earlier")
PAYLOAD = struct.Struct("<10Q")


def payload(packet):
    return Payload(*PAYLOAD.unpack_from(packet, 28))


@dataclass
class Point:
    """The master is killed when it has sent so many frames of log. Of the last few, one shard's are lost."""

    frames: int
    lossy_frames: int
    shard: int


def node(name, queue, keywords=""):
    address = fabric_address(name)
    return f"""node :: RollbackNode(CHAIN test, NODE {name}, ETHER {address["ether"]}, IP {address["ip"]},
                                    SHARDS {THREADS}, DETECT 1000 {keywords});
        FromDevice({name}fabric, PROMISC true) -> node -> {queue} ToDevice({name}fabric);"""


LOGGER = """
    il :: InputLogger(node); ol :: OutputLogger(node);
    FromDevice(n1lan, PROMISC true) -> Classifier(12/0800) -> Strip(14) -> CheckIPHeader -> il; Idle -> [1]il;
    ol[0] -> Discard; ol[1] -> released :: Dump(released); ol[2] -> duplicates :: Dump(duplicates);
    il -> quarantined :: Dump(quarantined);"""
DUMP = """elementclass Dump { $name |
    input -> Queue(100000) -> Unqueue(32) -> count :: Counter -> ToDump($name.pcap, ENCAP IP) };"""
MASTER = """require(package racer);
    from :: FromLogger(node); to :: ToLogger(node);
    from -> racer :: Racer -> to; from[1] -> [1]to;"""


class Race(RollbackPair):
    def __init__(self, host, additions="", queue=""):
        """`queue` leads to the master's device. Without it, frames wait only where the host needs them to."""
        super().__init__(host)
        self.least_queue = "Queue ->" if host.prefix else ""
        self.queue = queue or self.least_queue
        self.additions = additions
        self.point = None
        self.term = self.sent = 0

    def start(self):
        self.wire()
        # An upstream host's Queue is for one thread.
        graph = DUMP + LOGGER + node("n1", self.least_queue)
        self.launch("n1", graph, "-j", "1" if self.host.prefix else str(THREADS))

    @property
    def master(self):
        return self.routers["n2"]

    def replace_master(self, snapshot_ms=100, point=None):
        """Starts a fresh process. A `point` counts from the start of its recovery."""
        graph = MASTER + node("n2", self.queue, ", FUNCTIONS racer") + self.additions
        self.launch("n2", graph, "-j", str(THREADS))
        self.term += 1
        self.point = point
        self.announce(self.term, ("n1", 1), ("n2", self.term), snapshot_ms)

    def passes(self, frame):
        point = self.point
        if point is None or frame[11] != 2 or not frame[LOG_FLAG_AT] & 1:
            return True
        point.frames -= 1
        if point.frames == 0:
            self.master.process.kill()
            self.point = None
        return point.frames >= point.lossy_frames or frame[SHARD_AT] != point.shard

    def offer(self, requests):
        for request in requests:
            self.sent += 1
            body = PAYLOAD.pack(self.sent, request, *[0] * 8)
            self.send(OUT, udp((CLIENT[0], 5000 + self.sent % 64), SERVER, body))

    def drain(self):
        """Waits until the master is live and has run all that was sent. Returns its status."""

        def drained():
            logger = self.logger()
            assert self.master.process.poll() is None
            return logger["synced"] and logger["released"] + logger["quarantined"] >= self.sent

        eventually(drained)
        return self.master.status()["master"]

    def finish(self):
        digest = int(self.master.read("racer.digest"))
        counters, logger = self.logger(), self.routers["n1"]
        eventually(lambda: all(int(logger.read(f"{name}/count.count")) == counters[name] for name in DUMPS))
        logger.process.terminate()
        logger.process.wait(30)
        dumps = [read_capture(self.host.folder / f"{name}.pcap") for name in DUMPS]
        return Outcome(self.sent, digest, counters, *dumps)


@dataclass
class Outcome:
    sent: int
    digest: int  # the last master's
    logger: dict
    released: list[bytes]
    duplicates: list[bytes]
    quarantined: list[bytes]

    def has_one_history(self):
        """Every ticket leaves, and each packet shows the state before and after it."""
        digest, table = 0, {}
        for ticket, one in enumerate(sorted(map(payload, self.released), key=lambda one: one.ticket), 1):
            if (one.ticket, one.previous, one.earlier) != (ticket, digest, table.get(one.chance % KEYS, 0)):
                return False
            digest, table[one.chance % KEYS] = one.digest, ticket if ticket % 3 else 0
        return digest == self.digest

    def faults(self):
        originals = {payload(packet).number: packet for packet in self.released}
        fates = Counter(payload(packet).number for packet in self.released + self.quarantined)
        checks = {
            "a packet left twice": max(fates.values()) == 1,
            "an input was lost": set(fates) == set(range(1, self.sent + 1)),
            "a duplicate differs": all(originals.get(payload(one).number) == one for one in self.duplicates),
            "an output is contradicted": self.has_one_history(),
            "the logger saw a replay diverge": self.logger["diverged"] == 0,
        }
        return {fault for fault, holds in checks.items() if not holds}
