"""Large galleries, made quickly."""

from dataclasses import replace
from datetime import date

import numpy as np
from datasets import FACES, rows

from refresher import Entry, Refused
from refresher.batch_processing import batched
from refresher.enrollment import enrollment, photo_analysis
from refresher.files import digest
from refresher.job_context import Context
from refresher.reports import EnrollReport
from refresher.vision.recognition import unit

SETTINGS = "identify_threshold = 0.99\n"
PLACEHOLDER = b"stands for a photo that is already enrolled"


def fill(gallery, people):
    """Enroll this many people without running the detector on each.

    Their photos are 300 real portraits, repeated. Each vector is its
    portrait's plus noise, so that the copies count as different people. Their aged photos are
    still alike, and would be refused for it, so the home gets a threshold that lets them in.
    """
    ctx = replace(Context.open(gallery.settings), may_change=True)
    random = np.random.default_rng(0)
    ctx.create_if_absent()
    paths = [FACES / "cacd" / row["first"] for row in rows("cacd/pairs.csv")[:300]]
    real = [each for each in ctx.models().analyse(paths) if not isinstance(each, Refused)]

    def applicant(number):
        analysis = real[number % len(real)]
        template = analysis.template
        vector = unit(template.vector + unit(random.normal(size=len(template.vector))))
        analysis = replace(analysis, template=replace(template, vector=vector))
        entry = Entry(f"{number:07}", b"", date(2012, 1, 1))
        shot = photo_analysis.PendingPhoto(entry, digest(PLACEHOLDER), None, analysis)
        return photo_analysis.EnrollmentRequest(entry.person_id, [], photos=[shot])

    for group in batched(map(applicant, range(people)), 2000):
        with ctx.write() as tx:
            enrollment.store_requests(ctx, tx, group, "source", EnrollReport())
    ctx.rebuild_search_state()
    ctx.database.close()
    (gallery.settings.home / "refresher.toml").write_text(SETTINGS)
