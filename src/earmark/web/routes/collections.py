"""Routes for collections. Names are in the body or the query, since they may contain slashes."""

import io
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field

from earmark.errors import UnavailableError
from earmark.export.hits import write_csv, write_playlist
from earmark.web.app_state import AppStateDependency
from earmark.web.downloads import build_attachment_headers, create_zip_response
from earmark.web.schemas import RequestModel, RequestText, ResponseModel

router = APIRouter(prefix="/collections", tags=["collections"])

FileId = Annotated[int, Field(ge=0, lt=2**63)]


class Collection(ResponseModel):
    """A named set of library files. The collection "favorites" always exists."""

    name: str
    files: int
    contains: bool | None
    """Whether it holds the file `id`, if that was given."""


class CollectionName(RequestModel):
    """A collection."""

    name: RequestText


class CollectionFiles(CollectionName):
    """A collection, and the ids of some library files."""

    ids: list[FileId]


class CollectionRename(CollectionName):
    """A collection and its new name."""

    new_name: RequestText


@router.get("")
def list_collections(
    state: AppStateDependency, id: Annotated[FileId | None, Query()] = None
) -> list[Collection]:
    """List the collections, with the favorites first."""
    library = state.library
    path = None if id is None else library.entry(id).path
    return [
        Collection(
            name=name,
            files=file_count,
            contains=None if path is None else library.count(collection=name, within=path) > 0,
        )
        for name, file_count in library.list_collections().items()
    ]


@router.post("/add")
def add_to_collection(request: CollectionFiles, state: AppStateDependency) -> list[Collection]:
    """Add files to a collection, which is created if it is new."""
    state.library.add_to_collection(request.name, *request.ids)
    return list_collections(state)


@router.post("/remove")
def remove_from_collection(request: CollectionFiles, state: AppStateDependency) -> list[Collection]:
    """Remove files from a collection."""
    state.library.remove_from_collection(request.name, *request.ids)
    return list_collections(state)


@router.post("/rename")
def rename_collection(request: CollectionRename, state: AppStateDependency) -> list[Collection]:
    """Rename a collection."""
    state.library.rename_collection(request.name, request.new_name)
    return list_collections(state)


@router.post("/delete")
def delete_collection(request: CollectionName, state: AppStateDependency) -> list[Collection]:
    """Delete a collection. Its files stay in the library."""
    state.library.delete_collection(request.name)
    return list_collections(state)


@router.get("/export", response_class=Response)
def export_collection(
    name: Annotated[RequestText, Query()],
    state: AppStateDependency,
    format: Literal["m3u8", "csv", "zip"] = "m3u8",
) -> Response:
    """Download a collection as a playlist, a table, or an archive of its files."""
    file_count = state.library.count(collection=name)
    hits = state.library.search(collection=name, top=max(1, file_count), all_copies=True)
    if format == "zip":
        if missing_count := file_count - sum(not hit.offline for hit in hits):
            raise UnavailableError(
                f"{missing_count} of the {file_count} files are offline or have moved; "
                "connect their drive, or rescan"
            )
        return create_zip_response([state.resolve_audio_path(str(hit.id)) for hit in hits], name)
    output = io.BytesIO()
    if format == "csv":
        write_csv([(name, hits)], output)
    else:
        write_playlist(hits, output)
    headers = build_attachment_headers(name, format)
    return Response(output.getvalue(), headers=headers, media_type="application/octet-stream")
