"""The routes that start jobs: aging, and following the host."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field

from refresher.aging.methods import METHODS
from refresher.reports import (
    LearnReport,
    Person,
    Rejection,
    RunReport,
    SyncPreview,
    SyncReport,
    WriteBackReport,
)
from refresher.service.dependencies import Caller, Limit, counted
from refresher.service.jobs import RunState
from refresher.settings import MAX_YEARS

router = APIRouter(prefix="/v1")
Method = Literal[*METHODS]  # type: ignore[valid-type]
Years = Annotated[int, Field(ge=1, le=MAX_YEARS)] | Literal["auto"]


@router.post("/run", status_code=202)
def start_run(caller: Caller, years: Years | None = None, method: Method | None = None) -> RunState:
    """Start a refresh. Watch it with GET on the same path."""
    caller.jobs.start_refresh(caller.gallery, years, method)
    return caller.jobs.run_state


@router.get("/run")
def watch_run(caller: Caller) -> RunState:
    return caller.jobs.run_state


@router.get("/run/preview")
def preview_run(
    caller: Caller, years: Years | None = None, method: Method | None = None
) -> RunReport:
    """Who is due, and who is skipped and why. Nothing changes."""
    return caller.gallery.run(years, method, dry_run=True)


@router.post("/rollback")
def rollback(
    caller: Caller, generation: Annotated[int | None, Query(ge=0)] = None
) -> dict[str, int | None]:
    """Serve the previous generation, or the one given (0 for none), and pause scheduled runs."""
    return {"generation": caller.gallery.rollback(generation)}


@router.post("/resume", status_code=204)
def resume(caller: Caller) -> None:
    """Let scheduled runs go on after a rollback. Nothing is aged now."""
    caller.gallery.resume()


@router.post("/sync")
def sync(caller: Caller, accept: bool = False, full: bool = False) -> SyncReport:
    """Follow the source now, by its photos' sizes, or with `full` by their bytes."""
    if full:
        return caller.gallery.sync(accept=accept, full=True)
    return caller.gallery.poll(sizes=True, accept=accept)


@router.get("/sync/preview")
def preview_sync(caller: Caller, sample: Limit = 200) -> SyncPreview:
    """What a sync would find, from a sample. Nothing is stored."""
    return caller.gallery.survey(sample)


@router.get("/removals")
def removals(
    caller: Caller, response: Response, after: str = "", limit: Limit = 100
) -> list[Person]:
    """The people who vanished from the source in a mass removal, and still match."""
    return counted(caller.gallery.removals(after, limit), response)


@router.get("/refusals")
def refusals(caller: Caller, person_id: str | None = None) -> list[Rejection]:
    """Why rows of the source, or this id's, cannot be used as they stand."""
    return caller.gallery.refusals(person_id)


@router.post("/learn")
def learn(caller: Caller) -> LearnReport:
    """Read the new rows of the captures query now."""
    return caller.gallery.learn()


@router.post("/write-back")
def write_back(caller: Caller) -> WriteBackReport:
    """Bring the host's vectors up to date now."""
    return caller.gallery.write_back()
