"""Routes for the directory tree, and for adding and removing directories."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query

from earmark.errors import NotFoundError, UsageError
from earmark.serialization import to_jsonable
from earmark.web.app_state import AppStateDependency
from earmark.web.path_escaping import escape_surrogates, unescape_surrogates
from earmark.web.routes.tasks import Work, get_task_statuses
from earmark.web.schemas import EscapedText, RequestModel, RequestText, ResponseModel

router = APIRouter(tags=["directories"])

MAX_COMPLETIONS = 200
PathParameter = Annotated[RequestText, Query()]


class Directory(ResponseModel):
    """A directory of the library."""

    path: EscapedText
    name: EscapedText
    files: int
    """In it and under it."""
    has_children: bool
    complete: bool
    """False for an indexed directory whose last scan has not finished."""


class NewDirectory(RequestModel):
    """A directory to add."""

    path: RequestText
    """Absolute, or starting with `~`."""


async def _require_loopback(state: AppStateDependency) -> None:
    if not state.is_loopback_only:
        raise HTTPException(403, "directories can be edited only when --host is a loopback address")


def _expand_path(text: str) -> str:
    """Accept a path as file managers copy it, in quotes."""
    return os.path.expanduser(unescape_surrogates(text).strip('"'))  # noqa: PTH111


@router.get("/directories")
def list_directories(
    state: AppStateDependency, parent: Annotated[RequestText | None, Query()] = None
) -> list[Directory]:
    """List the subdirectories of `parent` that hold files, or else the indexed directories."""
    return [
        Directory(**to_jsonable(node), name=node.path.name or str(node.path))
        for node in state.library.browser.list_directories(parent and unescape_surrogates(parent))
    ]


@router.post("/directories", status_code=202, dependencies=[Depends(_require_loopback)])
def add_directory(directory: NewDirectory, state: AppStateDependency) -> Work:
    """Queue a scan of a directory, which joins the library. Only on loopback."""
    path = Path(_expand_path(directory.path))
    if not path.is_absolute():
        raise UsageError(f"{directory.path!r} is not an absolute path, such as ~/Samples")
    if not path.is_dir():
        raise UsageError(f"{path}: no such directory")
    state.start_scan(path)
    return get_task_statuses(state)


@router.delete("/directories", status_code=202, dependencies=[Depends(_require_loopback)])
def remove_directory(path: PathParameter, state: AppStateDependency) -> Work:
    """Queue the removal of an indexed directory's entries. No file is touched. Only on loopback."""
    directory = Path(unescape_surrogates(path))
    if directory not in [node.path for node in state.library.browser.list_directories()]:
        raise NotFoundError(f"{directory} is not an indexed directory")
    state.start_removal(directory)
    return get_task_statuses(state)


@router.get("/path-completions", dependencies=[Depends(_require_loopback)])
def complete_path(prefix: PathParameter = "") -> list[str]:
    """List the server's directories whose paths start with `prefix`. Only on loopback."""
    parent, name_prefix = os.path.split(_expand_path(prefix or f"~{os.sep}"))
    paths = []
    with suppress(OSError), os.scandir(parent) as entries:
        paths = [
            escape_surrogates(entry.path + os.sep)
            for entry in entries
            if entry.name.casefold().startswith(name_prefix.casefold())
            and (name_prefix or not entry.name.startswith("."))
            and entry.is_dir()
        ]
    return sorted(paths, key=str.casefold)[:MAX_COMPLETIONS]
