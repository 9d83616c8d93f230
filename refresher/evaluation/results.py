"""What an evaluation finds. It is written as it is to `report.json`."""

from dataclasses import dataclass, field

from refresher.reports import Rejection


@dataclass(frozen=True)
class FalseNegativeRate:
    """One gallery's misses at one operating point, over one range of elapsed time."""

    gallery: str
    mode: str
    """`verify` (1:1) or `identify` (1:N)."""
    rate: float
    """The share of strangers let in. The threshold is found again for each gallery."""
    threshold: float
    elapsed: str
    people: int
    attempts: int
    misses: int
    miss_rate: float
    interval: tuple[float, float]
    """95%, bootstrapped over people."""
    change_interval: tuple[float, float]
    """The same, for the difference from the original-only gallery."""
    margin: float
    """The mean genuine score above the threshold."""


@dataclass(frozen=True)
class Slice:
    """One gallery at one operating point, for the visits with one value in an extra column."""

    column: str
    value: str
    gallery: str
    mode: str
    rate: float
    attempts: int
    misses: int
    miss_rate: float
    stranger_scores: int
    stranger_rate: float | None
    """The share of these visits that would get in as strangers, at everyone's threshold."""
    alike_scores: int
    alike_rate: float | None
    """For `verify`: the same, on the badges of people who have a photo with this value."""


@dataclass
class Evaluation:
    people: int
    photos: int
    pack: str
    results: list[FalseNegativeRate] = field(default_factory=list)
    by_column: list[Slice] = field(default_factory=list)
    verdicts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    rejected: list[Rejection] = field(default_factory=list)
