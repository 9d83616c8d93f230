"""Each person's dated photos, as one enrollment and the later attempts at the door."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from refresher.aging.aging_pipeline import ADULT, MAX_AGE
from refresher.batch_processing import batched, in_threads
from refresher.errors import RefresherError, Refused
from refresher.model_loader import Models
from refresher.parsing.dates import parse_photo_date
from refresher.parsing.enrollment_records import row_rejection
from refresher.parsing.ids import id_from_cell
from refresher.parsing.tables import Row, Table
from refresher.reports import Rejection
from refresher.settings import DateOrder
from refresher_engines import Array

DAYS_PER_YEAR = 365.2425

Label = tuple[str, str]
"""An extra column of the table, and a value in it."""


@dataclass(frozen=True)
class ProbeSample:
    person_id: str
    photo: Path
    vector: Array
    elapsed: float
    """Years since this person's first photo."""
    age: float | None
    labels: frozenset[Label]


def read(
    path: Path, models: Models, order: DateOrder | None, encoding: str | None
) -> tuple[list[list[ProbeSample]], list[Rejection]]:
    """Each person's usable photos, oldest first, and the rows that were refused."""
    table = Table(path, ["person_id", "photo"], ["taken_on", "age"], encoding)
    if len(table.columns) == 2:
        raise RefresherError(f"{path} needs a taken_on or an age column")
    by_date = "taken_on" in table.columns and any(row["taken_on"] for row in table)
    listed, rejected = [], []
    for row in table:
        try:
            row.check_width()
            listed.append(
                (row, id_from_cell(row["person_id"]), table.photo(row), *_when(row, by_date, order))
            )
        except Refused as refusal:
            rejected.append(row_rejection(row, refusal))

    photos = defaultdict(list)
    work = ((some, [each[2] for each in some]) for some in batched(listed))
    for some, vectors in in_threads(models.embed, work):
        for (row, person_id, photo, year, age), vector in zip(some, vectors, strict=True):
            if isinstance(vector, Refused):
                rejected.append(row_rejection(row, vector))
            else:
                labels = frozenset((name, row[name]) for name in table.ignored_columns if row[name])
                photos[person_id].append(
                    (row, ProbeSample(person_id, photo, vector, year, age, labels))
                )
    timelines = []
    for _, (visits, refused) in in_threads(
        partial(_from_enrollment, models), sorted(photos.items())
    ):
        timelines += [visits] if visits else []
        rejected += refused
    return timelines, rejected


def _from_enrollment(
    models: Models, theirs: list[tuple[Row, ProbeSample]]
) -> tuple[list[ProbeSample], list[Rejection]]:
    """One person's visits, from their oldest photo that can be enrolled."""
    theirs, rejected = sorted(theirs, key=lambda each: (each[1].elapsed, each[1].photo)), []
    for row, first in theirs:
        if not isinstance(refusal := models.analyse([first.photo])[0], Refused):
            break
        rejected.append(row_rejection(row, refusal))
    kept = [visit for _, visit in theirs[len(rejected) :]]
    return [replace(visit, elapsed=visit.elapsed - first.elapsed) for visit in kept], rejected


def _when(row: Row, by_date: bool, order: DateOrder | None) -> tuple[float, float | None]:
    """When the photo was taken, in years from any fixed time, and the age in it if known."""
    try:
        age = float(row["age"].replace(",", ".")) if row["age"] else None
    except ValueError:
        age = -1
    if age is not None and not 0 <= age <= MAX_AGE:
        raise Refused("bad_age", f'"{row["age"]}" is not an age in years')
    if age is not None and age < ADULT:
        raise Refused("minor", f"photos from before age {ADULT} are not aged")
    taken_on = parse_photo_date("taken_on", row["taken_on"], order)
    if by_date and taken_on:
        # The same day in each year has the same fraction, so anniversaries are whole years apart.
        return taken_on.year + (taken_on.month * 32 + taken_on.day) / 512, age
    if by_date or age is None:
        raise Refused("no_date", f"its {'taken_on' if by_date else 'age'} is empty")
    return age, age
