"""Write aged copies of photos, at their own size. No gallery is involved."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from refresher import files
from refresher.aging.aging_pipeline import MAX_AGE, AgingPipeline
from refresher.batch_processing import attempt, in_threads
from refresher.errors import InvalidRequest, Refused
from refresher.reports import AgedPhoto
from refresher.settings import MAX_YEARS
from refresher.vision import image_io
from refresher.vision.alignment import rescale
from refresher.vision.face_crops import Face
from refresher.vision.face_localisation import FaceFinder


def write_aged(
    finder: FaceFinder,
    ager: AgingPipeline,
    sources: Iterable[Path],
    years: int,
    out: Path,
    from_age: float | None,
    raw: bool,
) -> Iterator[AgedPhoto]:
    if not -MAX_YEARS <= years <= MAX_YEARS:
        raise InvalidRequest(f"years must be from -{MAX_YEARS} to {MAX_YEARS}, not {years}")
    if from_age is not None and not 0 <= from_age <= MAX_AGE:
        raise InvalidRequest(f"from_age must be from 0 to {MAX_AGE}, not {from_age}")
    claimed: dict[str, Path] = {}

    def age_one(source: Path) -> AgedPhoto:
        (found,) = finder.find([source])
        if isinstance(found, Refused):
            raise found
        if found.photo.marks.aged_by_us:
            raise Refused("synthetic", "this photo has been aged already; start from the real one")
        target = out / f"{source.stem}.jpg"
        if claimed[source.stem.casefold()] != source:
            raise Refused(
                "name_taken", f"another photo given has the same name, so both would be {target}"
            )
        if target.exists() and attempt(_is_ours, target) is not True:
            raise Refused(
                "name_taken", f"{target} exists and is not an aged photo; use another folder"
            )
        image = found.photo.pixels()
        face = Face(image, rescale(found.face.points, found.face.image, image))
        (aged,) = ager.age([face], [from_age], [years], raw=raw)
        if isinstance(aged, Refused):
            raise aged
        files.write(target, image_io.encode(aged.face.image, synthetic=True))
        return AgedPhoto(str(source), str(target), aged.from_age)

    def work() -> Iterator[tuple[Path, Path]]:
        for source in sources:
            claimed.setdefault(source.stem.casefold(), source)
            yield source, source

    for source, result in in_threads(lambda source: attempt(age_one, source), work()):
        if isinstance(result, Refused):
            yield AgedPhoto(str(source), reason=result.reason, detail=result.detail)
        else:
            yield result


def _is_ours(path: Path) -> bool:
    return image_io.Photo(path).marks.aged_by_us
