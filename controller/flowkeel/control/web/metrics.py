"""Prometheus metrics. docs/monitoring.md lists them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric

from flowkeel import schema
from flowkeel.control.readings import Reading

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_Samples = Iterable[tuple[tuple[str, ...], float | None]]


@dataclass
class Scrape:
    """What the event loop hands over. A standby has no chains or nodes."""

    status: schema.Status
    readings: dict[str, Reading]
    events: Counter[tuple[str, str]]

    def render(self) -> bytes:
        """With nothing of the controller's own."""
        return prometheus.generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield from _chains(self.status.chains)
        yield from _functions([(c.name, f) for c in self.status.chains for f in c.functions])
        yield from _nodes(self.status.nodes)
        yield from _traffic(self.readings)
        yield _counter(
            "events", "History entries since the controller started.", "chain kind", self.events.items()
        )


class Metrics:
    def __init__(self) -> None:
        self._registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self._registry)
        self._version = version("flowkeel")
        self._requests = prometheus.Counter(
            "flowkeel_http_requests", "Requests answered.", ["operation", "status"], registry=self._registry
        )
        self._seconds = prometheus.Histogram(
            "flowkeel_http_request_duration_seconds",
            "The time until a reply began.",
            ["operation"],
            buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10, 60),
            registry=self._registry,
        )

    def count_request(self, operation: str | None, status: int, seconds: float) -> None:
        """Labels never come from the request, whose sender could then make any number of series."""
        self._requests.labels(operation or "none", status).inc()
        self._seconds.labels(operation or "none").observe(seconds)

    def render(self, scrape: Scrape, expires: datetime, *, leading: bool) -> bytes:
        families = [
            InfoMetricFamily("flowkeel_build", "The controller's version.", {"version": self._version}),
            _gauge("controller_leading", "1 if this controller decides.", "", [((), leading)]),
            _gauge(
                "certificate_expiry_timestamp_seconds",
                "Of the controller's.",
                "",
                [((), expires.timestamp())],
            ),
            *scrape.collect(),
            *self._registry.collect(),
        ]
        return prometheus.generate_latest(_Ready(families))


@dataclass
class _Ready:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def _chains(chains: list[schema.ChainStatus]) -> Iterator[Metric]:
    for name, meaning in {
        "protected": "1 if as many servers may die now as the chain asks.",
        "forwarding": "1 if traffic flows.",
        "paused": "1 if automatic failover is paused.",
        "failures": "How many failures the chain should survive.",
        "epoch": "Rises with each layout.",
        "revision": "Rises with each change of the chain.",
    }.items():
        yield _gauge(f"chain_{name}", meaning, "chain", (((c.name,), getattr(c, name)) for c in chains))
    for name, meaning in {
        "spares": "Admitted nodes with no role.",
        "warnings": "Warnings in its status.",
    }.items():
        yield _gauge(f"chain_{name}", meaning, "chain", (((c.name,), len(getattr(c, name))) for c in chains))


def _functions(functions: list[tuple[str, schema.FunctionStatus]]) -> Iterator[Metric]:
    labels, each = "chain function", [((chain, f.name), f) for chain, f in functions]
    roles = (
        ((*key, node, role), 1)
        for key, f in each
        for role, nodes in (("active", [f.active]), ("replica", f.replicas), ("learner", f.learners))
        for node in nodes
    )
    yield _gauge("function_role", "1 for each node that runs or holds it.", f"{labels} node role", roles)
    yield _gauge(
        "function_replicas", "Nodes that can take over.", labels, ((k, len(f.replicas)) for k, f in each)
    )
    lags = ((key, None if f.lag_ms is None else f.lag_ms / 1000) for key, f in each)
    yield _gauge("function_lag_seconds", "How far its slowest replica is behind.", labels, lags)
    yield _gauge("function_state_lost", "1 if it began empty.", labels, ((k, f.state_lost) for k, f in each))


def _nodes(nodes: list[schema.NodeStatus]) -> Iterator[Metric]:
    for name, meaning in {
        "connected": "1 if its agent is in touch.",
        "drained": "1 if it is given no roles.",
        "roles": "The functions that it runs or holds.",
    }.items():
        yield _gauge(f"node_{name}", meaning, "node", (((n.name,), getattr(n, name)) for n in nodes))


def _traffic(readings: dict[str, Reading]) -> Iterator[Metric]:
    sides = [(chain, side) for chain, reading in readings.items() for side in reading.traffic.sides]
    for unit in ("packets", "bytes"):
        samples = (
            ((chain, side.node, side.side, direction), getattr(side, f"{direction}_{unit}"))
            for chain, side in sides
            for direction in ("received", "sent")
        )
        yield _counter(f"side_{unit}", f"IP {unit} at a chain's side.", "chain node side direction", samples)
    entries = (((c, f), n) for c, reading in readings.items() for f, n in reading.traffic.entries.items())
    yield _gauge("function_entries", "Flows, mappings or buckets in its tables.", "chain function", entries)
    drops = (((c, d.node, d.element, d.reason), d.packets) for c, r in readings.items() for d in r.drops)
    yield _counter("dropped_packets", "Packets dropped.", "chain node element reason", drops)
    silent = (((chain,), len(reading.traffic.problems)) for chain, reading in readings.items())
    yield _gauge("chain_unread_nodes", "Nodes whose counters are missing here.", "chain", silent)


def _gauge(name: str, meaning: str, labels: str, samples: _Samples) -> Metric:
    return _fill(GaugeMetricFamily(f"flowkeel_{name}", meaning, labels=labels.split()), samples)


def _counter(name: str, meaning: str, labels: str, samples: _Samples) -> Metric:
    return _fill(CounterMetricFamily(f"flowkeel_{name}", meaning, labels=labels.split()), samples)


def _fill(family: GaugeMetricFamily | CounterMetricFamily, samples: _Samples) -> Metric:
    for labels, value in samples:
        if value is not None:
            family.add_metric(labels, float(value))
    return family
