"""The routes, put together."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from mimetypes import add_type
from pathlib import Path

from anyio import CapacityLimiter
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from acinus.threads import THREADS
from acinus.version import __version__
from acinus.workstation.store.station import Station
from acinus.workstation.viewer.pixels import Readers
from acinus.workstation.web import doors, pages
from acinus.workstation.web.api import accounts, cases, imports, oversight, reports, slides
from acinus.workstation.web.failures import handle_failures
from acinus.workstation.web.guard import Guard
from acinus.workstation.web.site import Site

READERS = min(4, max(2, THREADS))
STATIC = Path(__file__).with_name("static")


def make_app(station: Station, import_from: Sequence[Path] = (), url: str | None = None) -> Guard:
    readers = Readers(READERS)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with closing(readers):
            yield

    app = FastAPI(
        title="Acinus",
        version=__version__,
        lifespan=lifespan,
        openapi_url="/api/openapi.json",
        docs_url=None,  # both would load scripts from another site
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    roots = tuple(folder.resolve() for folder in import_from)
    https = (url or "").startswith("https:")
    app.state.site = Site(station, readers, CapacityLimiter(READERS + 1), roots, https)
    handle_failures(app)
    for module in (slides, cases, imports, reports, oversight, accounts):
        app.include_router(module.router, prefix="/api")
    app.include_router(pages.router, include_in_schema=False)
    app.include_router(doors.router, include_in_schema=False)
    add_type("text/javascript", ".js")  # Windows often says otherwise, and no module would load
    app.mount("/static", StaticFiles(directory=STATIC))
    return Guard(app, url)
