"""Copy the gallery, or everything about one person, out to a folder."""

import csv
import io
from pathlib import Path
from typing import Any
from urllib.parse import quote

import faiss
import numpy as np

from refresher import files
from refresher.errors import RefresherError
from refresher.job_context import Context
from refresher.matching.score_normalisation import ScoreNormaliser, space_of
from refresher.reports import to_json
from refresher.store import active_templates, audit_log, people, personal_data, templates
from refresher.store.template_batch import TemplateBatch
from refresher.store.template_types import AGED, KINDS, OTHER_FACE, PARENT_WITHDRAWN, REJECTED
from refresher.store.vectors import as_matrix
from refresher.vision.face_crops import StoredFace
from refresher_engines import Array

LONGEST_FILE_STEM = 120
TEMPLATE_FACTS = ("id", "kind", "taken_on", "aged_from", "years", "grade", "unfit", "suspended")


def export_gallery(ctx: Context, out: Path) -> dict[str, Any]:
    _check_empty(out)
    with ctx.read() as tx:
        state, rows = tx.state, active_templates.listing(tx)
        used: set[str] = set()
        listed = []
        for row in rows:
            name = f"aged/{_file_stem(row.person_id, used)}.jpg" if row.kind == AGED else ""
            if name:
                files.write(out / name, templates.photo(tx, row.id).jpeg)
            listed.append((row.person_id, row.kind, name))
        manifest = {"generation": state.generation, "pack": state.pack, "model": state.model}
        manifest |= {"templates": len(rows), "thresholds": ctx.thresholds_if_known(tx)}

    stack = TemplateBatch.of(rows)
    with files.create(out / "vectors.npy") as file:
        np.save(file, stack.vectors)
    if rows:
        index = _standalone_index(space_of(state), stack)
        files.write(out / "index.faiss", faiss.serialize_index(index).tobytes())
    files.write(out / "ids.json", to_json([row.person_id for row in rows]).encode())
    files.write(out / "templates.csv", _spreadsheet(listed))
    files.write(out / "manifest.json", to_json(manifest).encode())
    with ctx.write() as tx:
        tx.record("export", templates=len(rows))
    return {"out": str(out), **manifest}


def export_person(ctx: Context, person_id: str, out: Path) -> dict[str, Any]:
    _check_empty(out)
    with ctx.read() as tx:
        person = people.one(tx, person_id)
        held = []
        for row in templates.of_people(tx, [person.id], KINDS)[person.id]:
            if row.suspended in (OTHER_FACE, REJECTED, PARENT_WITHDRAWN):
                continue  # It may show someone else.
            name = f"{row.kind}-{row.id}.jpg"
            face = StoredFace(templates.photo(tx, row.id).jpeg, row.landmarks)
            files.write(out / name, face.jpeg)
            facts = {key: getattr(row, key) for key in TEMPLATE_FACTS}
            facts["landmarks"] = face.points.tolist()
            (vector,) = as_matrix([row.vector])
            held.append({**facts, "photo": name, "vector": vector.tolist()})
        record = {
            **person._asdict(),
            "model": tx.state.model,
            "templates": held,
            **personal_data.rows_about(tx, person),
            "history": audit_log.recent(tx, audit_log.Filter(person.person_id), None),
        }
    files.write(out / "person.json", to_json(record).encode())
    with ctx.write() as tx:
        tx.record("export", person.person_id)
    return {"out": str(out), "person_id": person.person_id, "templates": len(held)}


def _check_empty(out: Path) -> None:
    # Left-over files could be of people who have since been erased.
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise RefresherError(f"{out} is not an empty folder; export to a new one")


def _file_stem(person_id: str, used: set[str]) -> str:
    """A name that stays in its folder, is not hidden, and differs from the others in any case."""
    stem = quote(person_id, safe="").replace(".", "%2E")
    if len(stem) > LONGEST_FILE_STEM or stem.casefold() in used:
        stem = f"{stem[:LONGEST_FILE_STEM]}~{people.lot(person_id):x}"
    used.add(stem.casefold())
    return stem


def _standalone_index(space: ScoreNormaliser, stack: TemplateBatch) -> Any:
    """Build an index that takes plain unit vectors, and normalises their scores as we do."""
    size = stack.vectors.shape[1]
    habits = np.reshape(space.habits, (-1, size))
    discount = np.eye(size) - habits.T @ habits
    index = faiss.IndexPreTransform(flat := faiss.IndexFlatIP(size + 1))
    index.prepend_transform(_affine(np.eye(size + 1, size), np.eye(size + 1)[-1]))
    index.prepend_transform(faiss.NormalizationTransform(size))
    index.prepend_transform(_affine(discount, -discount @ (space.centre or np.zeros(size))))
    flat.add(space.templates(stack))
    index.ntotal = flat.ntotal
    return index


def _affine(matrix: Array, shift: Array) -> Any:
    transform: Any = faiss.LinearTransform(matrix.shape[1], len(matrix), True)
    faiss.copy_array_to_vector(matrix.astype(np.float32).ravel(), transform.A)
    faiss.copy_array_to_vector(shift.astype(np.float32), transform.b)
    transform.is_trained = True
    return transform


def _spreadsheet(rows: list[tuple[str, str, str]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["row", "person_id", "kind", "photo"])
    for number, row in enumerate(rows):
        # The apostrophe stops a spreadsheet from running an id such as =1+1 as a formula.
        writer.writerow([number, *("'" * cell.startswith(tuple("=+-@'")) + cell for cell in row)])
    return text.getvalue().encode("utf-8-sig")
