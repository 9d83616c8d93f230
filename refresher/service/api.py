"""Put the HTTP application together."""

from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST

from refresher import errors
from refresher.gallery import Gallery
from refresher.service import admin_routes, job_routes, page, people_routes, recognition_routes
from refresher.service.auth_middleware import OPEN_PATH, RequestFilter, failure, refusal
from refresher.service.concurrency_limits import ConcurrencyLimiters
from refresher.service.connection_limiter import Address
from refresher.service.jobs import Jobs
from refresher.service.metrics import Metrics

ROUTERS = (recognition_routes.router, people_routes.router, job_routes.router, admin_routes.router)


def create_app(
    gallery: Gallery, jobs: Jobs, recognise: Callable[[Address], None] = lambda client: None
) -> FastAPI:
    """`recognise` is told of each client that shows a valid token."""
    # The interactive documentation pages load scripts from other sites, so they are off.
    app = FastAPI(title="refresher", version=version("refresher"), docs_url=None, redoc_url=None)
    app.state.gallery, app.state.jobs = gallery, jobs
    app.state.metrics = metrics = Metrics(gallery, jobs)
    app.state.lanes = lanes = ConcurrencyLimiters(gallery.settings.max_requests)
    app.add_middleware(RequestFilter, gallery, metrics, lanes, recognise)
    # This is for the OpenAPI text. `RequestFilter` enforces it.
    token = [Depends(HTTPBearer(auto_error=False))]
    for router in ROUTERS:
        app.include_router(router, dependencies=token)

    @app.exception_handler(errors.RefresherError)
    async def explain(request: Request, error: errors.RefresherError) -> Response:
        return refusal(error)

    @app.exception_handler(RequestValidationError)
    async def explain_invalid(request: Request, error: RequestValidationError) -> Response:
        return failure(
            422, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
        )

    @app.get(OPEN_PATH)
    async def alive() -> dict[str, bool]:
        """The process is up."""
        return {"ok": True}

    @app.get("/readyz", dependencies=token)
    def ready() -> Response:
        """The gallery can answer doors. `problems` lists whatever is wrong."""
        found = gallery.readiness()
        return JSONResponse(asdict(found), 200 if found.ready else 503)

    @app.get("/metrics", dependencies=token, response_class=Response)
    def prometheus() -> Response:
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def review_page() -> Response:
        return HTMLResponse(page.HTML)

    return app
