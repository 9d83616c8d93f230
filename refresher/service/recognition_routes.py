"""The routes that doors use. A door learns no score unless it matched, and nothing of others."""

import logging
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, BackgroundTasks, Depends, HTTPException

from refresher.errors import RefresherError
from refresher.parsing.dates import now
from refresher.parsing.enrollment_records import Capture
from refresher.recognition.identification import DoorOptions
from refresher.reports import Identification, LearnReport, Verification
from refresher.service.dependencies import Caller, Limit
from refresher.service.request_bodies import PHOTO, PROBES, PhotoBody, ProbesBody

log = logging.getLogger(__name__)
router = APIRouter(prefix="/v1")


async def _options(
    caller: Caller, group: str | None = None, box: str | None = None, door: str | None = None
) -> DoorOptions:
    if (bound := caller.token.group) and group not in (None, bound):
        raise HTTPException(403, "this token is bound to another group")
    return {
        "group": bound or group,
        "box": box,
        "door": caller.token.name if caller.is_door else door,
    }


Options = Annotated[DoorOptions, Depends(_options)]


@router.post("/identify", openapi_extra=PROBES)
async def identify(
    caller: Caller, frames: ProbesBody, options: Options, top: Limit = 5
) -> Identification:
    """Who a photo, a burst of frames or a vector shows."""
    ask = partial(caller.gallery.identify_burst, frames, 1 if caller.is_door else top, **options)
    found = await caller.lanes.with_photos(caller.lanes.doors, frames, ask)
    caller.metrics.attempted("identify", found)
    if caller.is_door:
        return replace(found, candidates=[], score=found.score if found.match else None)
    return found


@router.post("/verify", openapi_extra=PROBES)
async def verify(
    caller: Caller,
    frames: ProbesBody,
    options: Options,
    afterwards: BackgroundTasks,
    person_id: str,
    confirmed_by: Literal["badge", "pin"] | None = None,
) -> Verification:
    """Whether they show this person.

    With `confirmed_by`, a match is then offered for learning, and a near miss is held for review.
    """
    ask = partial(caller.gallery.verify_burst, person_id, frames, **options)
    found = await caller.lanes.with_photos(caller.lanes.doors, frames, ask)
    caller.metrics.attempted("verify", found)

    async def offer(factor: str) -> None:
        learn = partial(caller.gallery.learn_from, found, frames, factor)
        try:
            report = await caller.lanes.with_photos(caller.lanes.storing, frames, learn)
            caller.jobs.refusals.update(each.reason for each in report.rejected)
        except RefresherError as error:  # The door has had its answer, and will offer another.
            caller.jobs.refusals["not_offered"] += 1
            log.debug("an approach was not offered for learning: %s", error)

    if confirmed_by and found.score is not None:
        afterwards.add_task(offer, confirmed_by)
    return replace(found, score=None) if caller.is_door and not found.match else found


@router.post("/captures", openapi_extra=PHOTO)
async def submit_capture(
    caller: Caller,
    photo: PhotoBody,
    person_id: str,
    confirmed_by: str,
    taken_at: datetime | None = None,
) -> LearnReport:
    """Offer a door capture for learning."""
    if caller.is_door and confirmed_by.strip().casefold() == "operator":
        raise HTTPException(403, "a door confirms by badge or pin")
    capture = Capture(person_id, photo, taken_at or now(), confirmed_by)
    learn = partial(
        caller.gallery.learn, [capture], from_door=caller.is_door, group=caller.token.group
    )
    report = await caller.lanes.with_photos(caller.lanes.storing, [photo], learn)
    caller.jobs.refusals.update(each.reason for each in report.rejected)
    if caller.is_door:  # The details quote scores.
        report.held, report.rejected = (
            [replace(r, detail="") for r in rs] for rs in (report.held, report.rejected)
        )
    return report
