"""The FastAPI application factory."""

import mimetypes
from pathlib import Path

from fastapi import FastAPI
from starlette.responses import FileResponse
from starlette.staticfiles import StaticFiles

from earmark.version import __version__
from earmark.web.app_state import AppState
from earmark.web.error_handlers import Refusal, register_error_handlers
from earmark.web.routes import (
    audio,
    browsing,
    collections,
    directories,
    library,
    previews,
    search,
    tasks,
)
from earmark.web.security import SecurityMiddleware

_STATIC_DIRECTORY = Path(__file__).with_name("static")


def create_app(state: AppState, *, token: str) -> FastAPI:
    """Create the page and its API. Every request must carry `token`."""
    app = FastAPI(
        title="Earmark",
        summary="Find the sounds that sound alike, and the chorus of a song.",
        version=__version__,
        # FastAPI's documentation pages load scripts from the internet.
        docs_url=None,
        redoc_url=None,
        responses={"4XX": {"model": Refusal, "description": "Why the request failed."}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.earmark = state
    app.add_middleware(
        SecurityMiddleware,
        token=token,
        is_loopback_only=state.is_loopback_only,
        max_upload_bytes=state.uploads.max_bytes,
    )
    register_error_handlers(app)
    for module in (search, browsing, audio, previews, library, tasks, directories, collections):
        app.include_router(module.router, prefix="/api")

    @app.get("/", include_in_schema=False)
    async def get_page() -> FileResponse:
        return FileResponse(_STATIC_DIRECTORY / "index.html")

    # The Windows registry may map .js to text/plain, which browsers refuse to run.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/static", StaticFiles(directory=_STATIC_DIRECTORY))
    return app
