"""A reading, in Prometheus's text format."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily as Histogram
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from egressgate.fleet.meter import BUCKETS_MS, Reading
from egressgate.gate.keeper import Keeper

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def render(reading: Reading, keeper: Keeper) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Metrics(reading, keeper))
    return generate_latest(registry)


class _Metrics(Collector):
    def __init__(self, reading: Reading, keeper: Keeper) -> None:
        self._reading = reading
        self._keeper = keeper

    def collect(self) -> Iterator[Metric]:
        reading, keeper = self._reading, self._keeper
        labels = ["environment", "decision", "reason"]
        decisions = Counter("egressgate_decisions", "Decisions logged.", labels=labels)
        for (environment, decision, reason), count in reading.decisions.items():
            decisions.add_metric([environment or "", decision, reason], count)
        yield decisions

        about = "Allowed traffic that ended in an error."
        errors = Counter("egressgate_errors", about, labels=["error"])
        for error, count in reading.errors.items():
            errors.add_metric([error], count)
        yield errors

        moved = Counter("egressgate_bytes", "Bytes forwarded.", labels=["direction"])
        moved.add_metric(["up"], reading.bytes_up)
        moved.add_metric(["down"], reading.bytes_down)
        yield moved

        bounds = [*(str(x / 1000) for x in BUCKETS_MS), "+Inf"]
        counts = accumulate(reading.durations[number] for number in range(len(bounds)))
        yield Histogram(
            "egressgate_request_duration_seconds",
            "From a request's decision to the end of its reply.",
            list(zip(bounds, counts, strict=True)),
            reading.total_ms / 1000,
        )
        environments = len(keeper.brief.rulebook.policies)
        yield Gauge("egressgate_open_connections", "Clients' connections.", reading.connections)
        yield Gauge("egressgate_environments", "Environments in force.", environments)
        yield Counter("egressgate_reload_failures", "Changes rejected.", keeper.reload_failures)
        yield Gauge("egressgate_rules_stale", "1 while a file stands rejected.", keeper.is_stale)
        yield Counter("egressgate_worker_restarts", "Workers that died.", reading.restarts)
