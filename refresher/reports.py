"""What the gallery's verbs return. The CLI's `--json` and the HTTP API show these as they are."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from datetime import date, datetime
from typing import Any

from refresher.errors import Refused

Progress = Callable[[int, int], None]
"""Called with the work done and the work in all. It may raise to stop the job safely."""


def to_json(value: object) -> str:
    def plain(item: Any) -> object:
        if isinstance(item, date):
            return item.isoformat()
        values = {each.name: getattr(item, each.name) for each in fields(item)}
        return {k: v for k, v in values.items() if v is not None or k not in ("reason", "detail")}

    return json.dumps(value, default=plain)


def no_progress(done: int, total: int) -> None:
    pass


class Page[Item](list[Item]):
    """Part of a longer list, of `total` in all."""

    def __init__(self, items: Iterable[Item], total: int) -> None:
        super().__init__(items)
        self.total = total


@dataclass(frozen=True, slots=True)
class Rejection:
    person_id: str
    photo: str
    reason: str
    detail: str

    @classmethod
    def of(cls, person_id: str, photo: str, refusal: Refused) -> Rejection:
        return cls(person_id, photo, refusal.reason, refusal.detail)

    @property
    def is_of_a_detail(self) -> bool:
        """Whether it is about an optional value, without which the person may be enrolled."""
        return self.reason in ("bad_date", "bad_text")


@dataclass(frozen=True, slots=True)
class SkippedPerson:
    person_id: str
    reason: str


@dataclass(frozen=True)
class Thresholds:
    identify: float
    verify: float
    basis: str
    """`gallery`, `built_in` or `explicit`."""
    outgrown: bool = False
    """The identify threshold is so high that the pack will miss many enrolled people."""


@dataclass
class EnrollReport:
    enrolled: int = 0
    """Photos newly stored."""
    unchanged: int = 0
    replaced: int = 0
    """Photos retired in favour of new ones."""
    rejected: list[Rejection] = field(default_factory=list)
    warnings: list[Rejection] = field(default_factory=list)
    """Enrolled, but in need of attention: `no_date`, `bad_date`, or why it matches nobody."""

    @property
    def needs_attention(self) -> bool:
        """Whether any input was refused, if only a detail."""
        return bool(self.rejected) or any(each.is_of_a_detail for each in self.warnings)


@dataclass
class WriteBackReport:
    written: int = 0
    removed: int = 0
    refused: str | None = None


@dataclass
class SyncReport(EnrollReport):
    deactivated: int = 0
    reactivated: int = 0
    erased: int = 0
    held_removals: int = 0
    """People who vanished from the source all at once, and match until the hold ends."""
    suppressed: int = 0
    """People in the source whom an operator erased."""
    write_back: WriteBackReport | None = None


def held_removals_message(count: int) -> str:
    return (
        f"{count} people vanished from the source at once, and STILL MATCH. "
        "Check the query; if they have really left, run `refresher sync --accept`"
    )


@dataclass
class SyncPreview:
    """What a sync would find."""

    people: int
    inactive: int
    sampled: int
    enrolled: int = 0
    """Photos in the sample that would be usable."""
    unchanged: int = 0
    deactivated: int = 0
    held_removals: int = 0
    rejected: list[Rejection] = field(default_factory=list)
    dates: dict[str, int] = field(default_factory=dict)
    duplicates: list[tuple[str, str, float]] = field(default_factory=list)
    host_vectors: dict[str, float | bool] | None = None
    estimated_seconds: int = 0
    estimated_megabytes: int = 0
    dry_run: bool = True


@dataclass
class RunReport:
    generation: int | None
    aged: int = 0
    unchanged: int = 0
    retired: int = 0
    """People whose aged template is no longer called for."""
    skipped: list[SkippedPerson] = field(default_factory=list)
    thresholds: Thresholds | None = None
    dry_run: bool = False
    paused: bool = False
    sync: SyncReport | None = None
    write_back: WriteBackReport | None = None


@dataclass
class LearnReport:
    learned: int = 0
    repeated: int = 0
    """Captures that had been seen before."""
    held: list[Rejection] = field(default_factory=list)
    rejected: list[Rejection] = field(default_factory=list)
    provisional: int = 0
    """How many of the `learned` captures serve only `verify`, until they are promoted."""
    promoted: int = 0
    """Provisional templates that these captures have made trusted."""


@dataclass(frozen=True)
class Candidate:
    person_id: str
    score: float


@dataclass(frozen=True)
class Identification:
    photo: str
    person_id: str | None
    score: float | None
    threshold: float
    candidates: list[Candidate]
    generation: int | None
    reason: str | None = None
    detail: str | None = None
    hint: str | None = None
    """On a miss, what would help: `dark`, `glare`, `blurred`, `covered` or `small`."""
    frames: list[int] = field(default_factory=list)
    """The positions of the frames that were used, the best first."""

    @property
    def match(self) -> bool:
        return self.person_id is not None


@dataclass(frozen=True)
class Verification:
    photo: str
    person_id: str
    match: bool
    score: float | None
    threshold: float
    generation: int | None
    reason: str | None = None
    detail: str | None = None
    hint: str | None = None
    frames: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class DoorAttempt:
    at: datetime
    door: str
    person_id: str | None
    """Who matched, whose badge it was, or who was only just missed."""
    match: bool
    score: float | None
    threshold: float
    hint: str | None
    kind: str | None
    """Of that person's template that scored best."""
    outcome: str


@dataclass(frozen=True)
class MatchTrend:
    """Someone's last few attempts. A margin is how far their matches are above the threshold."""

    person_id: str
    name: str | None
    attempts: int
    misses: int
    margin: float | None
    usual_margin: float | None
    last_at: datetime


@dataclass(frozen=True)
class ImpostorAttemptSummary:
    person_id: str
    name: str | None
    attempts: int
    last_at: datetime


@dataclass(frozen=True)
class DoorCount:
    door: str
    attempts: int
    misses: int
    causes: dict[str, int]
    """The commonest first."""


@dataclass(frozen=True)
class DayCount:
    day: date
    attempts: int
    misses: int


@dataclass(frozen=True)
class DoorReport:
    since: datetime
    total: int
    misses: int
    only_learned: int
    """Entries that no enrolled photo would have allowed, but a learned one did."""
    only_aged: int
    """Entries that no real photo would have allowed."""
    failing: list[MatchTrend]
    failing_total: int
    sliding: list[MatchTrend]
    sliding_total: int
    other_faces: list[ImpostorAttemptSummary]
    """Badges that were tried by someone who was clearly not their owner."""
    doors: list[DoorCount]
    days: list[DayCount]
    attempts: list[DoorAttempt]
    """The newest."""


@dataclass(frozen=True)
class AgedPhoto:
    photo: str
    output: str | None = None
    from_age: float | None = None
    reason: str | None = None
    detail: str | None = None


@dataclass(frozen=True)
class Event:
    id: int
    at: datetime
    actor: str
    action: str
    person_id: str | None
    detail: dict[str, Any]


@dataclass(frozen=True)
class Generation:
    id: int
    published_at: datetime
    method: str
    years: str
    aged: int
    serving: bool


@dataclass(frozen=True)
class CompetingMatch:
    person_id: str
    name: str | None
    score: float
    photo_id: int | None


@dataclass(frozen=True)
class HeldCapture:
    id: int
    person_id: str
    taken_at: datetime
    confirmed_by: str
    reason: str
    score: float | None
    photo_id: int
    original_photo_id: int | None
    name: str | None
    active: bool
    rival: CompetingMatch | None
    """Someone else whom it fits nearly as well, or better."""


@dataclass(frozen=True)
class PhotoRecord:
    id: int
    kind: str
    synthetic: bool
    taken_on: date | None
    years: int | None
    unfit: str | None = None
    """Why it matches nobody: `no_face`, `low_quality`, `placeholder` or `duplicate_face`."""
    suspended: str | None = None
    """Why it is suspended: one of the reasons in the manual's table."""
    aged_from: int | None = None
    kept_until: datetime | None = None


@dataclass(frozen=True)
class Suspension:
    person_id: str
    name: str | None
    photo: PhotoRecord


@dataclass(frozen=True)
class Person:
    person_id: str
    active: bool
    consent: bool
    refresh_consent: bool
    born_on: date | None
    name: str | None
    groups: tuple[str, ...]
    newest_photo_on: date | None
    enrolled_by: str
    """`operator` or `source`."""
    left_source_at: datetime | None
    photos: list[PhotoRecord] = field(default_factory=list)
    suspended: list[PhotoRecord] = field(default_factory=list)
    """Photos that do not serve, and are deleted after a week unless their cause passes."""
    held_captures: int = 0


@dataclass(frozen=True)
class ReenrollmentCandidate:
    person_id: str
    reason: str
    photo_years: int | None
    name: str | None = None


@dataclass(frozen=True)
class Readiness:
    ready: bool
    problems: list[str]


@dataclass(frozen=True)
class LatestRun:
    """The run that is under way or was the last, in whichever process."""

    state: str
    """`syncing`, `aging`, `finished`, `paused`, `stopped`, `failed` or `interrupted`."""
    started_at: datetime
    started_by: str
    years: int | str
    method: str
    done: int = 0
    total: int = 0
    ended_at: datetime | None = None
    cause: str | None = None
    aged: int = 0
    unchanged: int = 0
    skipped: int = 0
    running: bool = False


@dataclass(frozen=True)
class StatusSummary:
    """The parts of `Status` that change by themselves. It is cheap enough to ask for often."""

    generation: int | None
    paused: bool
    held_captures: int
    last_sync_at: datetime | None
    next_run_at: datetime | None
    run: LatestRun | None
    problems: list[str]
    """Why `status --check` fails, each as `name: cause`. Empty when all is well."""


@dataclass(frozen=True)
class Counts(StatusSummary):
    """The parts of `Status` that are metrics."""

    people: int
    inactive: int
    templates: dict[str, int]
    """The trusted templates that serve, by kind."""
    provisional_templates: int
    people_by_photo_age: dict[str, int]
    refusals: dict[str, int]
    last_run_at: datetime | None


@dataclass(frozen=True)
class Status(Counts):
    engine: str
    pack: str
    thresholds: Thresholds | None
    duplicates: list[tuple[str, str, float]]
    needs_photo: list[ReenrollmentCandidate]
    needs_photo_total: int
    suspended: dict[str, int]
    """Templates that wait to be deleted or restored, by reason."""
