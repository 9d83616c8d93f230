"""What each route is given."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query, Request, Response

from refresher.gallery import Gallery
from refresher.reports import Page
from refresher.service.concurrency_limits import ConcurrencyLimiters
from refresher.service.jobs import Jobs
from refresher.service.metrics import Metrics
from refresher.store.tokens import Token


@dataclass(frozen=True)
class _RequestContext:
    gallery: Gallery
    jobs: Jobs
    metrics: Metrics
    lanes: ConcurrencyLimiters
    token: Token

    @property
    def is_door(self) -> bool:
        return self.token.role == "door"


async def _caller(request: Request) -> _RequestContext:
    shared, token = request.app.state, request.state.token
    gallery = shared.gallery.acting_as(f"token:{token.name}")
    return _RequestContext(gallery, shared.jobs, shared.metrics, shared.lanes, token)


def counted[Item](page: Page[Item], response: Response) -> list[Item]:
    response.headers["X-Total-Count"] = str(page.total)
    return page


Caller = Annotated[_RequestContext, Depends(_caller)]
Limit = Annotated[int, Query(ge=1, le=1000)]
