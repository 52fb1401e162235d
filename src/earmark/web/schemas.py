"""Request and response models that several routes share."""

from contextlib import suppress
from dataclasses import fields
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

from earmark.audio.decoder import open_audio
from earmark.audio.source import MAX_HOURS
from earmark.errors import EarmarkError
from earmark.library.results import Entry, Hit
from earmark.library.storage.filters import FileFilter
from earmark.serialization import to_jsonable
from earmark.similarity.semantic.taxonomy import Category
from earmark.web.path_escaping import escape_surrogates, unescape_surrogates
from earmark.web.uploads import Upload

SoundId = Annotated[
    str,
    Field(
        pattern=r"^([0-9]{1,18}|u[0-9a-f]{24})$",
        coerce_numbers_to_str=True,
        description="The id of a library file or of an upload.",
    ),
]
Seconds = Annotated[float, Field(ge=0, le=MAX_HOURS * 3600, allow_inf_nan=False)]
RequestText = Annotated[str, Field(max_length=4096, pattern=r"^[^\x00]*$")]
#: A name, a path or a tag in a response.
EscapedText = Annotated[str, BeforeValidator(escape_surrogates)]


class RequestModel(BaseModel):
    """A request body, which rejects unknown fields."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class ResponseModel(BaseModel):
    """A response body, which can be validated from a result of the Python API."""

    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True)


# Each option of `FileFilter` is a request field, so a new filter needs no edit here.
_FILTER_FIELDS: dict[str, Any] = {
    field.name: (field.type, Field(field.default, description=field.metadata["help"]))
    for field in fields(FileFilter)
    if field.metadata
}
_FilterOptions = create_model("FilterOptions", __base__=RequestModel, **_FILTER_FIELDS)


class Filter(_FilterOptions):  # type: ignore[misc, valid-type]
    """Conditions that a file must all meet."""

    within: list[RequestText] = Field([], max_length=100)
    """Directories or files of the library."""
    match: RequestText | None = None
    """Words of a file's name, directories or tags."""
    name: RequestText | None = None
    """Part of a file's name, or a pattern with `*` and `?` for the whole name."""
    min_duration: Seconds | None = None
    max_duration: Seconds | None = None

    def to_options(self) -> dict[str, Any]:
        """Return the fields as keyword arguments for the Python API."""
        return dict(self) | {"within": [unescape_surrogates(path) for path in self.within]}


class Span(ResponseModel):
    """A time range, in seconds of the original file."""

    start: float
    end: float


class Sound(ResponseModel):
    """A library file or an upload."""

    id: str
    name: EscapedText
    duration: float
    path: EscapedText | None = None
    """Null for an upload, like `folder`."""
    folder: EscapedText | None = None
    description: EscapedText = ""
    """The description in the file's own metadata."""
    offline: bool = False
    modified: bool = False
    """Whether the file has changed since the last scan. `duration` is then the current one."""
    favorite: bool = False
    attributes: dict[str, Any] = {}
    """As `earmark analyze --json` gives them; empty if they are not known."""
    categories: list[Category] = []

    @classmethod
    def from_file(cls, file: Entry | Hit | Upload) -> Self:
        """Convert a result of the Python API, whose fields have the same names."""
        values = {"id": str(file.id), "name": file.path.name, "duration": file.duration}
        if isinstance(file, Upload):
            return cls.model_validate(values)
        if file.modified:
            with suppress(EarmarkError), open_audio(file.path) as reader:
                values["duration"] = reader.header_duration or file.duration
        serialized = to_jsonable(file) | values | {"folder": file.path.parent}
        return cls.model_validate(serialized | {"attributes": serialized["attributes"] or {}})
