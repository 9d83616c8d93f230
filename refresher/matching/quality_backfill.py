"""Hold the templates that earlier releases stored to today's standard of photo."""

from collections.abc import Callable

from refresher.batch_processing import attempt, batched, in_threads, on_usable
from refresher.errors import Refused
from refresher.store import template_exclusions, template_states, templates
from refresher.store.database import Database
from refresher.store.template_types import ORIGINAL
from refresher.vision.quality import Quality, QualityEstimator

GRADED_PER_COMMIT = 256


def grade_older_templates(database: Database, inspector: Callable[[], QualityEstimator]) -> None:
    """If it is stopped, the next call carries on."""
    with database.transaction(write=False) as tx:
        kinds = template_exclusions.ungraded(tx)
    if not kinds:
        return
    inspect = inspector().inspect

    def judge(keys: list[int]) -> dict[int, Quality | Refused]:
        with database.transaction(write=False) as tx:
            faces = templates.faces(tx, keys)
        found = on_usable(inspect, [attempt(face.open) for face in faces.values()])
        return dict(zip(faces, found, strict=True))

    for _, judged in in_threads(judge, enumerate(batched(kinds, GRADED_PER_COMMIT))):
        # A stored photo that is damaged says nothing against its vector.
        graded = {key: each for key, each in judged.items() if isinstance(each, Quality)}
        refusals = {
            key: each.refusal(to_learn=kinds[key] != ORIGINAL) for key, each in graded.items()
        }
        with database.transaction(write=True) as tx:
            template_exclusions.set_grades(tx, {key: each.grade for key, each in graded.items()})
            template_states.exclude_templates(
                tx, {key: why.reason for key, why in refusals.items() if why}
            )
