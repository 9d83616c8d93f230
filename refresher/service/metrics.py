"""Prometheus metrics. Those about the gallery come from SQL, so every process reports the same."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from refresher.gallery import Gallery
from refresher.parsing.dates import now
from refresher.reports import Identification, Verification
from refresher.service.jobs import Jobs

SCORE_BUCKETS = [step / 20 for step in range(21)]


class Metrics:
    def __init__(self, gallery: Gallery, jobs: Jobs) -> None:
        self._gallery, self._refusals = gallery, jobs.refusals
        self._registry = registry = CollectorRegistry()
        self._latency = Histogram(
            "refresher_request_seconds", "Time to answer.", ["route", "status"], registry=registry
        )
        self._scores = Histogram(
            "refresher_match_score", "Best score of each attempt.", ["mode", "matched"],
            buckets=SCORE_BUCKETS, registry=registry,
        )  # fmt: skip
        registry.register(self)

    def answered(self, route: str, status: int, seconds: float) -> None:
        self._latency.labels(route, str(status)).observe(seconds)

    def attempted(self, mode: str, result: Identification | Verification) -> None:
        if result.reason:
            self._refusals[result.reason] += 1
        elif result.score is not None:
            self._scores.labels(mode, str(result.match).lower()).observe(result.score)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        status = self._gallery.counts()
        for name, meaning, value in (
            ("people", "People who can match.", status.people),
            ("generation", "The serving generation, or 0.", status.generation or 0),
            ("held_captures", "Captures waiting for an operator.", status.held_captures),
            (
                "provisional_templates",
                "Templates that serve only verify.",
                status.provisional_templates,
            ),
            ("problems", "Reasons for `status --check` to fail.", len(status.problems)),
        ):
            yield GaugeMetricFamily(f"refresher_{name}", meaning, value)
        problems = GaugeMetricFamily(
            "refresher_problem", "One for each problem, while it lasts.", labels=["name", "cause"]
        )
        for problem in status.problems:
            problems.add_metric(problem.split(": ", 1), 1)
        yield problems
        for job, last in (("refresh", status.last_run_at), ("sync", status.last_sync_at)):
            if last:
                seconds = (now() - last).total_seconds()
                yield GaugeMetricFamily(
                    f"refresher_seconds_since_{job}", f"Since the last good {job}.", seconds
                )
        for kind, name, meaning, label, counts in (
            (
                GaugeMetricFamily,
                "templates",
                "Templates that answer queries.",
                "kind",
                status.templates,
            ),
            (
                GaugeMetricFamily,
                "people_by_photo_age",
                "People, by their newest real photo.",
                "age",
                status.people_by_photo_age,
            ),
            (
                GaugeMetricFamily,
                "standing_refusals",
                "Source rows and agings now refused.",
                "reason",
                status.refusals,
            ),
            (
                CounterMetricFamily,
                "refusals",
                "Door photos and captures refused.",
                "reason",
                dict(self._refusals),
            ),
        ):
            family = kind(f"refresher_{name}", meaning, labels=[label])
            for key, count in counts.items():
                family.add_metric([key], count)
            yield family
