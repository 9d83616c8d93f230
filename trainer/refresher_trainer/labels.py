"""Read age-labelled photos from a CSV file or a folder."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from refresher.aging.aging_pipeline import MAX_AGE
from refresher.errors import RefresherError, Refused
from refresher.parsing.paths import photo_path
from refresher.parsing.tables import Row, Table
from refresher.vision.image_io import SUFFIXES

NUMBER = r"(\d{1,3}(?:[.,]\d+)?)"
OPEN_RANGE_YEARS = 14  # "70+" is read as 70-84.
TRAITS = ("beard", "stubble", "spectacles", "covered", "deep_lines")


@dataclass(frozen=True)
class Label:
    photo: Path
    ages: tuple[float, float] | None
    """The youngest and oldest that the face may be. Only a face with a mask may have none."""
    gender: str = ""
    race: str = ""
    mask: Path | None = None
    """A picture of the photo's shape, in which red is skin and green is hair."""
    traits: tuple[str, ...] = ()

    @property
    def age(self) -> float:
        return sum(self.ages) / 2 if self.ages else math.nan


def age_range(text: str) -> tuple[float, float]:
    """The ages, in fractional years, meant by `34`, `30-39`, `30s`, `70+` or `more than 70`."""
    spellings = (
        (rf"{NUMBER}", 0),
        (rf"{NUMBER}\s*(?:-|\u2013|to)\s*{NUMBER}", 0),
        (rf"{NUMBER}s", 9),
        (rf"{NUMBER}\s*\+", OPEN_RANGE_YEARS),
        (rf"(?:more than|over|>)\s*{NUMBER}", OPEN_RANGE_YEARS),
    )
    for pattern, span in spellings:
        if match := re.fullmatch(pattern, text.strip(), re.IGNORECASE):
            ages = [float(age.replace(",", ".")) for age in match.groups()]
            if ages[0] <= ages[-1] <= MAX_AGE:
                return ages[0], ages[-1] + span + 1
    raise Refused("bad_age", f'"{text}" is not an age such as 34, 30-39 or 70+')


def read(source: Path) -> tuple[list[Label], list[str]]:
    """The labels in `source`, and a message for each entry that has none."""
    labels, problems = [], []
    if source.is_dir():
        for photo in sorted(p for p in source.rglob("*") if p.suffix.lower() in SUFFIXES):
            age = photo.stem.split("_")[0] if photo.parent == source else photo.parent.name
            try:
                labels.append(Label(photo, age_range(age)))
            except Refused as refusal:
                problems.append(f"{photo}: {refusal}")
    else:
        table = Table(source, ["photo", "age"], ["gender", "race", "mask", "traits"])
        for row in table:
            try:
                labels.append(_label(table, row))
            except Refused as refusal:
                problems.append(f"{row.place}: {refusal}")
    if not labels:
        cause = f". The first fault: {problems[0]}" if problems else ""
        raise RefresherError(
            f"{source} has no age-labelled photos; use a CSV file with photo and age columns, "
            f"folders named by age (30-39/), or file names that start with it (34_x.jpg){cause}"
        )
    return labels, problems


def _label(table: Table, row: Row) -> Label:
    row.check_width()
    traits = tuple(filter(None, (word.strip() for word in row["traits"].casefold().split("|"))))
    if unknown := [trait for trait in traits if trait not in TRAITS]:
        raise Refused("bad_row", f'"{unknown[0]}" is not a trait; use {", ".join(TRAITS)}')
    mask = photo_path(table.path.parent, row["mask"]) if row["mask"] else None
    ages = age_range(row["age"]) if row["age"] or not mask else None
    return Label(table.photo(row), ages, row["gender"], row["race"], mask, traits)
