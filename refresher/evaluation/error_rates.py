"""Turn replayed scores into miss rates, intervals and a verdict."""

from collections.abc import Iterator
from math import ceil

import numpy as np

from refresher.evaluation.photo_sequences import ProbeSample
from refresher.evaluation.replay import Scores
from refresher.evaluation.results import FalseNegativeRate, Slice
from refresher.matching import impostor_distribution
from refresher.recognition.identification import CLEAR_LEAD
from refresher_engines import Array

BASELINE = "original only"
RATES = {"verify": (0.01, 0.001, 0.0001), "identify": (0.05, 0.01, 0.001)}
ALL, LONG = "any", "10+ years"
BANDS = {"under 5 years": (0, 5), "5-9 years": (5, 10), LONG: (10, np.inf), ALL: (0, np.inf)}
MIN_FALSE_MATCHES = 3
"""A threshold is only reported if at least this many strangers' scores lie above it."""
RESAMPLES = 2000


def measure(
    galleries: dict[str, Scores], visits: list[ProbeSample]
) -> tuple[list[FalseNegativeRate], list[str]]:
    """Misses by gallery, rate and elapsed time, and a note on each rate the data cannot give."""
    results: list[FalseNegativeRate] = []
    notes = []
    for mode, rates in RATES.items():
        available = int(_strangers(galleries[BASELINE], mode).sum())
        for rate in rates:
            if available * rate >= MIN_FALSE_MATCHES:
                results += _at_rate(galleries, visits, mode, rate)
            else:
                notes.append(
                    f"The data is too small for {mode} at {percent(rate)}: that takes "
                    f"{ceil(MIN_FALSE_MATCHES / rate):,} stranger scores, and it has {available:,}."
                )
    return results, notes


def by_column(
    galleries: dict[str, Scores], visits: list[ProbeSample], results: list[FalseNegativeRate]
) -> Iterator[Slice]:
    """At each of the results' operating points, misses and strangers for each label."""
    for label in sorted(galleries[BASELINE].labelled):
        chosen = np.array([label in visit.labels for visit in visits])
        for point in (each for each in results if each.elapsed == ALL):
            scores, threshold = galleries[point.gallery], point.threshold
            missed = _missed(scores, point.mode, threshold)[chosen]
            if point.mode == "verify":
                strangers, alike = scores.labelled[label], scores.alike[label]
            else:
                strangers = impostor_distribution.histogram(np.array(scores.best_other)[chosen])
                alike = np.zeros_like(strangers)
            yield Slice(
                *label,
                point.gallery,
                point.mode,
                point.rate,
                len(missed),
                int(missed.sum()),
                round(float(missed.mean()), 4),
                *_passing(strangers, threshold),
                *_passing(alike, threshold),
            )


def _passing(counts: Array, threshold: float) -> tuple[int, float | None]:
    """How many scores a histogram holds, and the share of them that reach the threshold."""
    total, passed = (
        int(counts.sum()),
        counts[round((threshold + 1) * impostor_distribution.BINS / 2) :].sum(),
    )
    return total, round(float(passed / total), 6) if total else None


def _missed(scores: Scores, mode: str, threshold: float) -> Array:
    rival = np.array(scores.best_other) + CLEAR_LEAD if mode == "identify" else -1
    return np.asarray(scores.get_mated_scores(mode) < np.maximum(threshold, rival))


def percent(rate: float) -> str:
    return f"{rate * 100:g}%"


def verdicts(results: list[FalseNegativeRate]) -> Iterator[str]:
    """Each gallery against the baseline, at the longest gaps and the rate nearest the default."""
    verify = [each for each in results if each.mode == "verify"]
    if not verify:
        yield "No verdict: there are too few people and photos to measure any rate."
        return
    rate = min((each.rate for each in verify), key=lambda rate: abs(np.log(rate / 0.001)))
    elapsed = LONG if any(each.elapsed == LONG for each in verify) else ALL
    base, *others = (each for each in verify if (each.rate, each.elapsed) == (rate, elapsed))
    after = f" after {LONG}" if elapsed == LONG else ""
    missed = f"{base.misses} of {base.attempts} attempts{after}"
    yield f"At {percent(rate)} false matches, the original photos miss {missed}."
    for each in others:
        low, high = each.change_interval
        verdict = "a gain" if high < 0 else "worse" if low > 0 else "no measurable gain"
        change = f"{low * 100:+.1f} to {high * 100:+.1f} points"
        yield f"{each.gallery}: {verdict} ({each.misses} missed; change {change})."


def _strangers(scores: Scores, mode: str) -> Array:
    return (
        scores.others
        if mode == "verify"
        else impostor_distribution.histogram(np.array(scores.best_other))
    )


def _at_rate(
    galleries: dict[str, Scores], visits: list[ProbeSample], mode: str, rate: float
) -> Iterator[FalseNegativeRate]:
    elapsed = np.array([visit.elapsed for visit in visits])
    thresholds, missed = {}, {}
    for name, scores in galleries.items():
        counts = _strangers(scores, mode)
        allowed = np.count_nonzero(counts[::-1].cumsum() <= rate * counts.sum())
        thresholds[name] = 1 - 2 * allowed / impostor_distribution.BINS
        missed[name] = _missed(scores, mode, thresholds[name])

    for band, (shortest, longest) in BANDS.items():
        chosen = (elapsed >= shortest) & (elapsed < longest)
        if not chosen.any():
            continue
        person = np.unique(
            np.array([visit.person_id for visit in visits])[chosen], return_inverse=True
        )[1]
        count = int(person.max()) + 1
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
        resampled = {
            name: draws @ np.bincount(person, flags[chosen]) / (draws @ np.bincount(person))
            for name, flags in missed.items()
        }
        for name, flags in missed.items():
            yield FalseNegativeRate(
                name,
                mode,
                rate,
                round(thresholds[name], 4),
                band,
                count,
                int(chosen.sum()),
                int(flags[chosen].sum()),
                round(float(flags[chosen].mean()), 4),
                _interval(resampled[name]),
                _interval(resampled[name] - resampled[BASELINE]),
                round(
                    float(galleries[name].get_mated_scores(mode)[chosen].mean() - thresholds[name]),
                    4,
                ),
            )


def _interval(values: Array) -> tuple[float, float]:
    low, high = np.quantile(values, [0.025, 0.975]).round(4).tolist()
    return low, high
