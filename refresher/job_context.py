"""What every job is given: the settings, the database, the index, the models, and who is asking."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

import psutil

from refresher import batch_processing, model_loader
from refresher.aging.methods import DEFAULT_METHOD
from refresher.errors import LeaseConflictError, RefresherError, Uncalibrated, cause_of
from refresher.matching import gpu, search_state
from refresher.matching.index_synchroniser import LiveIndex
from refresher.matching.thresholds import ThresholdPolicy
from refresher.model_loader import Models
from refresher.parsing.dates import now
from refresher.parsing.ids import shown
from refresher.reports import Thresholds
from refresher.settings import Settings
from refresher.store import access_log, active_templates, health_alerts, suspensions
from refresher.store.database import Database
from refresher.store.leases import Lease
from refresher.store.person_stats_cache import PersonStatsCache
from refresher.store.transactions import Row, Transaction
from refresher.vision.model_cards import ModelCard


@dataclass(frozen=True)
class Context:
    settings: Settings
    database: Database
    index: LiveIndex
    census: PersonStatsCache
    actor: str
    may_change: bool = False
    """Whether the job may change which templates serve. Whoever allows it owes a write-back."""

    @classmethod
    def open(cls, settings: Settings) -> Context:
        if settings.engine != "auto":  # One asked for by name must fail now, not in the night.
            model_loader.compiler_for(settings.engine, settings.cache)
        database = Database(settings)

        def on_gpu() -> bool:
            return model_loader.compiler_for(settings.engine, settings.cache).backend.on_gpu

        index = LiveIndex(database, settings.home / "index", partial(gpu.is_usable, on_gpu))
        opened = cls(settings, database, index, PersonStatsCache(), psutil.Process().username())
        database.after_migration = opened.rebuild_search_state
        database.after_restore = search_state.replay_journal
        return opened

    def read(self) -> AbstractContextManager[Transaction]:
        return self.database.transaction(write=False)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        with self.database.transaction(write=True, actor=self.actor) as tx:
            yield tx
            if tx.changed_templates and not self.may_change:
                raise RuntimeError("a job that changes templates must run in `Gallery._change`")

    def lease(self, name: str, wait_seconds: float = 0) -> AbstractContextManager[Lease]:
        return Lease(self.database, name, self.settings.lease_seconds).held(wait_seconds)

    @contextmanager
    def watched(self, name: str) -> Iterator[None]:
        """If the block fails, that is a problem for all to see, until one of this name succeeds."""
        try:
            yield
        except LeaseConflictError:
            raise
        except Exception as error:
            with suppress(RefresherError):  # The gallery itself may be what failed.
                self.report(name, cause_of(error))
            raise
        self.report(name, None)

    def report(self, name: str, cause: str | None) -> bool:
        """With no cause, the problem is over. Returns whether that is news."""
        with self.read() as tx:
            is_news = health_alerts.standing(tx).get(name) != (cause and shown(cause))
        if is_news:
            with self.write() as tx:
                health_alerts.report(tx, name, cause)
        return is_news

    def delete_suspended(self, accepted_until: datetime | None = None) -> None:
        """Purge expired templates, and those that lost their consent before `accepted_until`."""
        with self.read() as tx:
            if not suspensions.due(tx, accepted_until):
                return
        with self.write() as tx:
            suspensions.delete(tx, suspensions.due(tx, accepted_until))
        self.index.delete_files()

    def door_log_start(self) -> datetime:
        return now() - timedelta(self.settings.door_log_days)

    def expire_door_log(self) -> None:
        more = True
        while more:
            with self.write() as tx:
                more = access_log.expire(tx, self.door_log_start())

    def create_if_absent(self) -> None:
        if not self.database.exists():
            pack = model_loader.load(self.settings).pack
            self.database.create(pack.name, pack.model)

    def models(self, state: Row | None = None) -> Models:
        """The gallery's own pack. Vectors of two models are never compared."""
        if state is None:
            with self.read() as tx:
                state = tx.state
        loaded = model_loader.load(self.settings, self.settings.pack or state.pack)
        if loaded.pack.model in state.former_models:  # A process that outlived `refresher repack`.
            loaded = model_loader.load(self.settings, state.pack)
        if loaded.pack.model != state.model:
            raise RefresherError(
                f"this gallery's vectors come from the pack {state.pack}, and {loaded.pack.name} "
                "has a different recogniser; use that pack, or switch with `refresher repack`"
            )
        return loaded

    def any_models(self) -> Models:
        """For work that stores no vectors: the configured pack, or else the gallery's."""
        if self.settings.pack or not self.database.exists():
            return model_loader.load(self.settings)
        return self.models()

    def method_card(self, method: str | None = None) -> ModelCard:
        """The card of this aging method, or else of the configured one."""
        return model_loader.method_card(method or self.settings.method or DEFAULT_METHOD)

    def scoring(self, tx: Transaction) -> ThresholdPolicy:
        return ThresholdPolicy(tx.state, self.settings)

    def thresholds(self, tx: Transaction) -> Thresholds:
        return self.scoring(tx).thresholds(
            active_templates.count_people(tx), active_templates.count_real(tx)
        )

    def thresholds_if_known(self, tx: Transaction) -> Thresholds | None:
        with suppress(Uncalibrated):
            return self.thresholds(tx)
        return None

    def rebuild_search_state(self) -> None:
        """Update whatever is derived from the templates. `Gallery` does this after every job."""
        with self.watched("calibration"):
            search_state.rebuild_search_state(self.database, self.index, self.settings)

    def stream[Work, Result, Tag](
        self, job: Callable[[Work], Result], work: Iterable[tuple[Tag, Work]]
    ) -> Iterator[tuple[Tag, Result]]:
        """Run `job` on each piece of work, here or on the cluster, and yield results in order."""
        if not self.settings.cluster:
            return batch_processing.in_threads(job, work)
        from refresher import dask_executor

        return dask_executor.stream(self.settings.cluster, job, work)
