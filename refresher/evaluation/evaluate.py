"""Run an evaluation and write its report."""

import base64
import itertools
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import jinja2

from refresher import files, model_loader
from refresher.aging.methods import DEFAULT_METHOD, METHODS
from refresher.errors import RefresherError
from refresher.evaluation import error_rates, photo_sequences
from refresher.evaluation.replay import MAX_VALUES, Replay
from refresher.evaluation.results import Evaluation
from refresher.gallery import Gallery
from refresher.model_loader import Analysis
from refresher.reports import Progress, to_json

PEOPLE_PICTURED = 4
PICTURED_YEARS = 30


def evaluate(
    site: Gallery, table: Path, out: Path, methods: Iterable[str] | None, progress: Progress
) -> Evaluation:
    """Only the settings and models of `site` are used."""
    loaded = site.models()
    chosen, left_out = [], []
    for method in methods or METHODS:
        try:
            loaded.ager(model_loader.method_card(method))
            chosen.append(method)
        except RefresherError as error:
            if methods:
                raise
            left_out.append(f"{method} was left out: {error}.")
    people, rejected = photo_sequences.read(
        table, loaded, site.settings.date_order, site.settings.encoding
    )
    returning = [timeline for timeline in people if len(timeline) > 1]
    if len(people) < 2 or not returning:
        cause = f"; the first refusal was {rejected[0].detail}" if rejected else ""
        raise RefresherError(
            f"{table} needs two or more people, and two usable photos of at least one{cause}"
        )
    report = Evaluation(len(people), sum(map(len, people)), loaded.pack.name, rejected=rejected)

    def distance(visit: photo_sequences.ProbeSample) -> float:
        return abs(visit.elapsed - PICTURED_YEARS)

    pairs = sorted(
        ((t[0], min(t[1:], key=distance)) for t in returning), key=lambda pair: distance(pair[1])
    )
    pictured = pairs[:PEOPLE_PICTURED]
    aged_photos: dict[tuple[str, str], bytes | None] = {}

    def look(method: str, year: int) -> None:
        for first, later in pictured:
            if int(later.elapsed) == year:
                aged_photos[first.person_id, method] = replay.aged_photo(first.person_id)

    def tick() -> None:
        progress(next(ticks), len(replay.rounds) * (len(chosen) + 3))

    ticks = itertools.count(1)
    with (
        tempfile.TemporaryDirectory() as scratch,
        Gallery.apart(site.settings, Path(scratch), pack=loaded.pack.name) as gallery,
    ):
        replay = Replay(gallery, people, tick)
        galleries = {
            error_rates.BASELINE: replay.frozen(),
            "zero-year control": replay.control(DEFAULT_METHOD),
        }
        for method in chosen:
            galleries[f"aged by {Path(method).name}"] = replay.aged(method, partial(look, method))
        galleries["learning"] = replay.learning()

    report.results, report.notes = error_rates.measure(galleries, replay.visits)
    report.verdicts = list(error_rates.verdicts(report.results))
    report.by_column = list(error_rates.by_column(galleries, replay.visits, report.results))
    report.notes += left_out
    report.notes += [
        f"The column {name} was left out: it has over {MAX_VALUES} values."
        for name in replay.columns_left_out
    ]

    pictures = []
    for first, later in pictured:
        before, after = (
            a.template.face.jpeg if isinstance(a, Analysis) else None
            for a in loaded.analyse([first.photo, later.photo])
        )
        aged = [
            (f"{Path(m).name} (synthetic)", aged_photos.get((first.person_id, m))) for m in chosen
        ]
        row = [("enrolled", before), *aged, (f"real, {later.elapsed:.0f} years on", after)]
        pictures.append(
            (
                first.person_id,
                [(text, base64.b64encode(jpeg).decode()) for text, jpeg in row if jpeg],
            )
        )
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True
    )
    page = pages.get_template("report.html").render(
        report=report, pictures=pictures, percent=error_rates.percent
    )
    files.write(out / "report.json", to_json(report).encode())
    files.write(out / "report.html", page.encode())
    return report
