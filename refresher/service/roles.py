"""What each role's token may ask for. An operator's may ask for anything."""

from fnmatch import fnmatchcase

from fastapi import HTTPException

from refresher.gallery import Gallery
from refresher.parsing.enrollment_records import Entry

ALLOWED = {
    "door": ("POST /v1/identify", "POST /v1/verify", "POST /v1/captures"),
    "monitor": ("GET /metrics", "GET /readyz"),
    "helpdesk": (
        "GET /v1/session",
        "GET /v1/refusals",
        "GET /v1/people",
        "GET /v1/person",
        "GET /v1/photos/*",
        "GET /v1/doors",
        "POST /v1/people",
    ),
}


def may(role: str, method: str, path: str) -> bool:
    return role == "operator" or any(fnmatchcase(f"{method} {path}", p) for p in ALLOWED[role])


def check_helpdesk_enrollment(gallery: Gallery, entry: Entry, overrides_face: bool) -> None:
    """Raise unless `entry` only adds a photo to an enrolled person, and fills in blank details.

    `overrides_face` is whether the request asks to bypass the comparison of faces.
    """
    if overrides_face or entry.groups is not None:
        raise HTTPException(403, "a helpdesk token may not pass replace, same_person or groups")
    person = gallery.person(entry.person_id)
    for name in ("name", "born_on"):
        stored, requested = getattr(person, name), getattr(entry, name)
        if stored and requested and stored != requested:
            raise HTTPException(403, f"a helpdesk token may not change a person's {name}")
