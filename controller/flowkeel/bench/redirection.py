"""What each way of redirecting traffic costs, and how soon a dead point of presence is got round."""

import json
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from flowkeel.bench.context import Context
from flowkeel.bench.results import Result, Target
from flowkeel.bench.router import Router, wait_until
from flowkeel.bench.runs import CannotRunError, Contender, alternate
from flowkeel.errors import FlowkeelError
from flowkeel.lab import machine, wiring
from flowkeel.lab.api import Lab
from flowkeel.programs import find_program, python_module
from flowkeel.provider.client import ProviderClient

RUNS = 5
SIZE = 4 << 20

_PORT = 7000
_CLIENT, _UPLINK, _WEST = "198.18.2.1", "198.19.253.1", "198.18.20.1"
# The client is 4 ms from east, 20 from west and 12 from the sites, which are 10 from east and 6 from west.
_FAR = {"east": 10, "west": 6, "client": 12}
_DELAYS = {"client": {"east": 4, "west": 20}, "east": {"west": 15}, "t-plain": _FAR, "t-cached": _FAR}
_MODES = {"DNS": "198.18.11.2", "fixed IP, at the far PoP": "198.18.21.3", "bounce": "198.18.40.1"}
_CACHED = "198.18.11.3"
_TENANT = {
    "name": "t",
    "zones": "t.test",
    "gateways": {"plain": {}, "cached": {"cache_mib": 16}},
    "manifest": [
        {"type": "dns", "gateway": "plain", "address": "198.19.0.80", "name": "www.t.test"},
        {"type": "legacy", "gateway": "plain", "address": "198.19.0.25", "pop": "west"},
        {"type": "bounce", "gateway": "plain", "address": "198.18.40.0/24"},
        {"type": "dns", "gateway": "cached", "address": "198.19.1.80", "name": "cached.t.test"},
    ],
    "functions": [{"name": "fw", "type": "firewall", "rules": "t.rules", "capacity": 4096}],
}


def _write_provider(folder: Path) -> Path:
    pops = {
        name: {
            "endpoint": f"198.18.{n}0.1",
            "addresses": f"198.18.{n}1.0/24",
            "nameserver": f"{name}.test",
            "nodes": f"n{n}",
        }
        for n, name in enumerate(("east", "west"), 1)
    }
    provider = {"pops": pops, "clients": [{"prefix": "198.18.2.0/24", "probe": _CLIENT}], "measure_every": 1}
    rest = {"protection": {"mode": "none"}, "tenants": "t.yaml", "lab": {"delays": _DELAYS}}
    for name, text in {
        "p.yaml": json.dumps(provider | rest),
        "t.yaml": json.dumps(_TENANT),
        "t.rules": "accept\n",
    }.items():
        (folder / name).write_text(text)
    return folder / "p.yaml"


class _Bed:
    """The lab starts with the first run, so that a machine without one skips the measure."""

    def __init__(self, context: Context, stack: ExitStack) -> None:
        self._context, self._stack = context, stack
        self._lab: Lab | None = None

    @property
    def lab(self) -> Lab:
        if self._lab is None:
            try:
                for program in ("gdnsd", "fping", "dig", "ping", "wg"):
                    find_program(program)
            except FlowkeelError as error:
                raise CannotRunError(error.message) from None
            scratch = self._context.scratch
            self._lab = lab = self._stack.enter_context(
                Lab.up(_write_provider(scratch), directory=scratch / "lab")
            )
            # So that the uplinks count frames as a wire would have them.
            wiring.finish_packets_for(lab.state, ["t-plain", "t-cached"])
            for host in ("t-plain", "t-cached"):
                machine.run(
                    lab.state,
                    host,
                    ["ethtool", "--offload", "uplink", "tx", "off", "tso", "off", "gso", "off"],
                )
            for host in ("t-plain", "server", "t-cached-host", "client"):
                self._start(self._stack, host, "serve", _PORT, SIZE)
        return self._lab

    def _start(self, stack: ExitStack, host: str, *arguments: object) -> subprocess.Popen[str]:
        command = self.lab.command(host, python_module("flowkeel.traffic.fetch", *arguments))
        process = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )
        stack.callback(process.kill)
        assert process.stdout
        process.stdout.readline()
        return process

    def round_trip(self, address: str) -> float:
        output = self.lab.run("client", "ping", "-n", "-c11", "-i0.1", address).stdout
        if len(times := re.findall(r"time=([\d.]+)", output)) < 11:
            raise FlowkeelError(f"{address} answered only {len(times)} of 11 pings")
        return statistics.median(map(float, times))

    def uplink_bytes(self, gateway: str, address: str) -> float:
        """For each byte of one download."""

        def count() -> int:
            (link,) = json.loads(
                self.lab.run(gateway, find_program("ip"), "-s", "-j", "link", "show", "uplink").stdout
            )
            return sum(link["stats64"][way]["bytes"] for way in ("rx", "tx"))

        before = count()
        result = self.lab.run("client", *python_module("flowkeel.traffic.fetch", "fetch", address, _PORT))
        if result.stdout.strip() != str(SIZE):
            raise FlowkeelError(f"the download from {address} failed: {result.stderr[-200:]}")
        return (count() - before) / SIZE

    def repeat_bytes(self) -> float:
        self.uplink_bytes("t-cached", _CACHED)
        return self.uplink_bytes("t-cached", _CACHED)

    def outage(self) -> tuple[float, float]:
        """Milliseconds until a connection from inside opens, and one from outside."""
        lab, api = self.lab, ProviderClient.of_lab(self.lab.state)
        dig = ("dig", "+short", f"@{_WEST}", "www.t.test")
        wait_until(
            lambda: not api.tenant("t").problems and _MODES["DNS"] in lab.run("client", *dig).stdout, "east"
        )
        time.sleep(1.5)  # The gateways get the same news.
        with ExitStack() as stack:
            askers = [self._start(stack, "server", "recover", "-", _CLIENT, _PORT)]
            askers.append(self._start(stack, "client", "recover", _WEST, "www.t.test", _PORT))
            moment = lab.crash("east", "n1")
            for asker in askers:
                print(file=asker.stdin, flush=True)
            answers = [asker.communicate()[0] for asker in askers]
        for host in ("east", "n1"):
            lab.power_on(host)
        if not all(answers):
            raise FlowkeelError("no connection opened after the PoP's death")
        inside, outside = (1000 * (float(answer) - moment) for answer in answers)
        return inside, outside


def measure(context: Context) -> Iterator[Result]:
    runs, paths = context.runs or RUNS, {"direct": _UPLINK, **_MODES}
    with ExitStack() as stack:
        bed = _Bed(context, stack)
        context.say("Round trips, and bytes on a site's uplink, with each redirection")
        delays = [Contender(name, partial(bed.round_trip, address)) for name, address in paths.items()]
        volumes = [
            Contender(name, partial(bed.uplink_bytes, "t-plain", address)) for name, address in paths.items()
        ]
        repeat = Contender("DNS, with a cache", bed.repeat_bytes)
        alternate(runs, context.say, *delays, *volumes, repeat)
        for kind, title, unit, (direct, *others) in (
            ("latency", "Round trip", "ms", delays),
            ("bandwidth", "Bytes on the uplink for each of a download", "bytes", volumes),
        ):
            for each in others:
                name = f"redirection.{kind}.{each.label.split()[0].lower()}"
                yield Result(
                    name, f"{title}: {each.label}", each.figure(unit, float), direct.figure(unit, float)
                )
        figures = repeat.figure("bytes", float), volumes[1].figure("bytes", float)
        yield Result(
            "redirection.repeat", "The same for a repeated download", *figures, Target("ratio", "<=", 0.2)
        )

        context.say("A whole PoP dies")
        death = Contender("until a new connection opens", bed.outage)
        alternate(runs, context.say, death)
        for index, way in enumerate(("inside", "outside")):
            figure = death.figure("ms", partial(_nth, index))
            yield Result(
                f"redirection.outage.{way}",
                f"A PoP dies: from {way}",
                figure,
                target=Target("maximum", "<", 1000),
            )
    if context.capture:
        saving = Contender("saved", partial(saving_on, context, context.capture))
        alternate(1, context.say, saving)
        title = f"Redundancy elimination on {context.capture.name}, with empty caches"
        yield Result(
            "redirection.capture",
            title,
            saving.figure("%", float),
            note="APLOMB reports 32%, on an enterprise's trace.",
        )


def _nth(index: int, outcome: tuple[float, float]) -> float:
    return outcome[index]


def saving_on(context: Context, capture: Path) -> float:
    """In simulated time. Packets from ports below 1024 go one way, and the rest the other."""
    (context.scratch / "coded.pcap").unlink(missing_ok=True)
    (context.scratch / "coded.pcap").symlink_to(capture)
    graph = """
        site :: Deduplicator(198.18.0.1, 198.18.0.2);  pop :: Deduplicator(198.18.0.2, 198.18.0.1);
        source :: FromDump(coded.pcap, TIMING true, FORCE_IP true, END_CALL ended.switch 1)
          -> IPFilter(allow ip vers 4, deny all) -> way :: IPClassifier(src port < 1024, -) => pop, site;
        pop -> [1]site[1] -> Discard;  site -> [1]pop[1] -> Discard;
        Idle -> ended :: Switch -> Discard;  ended[1] -> Discard;
    """
    with Router.start(context, "coding", [], [], graph, options=["--simtime"]) as router:
        wait_until(lambda: router.read("ended.switch") == "1", "the capture to end")
        status = router.status("site")
        if drops := router.read("site.drops") + router.read("pop.drops"):
            raise FlowkeelError(f"packets were lost: {drops}")
    plain, coded = (status["sent"][key] + status["received"][key] for key in ("plain", "coded"))
    if not plain:
        raise FlowkeelError(f"{capture} has no IPv4 packets")
    return float(100 - 100 * coded / plain)
