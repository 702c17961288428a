"""Two real routers that run one annotated element, `f/it`, under either kind of protection."""

from dataclasses import dataclass

from ..elements.hosts import Host
from ..elements.pair import OUT, Pair, RollbackPair, eventually
from ..elements.wire import CLIENT, SERVER, udp

DAY = 86400


@dataclass(frozen=True)
class Distant(Host):
    """With several shards, and with the steady clock of one node a day ahead."""

    shards: int = 1
    ahead: str | None = None

    def command(self, graph, *options, name):
        graph = graph.replace("CHAIN test,", f"CHAIN test, SHARDS {self.shards},")
        command = super().command(graph, "-j", str(self.shards), *options, name=name)
        return (
            ["unshare", "--time", f"--monotonic={DAY}", *command]
            if name == f"{self.ahead}.click"
            else command
        )


class Nodes:
    """The element starts on n2, and fails over to n1."""

    def __init__(self, host, **distance):
        super().__init__(Distant(**vars(host), **distance))

    def run(self, requirement, element):
        self.start(
            f"{requirement} f :: {{ input -> it :: {element} -> output; input[1] -> [1]output }};", ["f"]
        )

    def read(self, node, handler):
        return self.routers[node].read(f"f/it.{handler}")

    def write(self, node, handler, text=""):
        self.routers[node].write(f"f/it.{handler}", text)

    def post(self, payload, flow=0):
        self.send(OUT, udp((CLIENT[0], 5000 + flow), SERVER, payload))

    def payloads(self, wait=0):
        return [packet[28:] for packet in self.exits(OUT, wait)]

    def exchange(self, payloads, flows=1, window=32):
        """Sends each once, and returns what became of them."""
        results = []
        for start in range(0, len(payloads), window):
            for number, payload in enumerate(payloads[start : start + window], start):
                self.post(payload, number % flows)
            sent = min(start + window, len(payloads))
            eventually(lambda sent=sent: results.extend(self.payloads(0.1)) or len(results) >= sent)
        return results


class Chain(Nodes, Pair):
    def protect(self):
        self.deploy("n2")

    def fail_over(self):
        self.crash_and_promote("n2")

    def logged_bytes(self):
        return self.routers["n2"].status()["functions"][0]["position"]


class Rollback(Nodes, RollbackPair):
    snapshot_ms = 1

    def protect(self):
        self.appoint(1, ("n1", 1), ("n2", 1), self.snapshot_ms)

    def fail_over(self):
        if self.snapshot_ms == 1:
            eventually(lambda: self.logger()["input_bytes"] == 0)
        self.routers["n2"].process.kill()
        self.appoint(2, ("n1", 1), ("n1", 2))
        status = self.routers["n1"].status()
        assert status["master"]["diverged"] == status["logger"]["diverged"] == 0
        assert not status["master"]["takes_turns"]


class Replay(Rollback):
    """There is only the first snapshot, so everything is run again."""

    snapshot_ms = 60_000
