"""Move a gallery to another pack, while the old vectors keep serving until the last moment."""

from collections.abc import Iterator, Sequence

from refresher import model_loader
from refresher.batch_processing import batched
from refresher.errors import RefresherError, Refused
from refresher.job_context import Context
from refresher.maintenance import run_status
from refresher.matching import calibration
from refresher.reports import Progress
from refresher.store import templates, vectors
from refresher.store.transactions import Transaction
from refresher.vision.face_crops import StoredFace
from refresher_engines import Array


def repack(ctx: Context, pack: str, progress: Progress) -> int:
    """Returns how many photos were embedded. If it is stopped, running it again carries on."""
    new = model_loader.load(ctx.settings, pack)
    model, done = new.pack.model, 0
    with ctx.lease(run_status.LEASE) as lease:
        while True:
            with ctx.write() as tx:
                lease.check(tx)
                # Checked under the write lock, so that nobody enrolled meanwhile is left behind.
                if not (missing := vectors.lacking(tx, model)):
                    _switch(ctx, tx, new.pack.name, model)
                    break
            total = done + len(missing)
            for keys, embedded in ctx.stream(new.embed_stored, _faces(ctx, missing)):
                with ctx.write() as tx:
                    _store(tx, model, dict(zip(keys, embedded, strict=True)))
                progress(done := done + len(keys), total)
    return done


def _faces(ctx: Context, keys: Sequence[int]) -> Iterator[tuple[list[int], list[StoredFace]]]:
    for some in batched(keys, 32):
        with ctx.read() as tx:
            faces = templates.faces(tx, some)
        yield list(faces), list(faces.values())


def _store(tx: Transaction, model: str, embedded: dict[int, Array | Refused]) -> None:
    made = []
    for row in templates.get_rows(tx, embedded.keys()):  # Some may have gone since.
        if isinstance(vector := embedded[row.id], Refused):
            raise RefresherError(f"a stored photo of {row.person_id} is damaged; replace it first")
        made.append((row.id, vector))
    vectors.add(tx, model, made)


def _switch(ctx: Context, tx: Transaction, pack: str, model: str) -> None:
    calibration.compute_calibration(tx, tx.state.generation, model, calibration.ALL_SCOPES).save(tx)
    vectors.switch_model(tx, pack, model)
    ctx.thresholds(tx)  # Raises, undoing the switch, if it would leave the doors with no threshold.
    tx.record("repack", pack=pack)
