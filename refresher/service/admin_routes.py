"""The routes that report on the site, and manage its tokens."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Query

from refresher.aging.methods import DEFAULT_METHOD, METHODS
from refresher.reports import DoorReport, Event, Generation, Status, StatusSummary
from refresher.service.dependencies import Caller, Limit
from refresher.settings import SECTIONS
from refresher.store.tokens import Token

router = APIRouter(prefix="/v1")


@dataclass(frozen=True)
class History:
    generations: list[Generation]
    events: list[Event]
    total: int


@dataclass(frozen=True)
class Session:
    name: str
    role: str
    configured: list[str]
    """Which of `source`, `captures` and `write_back` are."""
    methods: dict[str, str]
    method: str | None
    """Of scheduled runs. None if it is a model trained on site."""
    years: int | str
    door_log_days: float


@router.get("/session")
async def session(caller: Caller) -> Session:
    """Whose token this is, and how the daemon is set up."""
    settings = caller.gallery.settings
    method = settings.method or DEFAULT_METHOD
    return Session(
        name=caller.token.name,
        role=caller.token.role,
        configured=[each.section for each in SECTIONS if getattr(settings, each.section)],
        methods={name: row.summary for name, row in METHODS.items()},
        method=method if method in METHODS else None,
        years=settings.years,
        door_log_days=settings.door_log_days,
    )


@router.get("/status")
def status(
    caller: Caller,
    top: Annotated[int, Query(ge=0, le=1000)] = 100,
    skip: Annotated[int, Query(ge=0)] = 0,
) -> Status:
    """`top` and `skip` choose a page of those who need a new photo."""
    return caller.gallery.status(top, skip)


@router.get("/pulse")
def pulse(caller: Caller) -> StatusSummary:
    """The problems, and the latest run in any process."""
    return caller.gallery.pulse()


@router.get("/doors")
def doors(
    caller: Caller, person_id: str | None = None, since: str | None = None, limit: Limit = 1000
) -> DoorReport:
    """Who is being locked out, where and why."""
    return caller.gallery.doors(person_id, since, limit)


@router.get("/history")
def history(
    caller: Caller,
    person_id: str | None = None,
    action: str | None = None,
    since: str | None = None,
    until: str | None = None,
    before: int | None = None,
    looks: bool = True,
    limit: Limit = 100,
) -> History:
    """Newest first. For the next page, pass the last event's id as `before`."""
    events = caller.gallery.history(
        person_id, limit, action=action, since=since, until=until, before=before, looks=looks
    )
    return History(caller.gallery.generations(), events, events.total)


@router.get("/generations")
def generations(caller: Caller) -> list[Generation]:
    return caller.gallery.generations()


@router.post("/homes/dismiss", status_code=204)
def dismiss_home(caller: Caller, name: str) -> None:
    """After a restore, stop waiting for a home that no longer exists to replay its journal."""
    caller.gallery.dismiss_home(name)


@router.get("/tokens")
def tokens(caller: Caller) -> list[Token]:
    return caller.gallery.tokens()


@router.post("/tokens", status_code=201)
def create_token(
    caller: Caller,
    name: str,
    role: Literal["door", "helpdesk", "monitor"],
    group: str | None = None,
) -> dict[str, str]:
    """Never an operator's, or a stolen token could outlive its own revocation."""
    return {"token": caller.gallery.create_token(name, role, group)}


@router.delete("/tokens", status_code=204)
def revoke_token(caller: Caller, name: str) -> None:
    caller.gallery.revoke_token(name)
