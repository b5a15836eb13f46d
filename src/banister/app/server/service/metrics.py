"""What /metrics reports."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily

from banister.decoding.model import Model
from banister.decoding.result import Result

_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class Metrics:
    def __init__(self, model: Model) -> None:
        self._scheduler = model.scheduler
        self.registry = registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "banister_requests",
            "Requests; 499: the client left",
            ["path", "status"],
            registry=registry,
        )
        self.seconds = Histogram(
            "banister_request_seconds",
            "Time to the last byte",
            ["path"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.admitted = Gauge("banister_requests_admitted", "Waiting or running", registry=registry)
        self.running = Gauge("banister_requests_running", "Being decoded", registry=registry)
        self._tokens = Counter("banister_tokens", "Tokens in answers", registry=registry)
        self._backtracks = Counter("banister_backtracks", "Backtracks", registry=registry)
        self._shortened = Counter("banister_shortened", "Answers closed early", registry=registry)

    def count(self, result: Result) -> None:
        self._tokens.inc(result.completion_tokens)
        self._backtracks.inc(result.backtracks)
        self._shortened.inc(result.shortened)

    def collect(self) -> Iterator[CounterMetricFamily]:
        yield CounterMetricFamily("banister_passes", "Forward passes", self._scheduler.passes)
        yield CounterMetricFamily(
            "banister_pass_queries", "Requests served, summed over passes", self._scheduler.queries
        )
