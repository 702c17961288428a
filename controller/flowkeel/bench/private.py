"""What PrefixMatch costs the gateway and the provider."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from ipaddress import IPv6Address
from operator import itemgetter
from random import Random

from flowkeel.bench import classbench, dpdk
from flowkeel.bench.context import Context
from flowkeel.bench.results import Result, Target
from flowkeel.bench.router import Router, wait_until
from flowkeel.bench.runs import Contender, alternate
from flowkeel.bench.stopwatch import Tuple, laps, write_datagrams
from flowkeel.private.captures import transform
from flowkeel.private.engine import Rules, Site
from flowkeel.private.keys import generate
from flowkeel.private.rules import encrypt_rules

RUNS = 15
FEW_RULES = 10
PORT_RANGES = 1000
SIZES = {1400: 2, 64: 5}
"""With the most that the gateway may cost, in bare AES-GCM calls."""

_GATEWAY = """
{name}_enc :: PrefixMatchEncrypt(KEY key, RULES {rules}.rules, MODE {mode}, MTU 1600);
FromDump({capture}.pcap) -> {name} :: Stopwatch -> {name}_enc -> [1]{name}[1]
  -> PrefixMatchDecrypt({name}_enc) -> [2]{name};
"""
_FIREWALL = """
{name}_fw :: Firewall({name}.rules);
FromDump({name}.pcap) -> {name} :: Stopwatch -> {name}_fw -> [1]{name};
FromDump({name}_back.pcap) -> {name}_back :: Stopwatch -> [1]{name}_fw[1] -> [1]{name}_back;
"""
_INSIDE, _OUTSIDE = int(IPv6Address("fd00:1::")), int(IPv6Address("fd00:2::"))


@dataclass(frozen=True)
class Scale:
    rules: int = 100_000
    flows: int = 10_000
    packets: int = 200_000
    """In each run."""


def measure(context: Context, scale: Scale | None = None) -> Iterator[Result]:
    bench = _Bench(context, scale or Scale())
    for size, most in SIZES.items():
        yield bench.cost(size, most)
    yield bench.encryption()
    yield bench.many_rules()
    yield bench.memory()
    yield bench.new_flows()
    yield bench.provider()


def _gateway(name: str, rules: str, capture: str, mode: str = "flow") -> str:
    return _GATEWAY.format(name=name, rules=rules, capture=capture, mode=mode)


def _mpps(nanoseconds: Sequence[float]) -> float:
    return 1000 / sum(nanoseconds)


class _Bench:
    def __init__(self, context: Context, scale: Scale) -> None:
        self._context, self._scale, self._key = context, scale, context.scratch / "key"
        self._key.unlink(missing_ok=True)
        generate(self._key)
        filters = classbench.generate(scale.rules, PORT_RANGES)
        for name, some in (("many", filters), ("few", filters[:: scale.rules // FEW_RULES])):
            (context.scratch / f"{name}.rules").write_text("".join(f"{each.text}\n" for each in some))
        random = Random(scale.rules)
        flows: dict[Tuple, None] = {}
        while len(flows) < scale.packets:
            source, to, source_port, to_port = (
                random.randint(*span) for span in random.choice(filters).spans
            )
            flows[source, to, source_port, to_port] = None
        write_datagrams(context.scratch / "new.pcap", flows, min(SIZES))
        for size in SIZES:
            write_datagrams(context.scratch / f"{size}.pcap", [*flows][: scale.flows], size)

    def cost(self, size: int, most: int) -> Result:
        title = f"The gateway against bare AES-GCM, {size}-byte packets"
        graph = _gateway("gateway", "few", str(size)) + f"bare :: GcmStopwatch({size});"
        both = self._contest(title, graph, {"gateway": "sealing and opening", "bare": "AES-GCM alone"})
        details = [
            each.figure("ns", itemgetter(lap), half)
            for lap, half in enumerate(("sealing", "opening"))
            for each in both
        ]
        ours, bare = (each.figure("ns", sum) for each in both)
        return Result(f"private.cost.{size}", title, ours, bare, Target("ratio", "<=", most), details)

    def encryption(self) -> Result:
        title = f"Encrypting {self._scale.rules:,} rules"
        self._context.say(title)

        def run() -> tuple[float, int]:
            began = time.monotonic()
            policy = encrypt_rules(Site(self._key, Rules.read(self._context.scratch / "many.rules"))).policy
            return time.monotonic() - began, len(policy)

        command = Contender("flowkeel private rules", run)
        alternate(1, self._context.say, command)
        size = command.figure("MB", lambda run: run[1] / 1e6, "the policy")
        return Result("private.encryption", title, command.figure("s", itemgetter(0)), details=[size])

    def many_rules(self) -> Result:
        title = f"The gateway with {self._scale.rules:,} rules and {self._scale.flows:,} flows"
        graph = "".join(_gateway(name, name, str(min(SIZES))) for name in ("many", "few"))
        labels = {"many": f"{self._scale.rules:,} rules", "few": f"{FEW_RULES} rules"}
        both = self._contest(title, graph, labels)
        many, few = (each.figure("Mpps", _mpps) for each in both)
        return Result("private.rules", title, many, few, Target("ratio", ">=", 0.7))

    def memory(self) -> Result:
        title = f"The gateway's memory with {self._scale.rules:,} rules and {self._scale.flows:,} flows"
        self._context.say(title)
        capture = str(min(SIZES))

        def resident(graph: str) -> int:
            with self._router(graph, ["many"], self._scale.flows) as router:
                laps(router, "many", self._scale.flows)
                return router.resident_bytes()

        bare = f"FromDump({capture}.pcap) -> many :: Stopwatch -> [1]many;"
        added = Contender("resident", lambda: resident(_gateway("many", "many", capture)) - resident(bare))
        alternate(1, self._context.say, added)
        return Result(
            "private.memory",
            title,
            added.figure("MB", lambda size: size / 1e6),
            None,
            Target("median", "<", 28),
        )

    def new_flows(self) -> Result:
        title = "New flows through the gateway"
        self._context.say(title)

        def run(rules: str, mode: str) -> list[float]:
            with self._router(_gateway("new", rules, "new", mode), ["new"], self._scale.packets) as router:
                return laps(router, "new", self._scale.packets)

        kinds = [("many", "flow"), ("few", "flow"), ("few", "endpoint")]
        count = {"many": self._scale.rules, "few": FEW_RULES}
        contenders = [
            Contender(f"{count[rules]:,} rules, mode {mode}", partial(run, rules, mode))
            for rules, mode in kinds
        ]
        alternate(self._context.runs or 3, self._context.say, *contenders)
        many, few, *others = (each.figure("M flows/s", _mpps) for each in contenders)
        return Result("private.flows", title, many, few, None, others)

    def provider(self) -> Result:
        title = f"The provider's firewall with {self._scale.flows:,} connections"
        scratch = self._context.scratch
        rules = "".join(
            f"accept outbound udp from fd00:1::/32 to fd00:2::/32 port {9000 + n}\n" for n in range(100)
        )
        site = Site(self._key, Rules("plain.rules", rules))
        (scratch / "plain.rules").write_text(rules)
        (scratch / "sealed.rules").write_text(encrypt_rules(site).policy)
        flows = [
            (_INSIDE + n, _OUTSIDE + n % 251, 1024 + n % 60_000, 9000 + n % 100)
            for n in range(self._scale.flows)
        ]
        for suffix, some in (("", flows), ("_back", [(to, source, b, a) for source, to, a, b in flows])):
            write_datagrams(scratch / f"plain{suffix}.pcap", some, min(SIZES), ipv6=True)
            transform(
                site, "flow", scratch / f"plain{suffix}.pcap", scratch / f"sealed{suffix}.pcap", decrypt=False
            )
        labels = {"sealed": "ciphertext", "plain": "plain IPv6"}
        graph = "".join(_FIREWALL.format(name=name) for name in labels)
        both = self._contest(title, graph, labels, [f"{name}_back" for name in labels])
        sealed, plain = (each.figure("Mpps", _mpps) for each in both)
        return Result("private.provider", title, sealed, plain, Target("ratio", ">=", 0.95))

    @contextmanager
    def _router(self, graph: str, watches: Sequence[str], stored: int) -> Iterator[Router]:
        with Router.start(self._context, "private", dpdk.cores(1), [], graph) as router:
            wait_until(
                lambda: all(int(router.read(f"{w}.stored")) == stored for w in watches), "the captures"
            )
            yield router

    def _contest(
        self, title: str, graph: str, labels: dict[str, str], answers: Sequence[str] = ()
    ) -> list[Contender[list[float]]]:
        """Has the stopwatches of one router take turns, once each has sent all its flows."""
        self._context.say(title)
        with ExitStack() as stack:
            started: list[Router] = []

            def run(watch: str) -> list[float]:
                if not started:
                    watches = [name for name in (*labels, *answers) if name != "bare"]
                    router = stack.enter_context(self._router(graph, watches, self._scale.flows))
                    for name in watches:
                        laps(router, name, self._scale.flows)
                    started.append(router)
                return laps(started[0], watch, self._scale.packets)

            contenders = [Contender(label, partial(run, watch)) for watch, label in labels.items()]
            alternate(self._context.runs or RUNS, self._context.say, *contenders)
        return contenders
