"""Routes that start, cancel and report the background tasks."""

from typing import Literal

from fastapi import APIRouter

from earmark.web.app_state import AppState, AppStateDependency
from earmark.web.schemas import EscapedText, ResponseModel

router = APIRouter(prefix="/work", tags=["library"])


class Chore(ResponseModel):
    """The status of a background task."""

    phase: Literal["idle", "waiting", "running", "done", "failed"]
    done: int
    total: int
    """Files, or bytes for a download; 0 until they are counted."""
    runs: int
    """The number of runs that have ended."""
    error: EscapedText | None


class Report(ResponseModel):
    """The number of files that a scan found in each state."""

    added: int
    updated: int
    moved: int
    removed: int
    unchanged: int
    offline: int


class Scan(Chore):
    """The status of the scan task."""

    result: Report | None


class Work(ResponseModel):
    """The status of each background task. Searches keep working while they run."""

    preparation: Chore
    scan: Scan
    duplicates: Chore
    removal: Chore
    download: Chore
    map: Chore


def get_task_statuses(state: AppState) -> Work:
    """Return the status of each background task."""
    return Work.model_validate({name: task.status for name, task in state.tasks.items()})


@router.get("", operation_id="work")
async def get_tasks(state: AppStateDependency) -> Work:
    """Return the status of each background task."""
    return get_task_statuses(state)


@router.post("/scan", operation_id="scan", status_code=202)
async def start_scan(state: AppStateDependency) -> Work:
    """Start to update all indexed directories, unless a scan is pending."""
    state.start_scan()
    return get_task_statuses(state)


@router.post("/duplicates", operation_id="find_duplicates", status_code=202)
async def start_duplicate_search(state: AppStateDependency, variants: bool = False) -> Work:
    """Start a search for duplicates, and with `variants`, for edited versions too."""
    state.start_duplicate_search(variants=variants)
    return get_task_statuses(state)


@router.post("/download", status_code=202)
async def start_model_download(state: AppStateDependency) -> Work:
    """Start to download the recommended model. A scan then analyzes every file with it."""
    state.start_model_download()
    return get_task_statuses(state)


@router.post("/map", status_code=202)
async def start_map_update(state: AppStateDependency) -> Work:
    """Start to compute the missing positions of the map."""
    state.start_map_update()
    return get_task_statuses(state)


@router.delete("/{name}", status_code=202)
async def cancel_task(
    name: Literal["scan", "duplicates", "download"], state: AppStateDependency
) -> Work:
    """Stop a task. A scan or a download keeps its progress, and resumes when it is next started."""
    state.tasks[name].cancel_runs()
    return get_task_statuses(state)
