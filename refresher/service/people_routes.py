"""The routes about people and their photos. Each makes one call on the gallery.

Person ids travel in the query, because one such as `../x` would not survive in a path.
"""

import shutil
import tempfile
from dataclasses import make_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Response

from refresher.parsing.enrollment_records import DETAILS, Entry
from refresher.reports import EnrollReport, HeldCapture, Person, Suspension, WriteBackReport
from refresher.service import roles
from refresher.service.dependencies import Caller, Limit, counted
from refresher.service.request_bodies import PHOTO, PhotoBody

router = APIRouter(prefix="/v1")
# A query parameter for each of an entry's details.
Details = make_dataclass("Details", [(name, str | None, None) for name in DETAILS])


def _file(media_type: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}


@router.get("/people")
def list_people(
    caller: Caller, response: Response, search: str = "", after: str = "", limit: Limit = 100
) -> list[Person]:
    """Exact matches first, then in order of id. Pass the last id as `after` for the next page."""
    return counted(caller.gallery.people(search, after, limit), response)


@router.post("/people", openapi_extra=PHOTO)
async def enroll(
    caller: Caller,
    photo: PhotoBody,
    response: Response,
    person_id: str,
    details: Annotated[Any, Depends(Details)],
    replace: bool = False,
    same_person: bool = False,
) -> EnrollReport:
    """Enroll one photo. A refused one gives 422, with the reason in `rejected`."""
    entry = Entry.read(person_id, photo, vars(details), order=None)
    for fault in entry.faults:  # The caller is there to put it right.
        raise fault

    def store() -> EnrollReport:
        if caller.token.role == "helpdesk":
            roles.check_helpdesk_enrollment(caller.gallery, entry, replace or same_person)
        return caller.gallery.enroll([entry], replace=replace, same_person=same_person)

    report = await caller.lanes.with_photos(caller.lanes.storing, [photo], store)
    response.status_code = 422 if report.rejected else 200
    return report


@router.get("/person")
def get_person(caller: Caller, person_id: str) -> Person:
    """One person and the list of their photos. The history records who looked."""
    return caller.gallery.person(person_id)


@router.patch("/person", status_code=204)
def update_person(
    caller: Caller,
    person_id: str,
    name: str | None = None,
    groups: str | None = None,
    born_on: str | None = None,
) -> None:
    """Change a person's details. An absent argument leaves a field, and an empty one clears it."""
    caller.gallery.update_person(person_id, name=name, groups=groups, born_on=born_on)


@router.delete("/person")
def erase(caller: Caller, person_id: str) -> WriteBackReport | None:
    """Erase a person for good."""
    return caller.gallery.erase(person_id)


@router.get("/person/export", **_file("application/zip"))
def export_person(caller: Caller, person_id: str) -> Response:
    """Everything held about a person."""
    with tempfile.TemporaryDirectory() as folder:
        caller.gallery.export(out := Path(folder, "person"), person_id)
        archive = Path(shutil.make_archive(str(out), "zip", out))
        return Response(archive.read_bytes(), media_type="application/zip")


@router.post("/person/activate", status_code=204)
def activate(caller: Caller, person_id: str, enrolled_only: bool = False) -> None:
    """Let a person match again. Unless `enrolled_only`, it also lets a sync enroll an erased id."""
    caller.gallery.activate(person_id, enrolled_only=enrolled_only)


@router.post("/person/{action}", status_code=204)
def change_person(caller: Caller, action: Literal["deactivate", "forget"], person_id: str) -> None:
    """Stop a person matching, or undo what was learned for them."""
    getattr(caller.gallery, action)(person_id)


@router.post("/merge")
def merge(caller: Caller, old_id: str, new_id: str) -> dict[str, int]:
    """Carry learned photos to a replacement badge, and deactivate the old one."""
    return {"moved": caller.gallery.merge(old_id, new_id)}


@router.get("/photos/{photo_id}", **_file("image/jpeg"))
def get_photo(caller: Caller, photo_id: int) -> Response:
    return Response(caller.gallery.photo(photo_id), media_type="image/jpeg")


@router.get("/suspended")
def list_suspended(
    caller: Caller, response: Response, after: int = 0, limit: Limit = 100
) -> list[Suspension]:
    """Photos that wait to be deleted. Pass the last one's id as `after` for the next page."""
    return counted(caller.gallery.suspended(after, limit), response)


@router.post("/suspended/{photo_id}/restore", status_code=204)
def restore(
    caller: Caller, photo_id: int, replace: bool = False, same_person: bool = False
) -> None:
    """Enroll a suspended original again."""
    caller.gallery.restore(photo_id, replace=replace, same_person=same_person)


@router.post("/suspended/{photo_id}/discard", status_code=204)
def discard(caller: Caller, photo_id: int) -> None:
    """Delete a suspended photo now."""
    caller.gallery.discard(photo_id)


@router.get("/held")
def list_held(
    caller: Caller, after: int = 0, limit: Limit = 100, provisional: bool = False
) -> list[HeldCapture]:
    """Oldest first. Pass the last one's id as `after` for the next page."""
    return caller.gallery.held(limit, after, provisional=provisional)


@router.post("/held/{capture_id}/{decision}", status_code=204)
def decide(caller: Caller, capture_id: int, decision: Literal["approve", "reject", "undo"]) -> None:
    getattr(caller.gallery, decision)(capture_id)
