"""Routes for the library's status, capabilities and duplicates."""

from typing import Annotated

from fastapi import APIRouter, Query

from earmark.errors import NotFoundError
from earmark.pretrained.model_spec import RECOMMENDED_MODEL
from earmark.similarity.score_options import ASPECTS
from earmark.web.app_state import AppStateDependency
from earmark.web.schemas import EscapedText, ResponseModel, Sound

router = APIRouter(tags=["library"])

# The download size of the pinned revision, which is shown before any request to the hub.
_RECOMMENDED_MODEL_BYTES = 618_000_000


class Folder(ResponseModel):
    """An indexed directory."""

    path: EscapedText
    files: int
    offline: bool
    complete: bool
    """False from the start of a scan until that scan has finished."""


class Skip(ResponseModel):
    """A file or directory that could not be read, and why."""

    path: EscapedText
    reason: EscapedText


class Status(ResponseModel):
    """The library's counts, directories and skipped files."""

    path: EscapedText
    files: int
    offline: int
    seconds: float
    bytes: int
    folders: list[Folder]
    skipped: list[Skip]
    model: EscapedText | None


class Model(ResponseModel):
    """A pretrained model, and the size of its download."""

    name: str
    bytes: int


class Abilities(ResponseModel):
    """The capabilities and limits of this server."""

    aspects: list[str]
    """The values of `focus`."""
    hears_words: bool
    """Whether a search can take `text`."""
    max_upload: int
    """In bytes."""
    edits_directories: bool
    """Whether directories can be added and removed, which needs a loopback address."""
    recommended_model: Model
    """What POST /api/work/download fetches."""


class DuplicateFile(Sound):
    """A file of a group, with its encoding."""

    format: str
    codec: str | None
    sample_rate: int | None
    bit_depth: int | None
    channels: int | None
    bit_rate: int | None
    """In bit/s."""
    size: int | None
    """In bytes."""
    relation: str | None
    """To the file to keep, which has null."""
    differences: list[str]


class GroupSummary(ResponseModel):
    """What to keep of a group, and why."""

    relation: str
    keep: EscapedText
    reason: str
    freed_bytes: int


class Groups(ResponseModel):
    """Groups of files that hold the same recording."""

    total: int
    groups: list[list[DuplicateFile]]
    summaries: list[GroupSummary]
    """One for each of `groups`."""


@router.get("/library", operation_id="status")
def get_status(state: AppStateDependency) -> Status:
    """Return the library's counts, directories and skipped files."""
    return Status.model_validate(state.library.status())


@router.get("/abilities", operation_id="abilities")
def get_capabilities(state: AppStateDependency) -> Abilities:
    """Return the capabilities and limits of this server."""
    return Abilities(
        aspects=list(ASPECTS),
        hears_words=state.library.hears_words,
        max_upload=state.uploads.max_bytes,
        edits_directories=state.is_loopback_only,
        recommended_model=Model(name=RECOMMENDED_MODEL, bytes=_RECOMMENDED_MODEL_BYTES),
    )


@router.get("/duplicates", operation_id="duplicates")
def list_duplicates(
    state: AppStateDependency,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> Groups:
    """Return a page of the groups that were found since the last scan."""
    groups = state.duplicates_task.status.result
    if groups is None:
        raise NotFoundError("no duplicates are known yet; POST /api/work/duplicates finds them")
    page = groups[offset : offset + limit]
    return Groups(
        total=len(groups),
        groups=[[DuplicateFile.from_file(entry) for entry in group.entries] for group in page],
        summaries=[GroupSummary.model_validate(group) for group in page],
    )
