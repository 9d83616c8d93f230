"""Templates' vectors. A template has two only while the gallery is changing its pack."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
import sqlalchemy as sa

from refresher.store.schema import templates, vectors
from refresher.store.transactions import EVERYONE, Transaction
from refresher_engines import Array


def as_matrix(blobs: Sequence[bytes]) -> Array:
    return np.frombuffer(b"".join(blobs), "<f4").reshape(len(blobs), -1 if blobs else 0)


def as_blob(vector: Array) -> bytes:
    return vector.astype("<f4").tobytes()


def add(tx: Transaction, model: str, by_template: Iterable[tuple[int, Array]]) -> None:
    rows = [{"template": key, "model": model, "vector": as_blob(v)} for key, v in by_template]
    tx.insert(vectors, rows)


def of_templates(tx: Transaction, keys: Collection[int], model: str) -> dict[int, Array]:
    query = sa.select(vectors.c.template, vectors.c.vector)
    blobs = tx.pairs(query.where(vectors.c.model == model, vectors.c.template.in_(keys)))
    return dict(zip(blobs, as_matrix(list(blobs.values())), strict=True))


def lacking(tx: Transaction, model: str) -> Sequence[int]:
    """The templates that this model has not embedded."""
    embedded = sa.exists().where(vectors.c.template == templates.c.id, vectors.c.model == model)
    return tx.connection.scalars(sa.select(templates.c.id).where(~embedded)).all()


def switch_model(tx: Transaction, pack: str, model: str) -> None:
    """Serve this model's vectors, and delete all others."""
    former = sorted({*tx.state.former_models, tx.state.model} - {model})
    tx.set_state(pack=pack, model=model, former_models=former)
    tx.execute(vectors.delete().where(vectors.c.model != model))
    tx.touch([EVERYONE])
