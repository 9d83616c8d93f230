"""Many people or captures, made without running the models on each."""

from dataclasses import replace

import numpy as np
from helpers import days_ago

from refresher import files
from refresher.enrollment import enrollment, photo_analysis
from refresher.job_context import Context
from refresher.reports import EnrollReport
from refresher.store import captures, people, template_states, templates
from refresher.store.template_states import Transition
from refresher.vision.recognition import unit


def context(gallery):
    return replace(Context.open(gallery.settings), may_change=True)


def enroll_strangers(gallery, entries):
    """Each has the first entry's photo, and a random vector."""
    ctx, random = context(gallery), np.random.default_rng(0)
    ctx.create_if_absent()
    (real,) = ctx.models().analyse([entries[0].photo])
    stored = files.digest(entries[0].photo.read_bytes())

    def applicant(entry):
        vector = unit(random.normal(size=len(real.template.vector)))
        analysis = replace(real, template=replace(real.template, vector=vector))
        return photo_analysis.EnrollmentRequest(
            entry.person_id, [], photos=[photo_analysis.PendingPhoto(entry, stored, None, analysis)]
        )

    with ctx.write() as tx:
        enrollment.store_requests(
            ctx, tx, list(map(applicant, entries)), "operator", EnrollReport()
        )
    ctx.rebuild_search_state()


def hold(gallery, person_id, photo, count=1):
    ctx = context(gallery)
    (real,) = ctx.models().analyse([photo])
    with ctx.write() as tx:
        person = people.one(tx, person_id).id
        for number in range(count):
            at, digest = days_ago(number + 1), f"{photo.name} {number}"
            origin = templates.TemplateMetadata(
                person, "held", 1, digest, taken_on=at.date(), taken_at=at
            )
            (key,) = template_states.add_templates(tx, Transition.LEARN, [(real.template, origin)])
            captures.add_decision(
                tx, captures.Decision(person, digest, at, "pin", "held", "near_miss", 0.35, key)
            )
