"""The public verbs. The CLI, the HTTP API, the daemon and the evaluation all call these."""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, Self, Unpack

from refresher import refresh
from refresher.aging import file_aging
from refresher.enrollment import activation, enrollment, erasure, person_details, suspended_photos
from refresher.errors import NotFound, RefresherError
from refresher.integration import capture_poller, sync, sync_preview, sync_revocations, write_back
from refresher.integration.source import Source
from refresher.job_context import Context
from refresher.maintenance import (
    admin_queries,
    export,
    health,
    model_migration,
    run_pipeline,
    schedule_monitor,
)
from refresher.model_loader import Models
from refresher.parsing import enrollment_records
from refresher.parsing.cron import Schedule
from refresher.parsing.dates import parse_bound
from refresher.parsing.enrollment_records import Capture, Entry
from refresher.recognition import (
    access_report,
    capture_review,
    identification,
    person_merge,
    template_update,
)
from refresher.recognition.access_log_writer import AccessLogWriter
from refresher.recognition.identification import DoorOptions, QueryOptions
from refresher.recognition.probe_embedding import Probe
from refresher.recognition.template_update import CaptureOrigin
from refresher.reports import (
    AgedPhoto,
    Counts,
    DoorReport,
    EnrollReport,
    Event,
    Generation,
    HeldCapture,
    Identification,
    LearnReport,
    Page,
    Person,
    Progress,
    Readiness,
    Rejection,
    RunReport,
    Status,
    StatusSummary,
    Suspension,
    SyncPreview,
    SyncReport,
    Verification,
    WriteBackReport,
    no_progress,
)
from refresher.settings import Settings, check_years
from refresher.store import audit_log, generations, tokens
from refresher.store.template_types import HELD, PROVISIONAL
from refresher.store.tokens import Token
from refresher_engines import Array


class _MutationResult[Result](NamedTuple):
    result: Result
    write_back: WriteBackReport | None


class Gallery:
    """A face gallery. Keyword arguments override settings. One object may serve many threads.

    >>> gallery = Gallery("/srv/refresher")
    >>> gallery.enroll("roster.csv")
    >>> gallery.run(years=10)
    >>> gallery.identify("door.jpg").person_id
    """

    _patient = True
    """Whether to wait for another write-back. A poll need not, since it comes round again."""

    def __init__(self, home: str | Path | None = None, **settings: Any) -> None:
        self._open(Settings.load(home, **settings))

    def _open(self, settings: Settings) -> None:
        self._context = Context.open(settings)
        self._logbook = AccessLogWriter(self._context)

    @classmethod
    def of(cls, settings: Settings) -> Self:
        gallery = cls.__new__(cls)
        gallery._open(settings)
        return gallery

    @classmethod
    def apart(cls, settings: Settings, home: Path, **changes: Any) -> Self:
        """A gallery of its own in `home`, with the same models but no tie to any database."""
        detached: dict[str, Any] = dict.fromkeys(
            ("db", "source", "captures", "write_back", "cluster")
        )
        return cls.of(settings.model_copy(update=detached | changes | {"home": home.absolute()}))

    @property
    def settings(self) -> Settings:
        return self._context.settings

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._logbook.flush()
        self._context.database.close()

    def acting_as(self, actor: str) -> Self:
        """The same gallery, with this name in the history of whatever it does."""
        other = copy.copy(self)
        other._context = dataclasses.replace(self._context, actor=actor)
        return other

    def _change[**Arguments, Result](
        self,
        job: Callable[Concatenate[Context, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> _MutationResult[Result]:
        """Run a job with the only context that lets it change templates.

        The derived state and the write-back are updated afterwards, even if the job fails, since it
        may have revoked access before that.
        """
        ctx = self._context

        def update_dependents(*, wait: bool) -> WriteBackReport | None:
            try:
                ctx.rebuild_search_state()
            finally:
                report = write_back.write_back(ctx, only_if_changed=True, wait=wait)
            return report

        try:
            result = job(dataclasses.replace(ctx, may_change=True), *arguments, **keywords)
        except RefresherError:
            with suppress(RefresherError):
                update_dependents(wait=False)
            raise
        return _MutationResult(result, update_dependents(wait=self._patient))

    # Doors

    def identify(self, photo: Probe, top: int = 5, **at: Unpack[DoorOptions]) -> Identification:
        """Who a photo or a vector shows, if anyone."""
        return next(self.identify_many([photo], top, **at))

    def identify_many(
        self, photos: Iterable[Probe], top: int = 5, **at: Unpack[DoorOptions]
    ) -> Iterator[Identification]:
        return identification.identify(
            self._context, photos, top, QueryOptions.of(self._logbook, **at)
        )

    def identify_burst(
        self, frames: Iterable[Probe], top: int = 5, **at: Unpack[DoorOptions]
    ) -> Identification:
        """One answer for up to 10 frames of one approach."""
        door = QueryOptions.of(self._logbook, **at)
        return next(identification.identify(self._context, frames, top, door, burst=True))

    def verify(self, person_id: str, photo: Probe, **at: Unpack[DoorOptions]) -> Verification:
        """Whether a photo or a vector shows this person."""
        return next(self.verify_many(person_id, [photo], **at))

    def verify_many(
        self, person_id: str, photos: Iterable[Probe], **at: Unpack[DoorOptions]
    ) -> Iterator[Verification]:
        return identification.verify(
            self._context, person_id, photos, QueryOptions.of(self._logbook, **at)
        )

    def verify_burst(
        self, person_id: str, frames: Iterable[Probe], **at: Unpack[DoorOptions]
    ) -> Verification:
        door = QueryOptions.of(self._logbook, **at)
        return next(identification.verify(self._context, person_id, frames, door, burst=True))

    def doors(
        self, person_id: str | None = None, since: datetime | str | None = None, limit: int = 1000
    ) -> DoorReport:
        """Who is being locked out, where and why. Each list holds up to `limit`."""
        self._logbook.flush()
        return access_report.report(self._context, person_id, parse_bound("since", since), limit)

    # People

    def enroll(
        self,
        roster: str | Path | Iterable[Entry],
        *,
        replace: bool = False,
        same_person: bool = False,
        progress: Progress = no_progress,
    ) -> EnrollReport:
        """Enroll a table, a directory or entries, and report on each photo.

        Args:
            roster: The path of a CSV file, a workbook or a directory; or `Entry` objects.
            replace: Suspend each listed person's other originals, even those of a different face.
            same_person: Trust each photo as its id's holder without comparing, and suspend nothing.
            progress: Called with the number of people done and their total.
        """
        mode = enrollment.select_mode(replace=replace, same_person=same_person)
        return self._change(enrollment.enroll_roster, roster, mode, progress).result

    def update_person(
        self,
        person_id: str,
        *,
        name: str | None = None,
        groups: Sequence[str] | str | None = None,
        born_on: date | str | None = None,
    ) -> None:
        """Change a person's details. None leaves a field as it is, and an empty value clears it.

        Raises:
            NotFound: Nobody has `person_id`.
            Refused: A value is invalid, or the source supplies that field for this person.
        """
        self._change(
            person_details.update_person,
            person_id,
            {"name": name, "groups": groups, "born_on": born_on},
            lambda: Source(self.settings).get_detail_columns(),
        )

    def deactivate(self, person_id: str) -> None:
        """Stop a person matching, at once and in every process, but keep their photos."""
        self._change(activation.deactivate, person_id)

    def activate(self, person_id: str, *, enrolled_only: bool = False) -> None:
        """Undo `deactivate`. Unless `enrolled_only`, it also lets a sync enroll an erased id."""
        self._change(activation.activate, person_id, enrolled_only=enrolled_only)

    def erase(self, person_id: str) -> WriteBackReport | None:
        """Remove every photo and vector of a person. It cannot be undone."""
        originals = write_back.originals_held(self._context, person_id)
        report = self._change(erasure.erase, person_id).write_back
        if report and not report.refused:
            report.refused = write_back.doubt_after_erasing(self._context, person_id, originals)
        return report

    def people(self, search: str = "", after: str = "", limit: int = 100) -> Page[Person]:
        """Exact matches first. For the next page, pass the last id as `after`."""
        return admin_queries.listing(self._context, search, after, limit)

    def person(self, person_id: str) -> Person:
        return admin_queries.person(self._context, person_id)

    def photo(self, photo_id: int) -> bytes:
        return admin_queries.photo(self._context, photo_id)

    def suspended(self, after: int = 0, limit: int | None = None) -> Page[Suspension]:
        """Photos that wait to be deleted. For the next page, pass the last one's id as `after`."""
        return admin_queries.suspended(self._context, after, limit)

    def restore(self, photo_id: int, *, replace: bool = False, same_person: bool = False) -> None:
        """Enroll a suspended original again. `replace` and `same_person` are as for `enroll`.

        With `same_person`, it also accepts a photo excluded as a placeholder or a duplicate face.
        """
        mode = enrollment.select_mode(replace=replace, same_person=same_person)
        self._change(suspended_photos.restore_photo, photo_id, mode)

    def discard(self, photo_id: int) -> None:
        """Delete a suspended photo now."""
        suspended_photos.discard_photo(self._context, photo_id)

    # Aging

    def run(
        self,
        years: int | str | None = None,
        method: str | None = None,
        *,
        dry_run: bool = False,
        scheduled: bool = False,
        progress: Progress = no_progress,
    ) -> RunReport:
        """Sync if there is a source, age whoever is due, and publish a generation.

        A `scheduled` run ages nobody while a rollback has the gallery paused.
        """
        check_years(years := self.settings.years if years is None else years)
        card = self._context.method_card(method)
        if dry_run:
            return refresh.preview(self._context, years, card)
        report, written = self._change(
            run_pipeline.run, years, card, scheduled=scheduled, progress=progress
        )
        return dataclasses.replace(report, write_back=written)

    def rollback(self, generation: int | None = None) -> int | None:
        """Serve the previous generation, or the one given (0 for none). Returns which."""
        return self._change(refresh.rollback, generation).result

    def resume(self) -> None:
        """Let scheduled runs go on after a rollback, from the next scheduled time."""
        self._change(refresh.resume)

    def generations(self) -> list[Generation]:
        with self._context.read() as tx:
            return generations.published(tx)

    def age(
        self,
        photos: Iterable[str | Path],
        years: int,
        out: str | Path,
        *,
        from_age: float | None = None,
        method: str | None = None,
        raw: bool = False,
    ) -> list[AgedPhoto]:
        """Write aged copies of photos to a folder. This needs no gallery to exist.

        With `raw`, each is the method's own output on its aligned crop.
        """
        loaded = self._context.any_models()
        ager = loaded.ager(self._context.method_card(method))
        return list(
            file_aging.write_aged(
                loaded.finder, ager, map(Path, photos), years, Path(out), from_age, raw
            )
        )

    # Learning

    def learn(
        self,
        source: str | Path | Iterable[Capture] | None = None,
        *,
        from_door: bool = False,
        group: str | None = None,
        progress: Progress = no_progress,
    ) -> LearnReport:
        """Learn from confirmed door captures, and report what became of each.

        Args:
            source: The path of a table, or `Capture` objects. None polls the `[captures]` query.
            from_door: Count the captures towards promotion by this machine's clock, as those of
                the query always are, and not by their `taken_at`.
            group: Reject the captures of people outside this group.
            progress: Called with the number of captures done and their total.
        """
        if source is None:
            return self._change(capture_poller.follow, progress).result
        inputs: Iterable[Capture | Rejection]
        if isinstance(source, str | Path):
            settings = self.settings
            inputs = enrollment_records.read_captures(
                Path(source), settings.date_order, settings.encoding
            )
        else:
            inputs = source
        origin = CaptureOrigin(from_door, group)
        return self._change(template_update.learn_captures, inputs, origin, progress).result

    def learn_from(
        self, answer: Verification, frames: Sequence[Probe], confirmed_by: str
    ) -> LearnReport:
        """Offer the best of the `frames` that `answer` has just verified for learning.

        If the verification narrowly failed, the frame is held for review instead. If it clearly
        failed, the report is empty.
        """
        if not (capture := template_update.select_frame(answer, frames, confirmed_by)):
            return LearnReport()
        origin = CaptureOrigin(is_door=True, failed_verification=not answer.match)
        return self._change(template_update.learn_captures, [capture], origin, no_progress).result

    def merge(self, old_id: str, new_id: str) -> int:
        """Carry learned photos to a replacement badge, and deactivate the old. Returns how many."""
        return self._change(person_merge.merge_people, old_id, new_id).result

    def held(
        self, limit: int | None = None, after: int = 0, *, provisional: bool = False
    ) -> list[HeldCapture]:
        """List the held captures, or the `provisional` ones, oldest first.

        For the next page, pass the last one's id as `after`.
        """
        outcome = PROVISIONAL if provisional else HELD
        return capture_review.list_pending(self._context, outcome, limit, after)

    def approve(self, capture_id: int) -> None:
        self._change(capture_review.approve_capture, capture_id)

    def reject(self, capture_id: int) -> None:
        self._change(capture_review.reject_capture, capture_id)

    def undo(self, capture_id: int) -> None:
        """Take back `approve` or `reject`, so that the capture is held or provisional again."""
        self._change(capture_review.undo_decision, capture_id)

    def forget(self, person_id: str) -> int:
        """Undo all that was learned for a person. Returns how many captures were removed."""
        return self._change(capture_review.forget_captures, person_id).result

    # The host

    def sync(
        self, *, accept: bool = False, full: bool = False, progress: Progress = no_progress
    ) -> SyncReport:
        """Follow `[source]`. `accept` confirms reported mass changes; `full` reads every photo."""
        depth = sync.SyncMode.FULL if full else sync.SyncMode.QUICK
        report, written = self._change(sync.sync, depth, accept=accept, progress=progress)
        if report.held_removals:
            with self._context.write() as tx:
                sync_revocations.mark_removals_shown(tx)
        return dataclasses.replace(report, write_back=written)

    def poll(
        self, progress: Progress = no_progress, *, sizes: bool = False, accept: bool = False
    ) -> SyncReport:
        """A sync that finds changes from ids, flags and dates alone, or also from photos' sizes."""
        hasty, depth = copy.copy(self), sync.SyncMode.SIZES if sizes else sync.SyncMode.POLL
        hasty._patient = False
        report, written = hasty._change(sync.sync, depth, accept=accept, progress=progress)
        return dataclasses.replace(report, write_back=written)

    def survey(self, sample: int = 200, progress: Progress = no_progress) -> SyncPreview:
        """What a sync would find, from a sample. Nothing is stored."""
        return sync_preview.survey(self._context, sample, progress)

    def removals(self, after: str = "", limit: int | None = None) -> Page[Person]:
        """List the people who vanished from the source in a mass removal, and still match."""
        return admin_queries.held_removals(self._context, after, limit)

    def refusals(self, person_id: str | None = None) -> list[Rejection]:
        """Why rows of the source, or this id's, cannot be used as they stand."""
        return admin_queries.refusals(self._context, person_id)

    def write_back(self) -> WriteBackReport:
        if report := write_back.write_back(self._context):
            return report
        raise NotFound("there is no [write_back] section in the settings")

    # Upkeep

    def status(self, needs_listed: int = 100, needs_skipped: int = 0) -> Status:
        if needs_listed:  # Those who are failing head the list.
            self._logbook.flush()
        return health.status(self._context, needs_listed, needs_skipped)

    def pulse(self) -> StatusSummary:
        with self._context.read() as tx:
            return health.pulse(self._context, tx)

    def history(
        self,
        person_id: str | None = None,
        limit: int | None = 50,
        *,
        action: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        before: int | None = None,
        looks: bool = True,
    ) -> Page[Event]:
        """Newest first. For the next page, pass the last event's id as `before`."""
        start, end = parse_bound("since", since), parse_bound("until", until)
        wanted = audit_log.Filter(person_id, action, start, end, looks)
        with self._context.read() as tx:
            return Page(audit_log.recent(tx, wanted, limit, before), audit_log.count(tx, wanted))

    def export(self, out: str | Path, person_id: str | None = None) -> dict[str, Any]:
        """Write out the aged photos, vectors and index, or all that is held about one person."""
        self._logbook.flush()
        if person_id is None:
            return export.export_gallery(self._context, Path(out))
        return export.export_person(self._context, person_id, Path(out))

    def repack(self, pack: str, progress: Progress = no_progress) -> int:
        """Embed every stored photo with another pack, then switch to it."""
        return self._change(model_migration.repack, pack, progress).result

    def migrate(self) -> None:
        self._context.database.migrate()

    def dismiss_home(self, name: str) -> None:
        """Stop waiting for the home `name`, from the `restore` problem, to replay its journal.

        Raises:
            NotFound: No home of that name is pending.
        """
        with self._context.write() as tx:
            self._context.database.dismiss_home(tx, name)

    def create_token(self, name: str, role: str, group: str | None = None) -> str:
        self._context.create_if_absent()
        with self._context.write() as tx:
            return tokens.create(tx, name, role, group)

    def revoke_token(self, name: str) -> None:
        with self._context.write() as tx:
            tokens.revoke(tx, name)

    def tokens(self) -> list[Token]:
        with self._context.read() as tx:
            return tokens.listing(tx)

    # What the service, the doctor and the evaluation need besides

    @property
    def location(self) -> str:
        """Where the gallery's database is, with no password."""
        return str(self._context.database)

    def exists(self) -> bool:
        return self._context.database.exists()

    def models(self) -> Models:
        """The configured pack's models, or else the gallery's own. This needs no gallery."""
        return self._context.any_models()

    def check_pack(self) -> None:
        """Raise unless the configured pack is the one that made the gallery's vectors."""
        self._context.models()

    def warm_up(self) -> None:
        health.warm_up(self._context, self._context.method_card())

    def check_doors(self) -> None:
        health.check_doors(self._context)

    def counts(self) -> Counts:
        with self._context.read() as tx:
            return health.counts(self._context, tx)

    def readiness(self) -> Readiness:
        return health.readiness(self._context)

    def token_holder(self, secret: str) -> Token | None:
        with self._context.read() as tx:
            return tokens.holder(tx, secret)

    def announce(self, schedule: Schedule) -> None:
        """Say that a daemon keeps this schedule, so that `status` can tell when it stops."""
        schedule_monitor.announce(self._context, schedule)

    def run_is_due(self, schedule: Schedule, last_tried: datetime | None = None) -> bool:
        return schedule_monitor.run_is_due(self._context, schedule, last_tried)

    def run_control(self, method: str) -> None:
        """Publish a generation that has been through the whole aging path, by no years."""
        card = self._context.method_card(method)
        self._change(run_pipeline.run, 0, card, scheduled=False, progress=no_progress)

    def score_everyone(
        self, vectors: Iterable[Array], *, verifying: bool = False
    ) -> tuple[list[str], Iterator[Array]]:
        """Return the active people's ids, and for each unit vector a row of its scores on them.

        The scores are those of `identify`, or with `verifying`, those of `verify`.
        """
        return identification.score_everyone(self._context, vectors, verifying=verifying)
