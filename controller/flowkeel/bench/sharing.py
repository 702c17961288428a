"""What sharing state between instances costs, saves and lets slip."""

import json
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from ipaddress import IPv4Address, ip_interface
from pathlib import Path
from random import Random

from flowkeel.bench import dpdk, generator, namespaces
from flowkeel.bench.context import Context
from flowkeel.bench.generator import Trip
from flowkeel.bench.results import Result, Target
from flowkeel.bench.router import Router, wait_until
from flowkeel.bench.runs import Contender, alternate
from flowkeel.bench.stopwatch import write_datagrams
from flowkeel.errors import FlowkeelError
from flowkeel.lab import delays, sites
from flowkeel.lab.api import Lab
from flowkeel.lab.topology import Host, Link, Topology

RUNS = 15
DELAYS_MS = (0, 100)
GATHERING_MS = (100, 10, 1)
FLOOD_DELAYS_MS = (5, 50)
NEW_FLOWS = 2000
"""A second, as in the paper."""

_HOSTS = {"a": "198.19.0.1", "b": "198.19.0.2"}
_FUNCTIONS = """
fw :: Firewall(RULE accept, STRICT false, SHARED {shared}, CAPACITY 1000000, CAPACITY6 0);
nat :: NAT(198.18.128.0/26, MAPPING flow, SHARED {shared}, CAPACITY 1000000);
known :: LoadGenerator({flows}) -> Paint(0) -> fw;
fresh :: LoadGenerator(100000000) -> StoreIPAddress(198.19.9.9, dst) -> Paint(1) -> fw;
fw -> nat -> back :: PaintSwitch -> known;  back[1] -> fresh;  Idle -> [1]fw[1] -> [1]nat[1] -> Discard;
"""
_GUARD = """
guard :: ScanGuard(DIRECTION both, SCAN_TARGETS 0, FLOOD_PACKETS {}, FLOOD_PERIOD 1000000);
Idle -> [1]guard[1] -> Discard;
"""
_DATAGRAM = "4500001c 00000000 40110000 c6120101 c6120201 00090009 00080000"


@dataclass(frozen=True)
class Scale:
    flows: int = 20_000
    packets: int = 3_000_000
    flood_rate: int = 100_000
    """At each of the two instances."""


def measure(context: Context, scale: Scale | None = None) -> Iterator[Result]:
    scale = scale or Scale()
    for delay in DELAYS_MS:
        yield _rate(context, scale, delay)
    yield _coalescing(context)
    yield _leak(context, scale)


@contextmanager
def _two_sites(context: Context, delay: float) -> Iterator[Lab]:
    hosts = [
        Host(name, [Link("eth0", name, addresses=(ip_interface(f"{address}/24"),))])
        for name, address in _HOSTS.items()
    ]
    hosts.append(Host(delays.HOST, [Link(f"site{name}", name) for name in _HOSTS]))
    unused = IPv4Address(_HOSTS["a"])
    with namespaces.network(
        context.scratch / "sites", Topology(hosts, [], (unused,), (unused,), unused)
    ) as lab:
        delays.start(lab.state, sites.between(lab.state.ports[delays.HOST], delay))
        yield lab


def _roster(statuses: Sequence[dict[str, object]]) -> str:
    members = [
        {
            "seat": seat,
            "incarnation": each["incarnation"],
            "address": each["address"],
            "blocks": "5a"[seat] * 16,
        }
        for seat, each in enumerate(statuses)
    ]
    return json.dumps({"version": 1, "epoch": 1, "key": secrets.token_hex(16), "members": members})


def _instances(
    stack: ExitStack, context: Context, lab: Lab, graph: str, functions: Sequence[str]
) -> list[Router]:
    """One at each site, once both are ready."""
    routers = []
    for core, (host, address) in zip(dpdk.cores(2), _HOSTS.items(), strict=True):
        own = "".join(f"{name}/Sharing :: Sharing({address}:{7700 + n});" for n, name in enumerate(functions))
        start = Router.start(context, host, [core], [], graph + own, within=lab.command(host, []))
        routers.append(stack.enter_context(start))
    for element in (f"{name}/Sharing" for name in functions):
        wait_until(partial(_all_are, routers, element, "active"), "the instances to start")
        roster = _roster([router.status(element) for router in routers])
        for router in routers:
            router.write(f"{element}.roster", roster)
        wait_until(partial(_all_are, routers, element, "ready"), "the instances to meet")
    return routers


def _all_are(routers: Sequence[Router], element: str, what: str) -> bool:
    return all(router.status(element).get(what) for router in routers)


def _rate(context: Context, scale: Scale, delay: int) -> Result:
    title = f"Firewall and NAT that share their state, {delay} ms apart"
    context.say(title)
    with ExitStack() as stack:
        started: list[Router] = []

        def run(which: int) -> Trip:
            if not started:
                graph = partial(_FUNCTIONS.format, flows=scale.flows)
                lab = stack.enter_context(_two_sites(context, delay))
                started.extend(_instances(stack, context, lab, graph(shared="true"), ("fw", "nat")))
                started.append(
                    stack.enter_context(
                        Router.start(context, "alone", dpdk.cores(1), [], graph(shared="false"))
                    )
                )
                for router in started[::2]:
                    generator.send(router, "known", scale.flows)
            router = started[which]
            router.write("fresh.start", f"{NEW_FLOWS} 100000000")
            trip = generator.send(router, "known", scale.packets)
            router.write("fresh.start", "1000 1")
            wait_until(
                lambda: len({each.read("nat.count") for each in started[:2]}) == 1, "the other instance"
            )
            return trip

        both = Contender("shared", partial(run, 0)), Contender("unshared", partial(run, 2))
        alternate(context.runs or RUNS, context.say, *both)
    shared, alone = (each.figure("Mpps", Trip.mpps) for each in both)
    return Result(f"sharing.rate.{delay}", title, shared, alone, Target("ratio", ">=", 0.95))


def _logged(context: Context, capture: Path, gathering: int) -> tuple[int, int]:
    """The packets of a capture, and the bytes of log that counting them makes, in simulated time."""
    (context.scratch / "counted.pcap").unlink(missing_ok=True)
    (context.scratch / "counted.pcap").symlink_to(capture)
    graph = f"""{_GUARD.format(2**32 - 1)}
        guard/Sharing :: Sharing(127.0.0.1:7700, LEAST_DELAY {gathering}ms);
        source :: FromDump(counted.pcap, TIMING true, FORCE_IP true, ACTIVE false, END_CALL ended.switch 1)
          -> counted :: Counter -> guard -> Discard;
        Idle -> ended :: Switch -> Discard;  ended[1] -> Discard;
    """
    with Router.start(context, "counting", [], [], graph, options=["--simtime"]) as router:
        status = partial(router.status, "guard/Sharing")
        wait_until(lambda: status()["active"], "the instance to start")
        router.write("guard/Sharing.roster", _roster([status()]))
        wait_until(lambda: status()["ready"], "the instance to be ready")
        router.write("source.active", "true")
        wait_until(lambda: router.read("ended.switch") == "1" and status()["drained"], "the capture to end")
        return int(router.read("counted.count")), status()["counters"]["logged"]


def _coalescing(context: Context) -> Result:
    capture, lone = context.capture or context.scratch / "zipf.pcap", context.scratch / "lone.pcap"
    title = f"Bytes that coalescing saves, counting the packets of {capture.name}"
    context.say(title)
    write_datagrams(lone, [(1 << 24, 2 << 24, 9, 9)], 64)
    if not context.capture:
        services = Random(1).choices(range(1, 10_001), [1 / n for n in range(1, 10_001)], k=20_000)
        write_datagrams(capture, ((1 << 24, 2 << 24, 9, port) for port in services), 64, gap_us=10)

    def saved(gathering: int) -> float:
        packets, logged = _logged(context, capture, gathering)
        if not packets:
            raise FlowkeelError(f"{capture} has no IP packets")
        return 100 - 100 * logged / (packets * _logged(context, lone, 1)[1])

    contenders = [Contender(f"gathered for {ms} ms", partial(saved, ms)) for ms in GATHERING_MS]
    alternate(1, context.say, *contenders)
    first, *others = (each.figure("%", float) for each in contenders)
    return Result("sharing.coalescing", title, first, details=others, note="The paper reports 24% to 96%.")


def _leak(context: Context, scale: Scale) -> Result:
    title = f"Packets past a flood's threshold, at two instances that each get {scale.flood_rate:,} a second"
    context.say(title)
    threshold = scale.flood_rate
    source = f"RatedSource(DATA \\<{_DATAGRAM}>, RATE {scale.flood_rate}, ACTIVE false)"
    graph = f"{_GUARD.format(threshold)} source :: {source} -> guard -> passed :: Counter -> Discard;"

    def run(delay: int) -> int:
        with _two_sites(context, delay) as lab, ExitStack() as stack:
            routers = _instances(stack, context, lab, graph, ["guard"])
            for router in routers:
                router.write("source.active", "true")
            time.sleep(0.7)
            wait_until(lambda: all("flood" in router.read("guard.drops") for router in routers), "the flood")
            return sum(int(router.read("passed.count")) for router in routers) - threshold

    contenders = [Contender(f"{delay} ms apart", partial(run, delay)) for delay in FLOOD_DELAYS_MS]
    alternate(context.runs or 5, context.say, *contenders)
    first, *others = (each.figure("packets", float) for each in contenders)
    note = "The paper reports 3,200, at 5 ms and a million a second."
    return Result("sharing.leak", title, first, details=others, note=note)
