"""Play everyone's years forward together in a scratch gallery, scoring each visit as it comes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import zip_longest

import numpy as np

from refresher.evaluation.photo_sequences import DAYS_PER_YEAR, Label, ProbeSample
from refresher.gallery import Gallery
from refresher.matching import impostor_distribution
from refresher.parsing.enrollment_records import Capture, Entry
from refresher.runs.planning import AUTO_FROM_YEARS
from refresher.settings import MAX_YEARS
from refresher.store.template_types import AGED
from refresher_engines import Array

MAX_VALUES = 50
"""A column with more, such as a note or a file's hash, does not sort photos into groups."""


def _no_scores() -> Array:
    return np.zeros(impostor_distribution.BINS, int)


@dataclass
class Scores:
    """One gallery's scores. The lists have an entry for each visit, in the same order in all."""

    genuine: list[float] = field(default_factory=list)
    """The 1:1 score on the visitor's own id."""
    identified: list[float] = field(default_factory=list)
    """The same in a 1:N search, which provisional templates do not serve."""
    best_other: list[float] = field(default_factory=list)
    """What the visitor would have scored as a stranger, had they not been enrolled."""
    others: Array = field(default_factory=_no_scores)
    """A histogram of every visit's best score against each other person."""
    labelled: dict[Label, Array] = field(default_factory=lambda: defaultdict(_no_scores))
    """The same, of the visits with each label."""
    alike: dict[Label, Array] = field(default_factory=lambda: defaultdict(_no_scores))
    """And of those, only against people who have a photo with that label too."""

    def get_mated_scores(self, mode: str) -> Array:
        return np.array(self.genuine if mode == "verify" else self.identified)


class Replay:
    def __init__(
        self, gallery: Gallery, timelines: list[list[ProbeSample]], tick: Callable[[], None]
    ) -> None:
        self._gallery, self._tick = gallery, tick
        longest = max(timeline[-1].elapsed for timeline in timelines)
        self._start = datetime.now(UTC) - timedelta(days=longest * DAYS_PER_YEAR + 2)
        # Each round has at most one visit from a person, so that a visit can teach the next.
        by_year: dict[int, dict[str, list[ProbeSample]]] = defaultdict(lambda: defaultdict(list))
        for visit in (visit for timeline in timelines for visit in timeline[1:]):
            by_year[int(visit.elapsed)][visit.person_id].append(visit)
        self.rounds = [
            (year, [visit for visit in visits if visit])
            for year in sorted(by_year)
            for visits in zip_longest(*by_year[year].values())
        ]
        self.visits = [visit for _, visits in self.rounds for visit in visits]
        self.holders: dict[Label, set[str]] = defaultdict(set)
        for visit in (visit for timeline in timelines for visit in timeline):
            for label in visit.labels:
                self.holders[label].add(visit.person_id)
        values = Counter(column for column, _ in self.holders)
        self.columns_left_out = [column for column, count in values.items() if count > MAX_VALUES]
        self.holders = {k: v for k, v in self.holders.items() if k[0] not in self.columns_left_out}
        gallery.enroll(self._entry(timeline[0]) for timeline in timelines)

    def frozen(self) -> Scores:
        return self._play()

    def control(self, method: str) -> Scores:
        """Through the whole aging path, by no years: any difference is noise, not aging."""
        self._gallery.run_control(method)
        return self._play()

    def aged(self, method: str, look: Callable[[int], None]) -> Scores:
        def age(year: int) -> None:
            if year >= AUTO_FROM_YEARS:
                self._gallery.run(min(year, MAX_YEARS), method)
                look(year)

        return self._play(before=age)

    def learning(self) -> Scores:
        """This leaves learned templates behind, so it is played last."""
        return self._play(after=lambda visits: self._gallery.learn(map(self._capture, visits)))

    def aged_photo(self, person_id: str) -> bytes | None:
        photos = self._gallery.person(person_id).photos
        return next((self._gallery.photo(photo.id) for photo in photos if photo.kind == AGED), None)

    def _play(
        self,
        before: Callable[[int], object] = lambda year: None,
        after: Callable[[Sequence[ProbeSample]], object] = lambda visits: None,
    ) -> Scores:
        scores = Scores()
        for year, visits in self.rounds:
            before(year)
            self._score(visits, scores)
            after(visits)
            self._tick()
        self._gallery.rollback(0)
        return scores

    def _score(self, visits: list[ProbeSample], scores: Scores) -> None:
        vectors = [visit.vector for visit in visits]
        ids, rows = self._gallery.score_everyone(vectors, verifying=True)
        _, search_rows = self._gallery.score_everyone(vectors)
        names = np.array(ids)
        having = {label: np.isin(names, list(people)) for label, people in self.holders.items()}
        for visit, row, search_row in zip(visits, rows, search_rows, strict=True):
            own = names == visit.person_id  # None is, if their photo is a placeholder.
            scores.genuine.append(float(row[own].max(initial=-1)))
            scores.identified.append(float(search_row[own].max(initial=-1)))
            scores.best_other.append(float(search_row[~own].max(initial=-1)))
            scores.others += (counts := impostor_distribution.histogram(row[~own]))
            for label in visit.labels & having.keys():
                scores.labelled[label] += counts
                scores.alike[label] += impostor_distribution.histogram(row[~own & having[label]])

    def _entry(self, first: ProbeSample) -> Entry:
        born = self._start - timedelta(days=first.age * DAYS_PER_YEAR + 2) if first.age else None
        return Entry(first.person_id, first.photo, self._start.date(), born and born.date())

    def _capture(self, visit: ProbeSample) -> Capture:
        taken_at = self._start + timedelta(days=visit.elapsed * DAYS_PER_YEAR)
        return Capture(visit.person_id, visit.photo, taken_at, "badge")
