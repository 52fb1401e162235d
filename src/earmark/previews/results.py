"""The result of each song of a batch, and its serialization."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from earmark.fileio.csv_writer import write_csv_rows
from earmark.fileio.cue_sheet import CueTrack
from earmark.previews.api import Summary
from earmark.structure.base import Section, TempoSegment
from earmark.time_span import Span

_CSV_COLUMNS = (
    *("id", "path", "start", "end", "length", "confidence", "repeats", "alternatives", "output"),
    *("warnings", "error", "bpm", "key", "cue_sheet", "cue_track", "title"),
    *("original_start", "original_end"),
)


@dataclass(frozen=True, slots=True)
class Outcome:
    """A song with its summary and its files, or with an error."""

    #: The audio file.
    path: Path
    #: From the manifest.
    id: str | None = None
    summary: Summary | None = None
    error: str | None = None
    #: By kind: "preview", "labels", "regions", "jams" and "plot".
    files: Mapping[str, Path] = field(default_factory=dict)
    #: Whether all its files were already up to date.
    skipped: bool = False
    #: Set if the song is a track of a CUE sheet.
    track: CueTrack | None = None

    @property
    def output(self) -> Path | None:
        """The path of the preview."""
        return self.files.get("preview")

    def as_dict(self) -> dict[str, Any]:
        """Return the song's line of `--json`."""
        record: dict[str, Any] = {"path": str(self.path), "id": self.id}
        if track := self.track:
            record |= {"cue_sheet": str(track.cue_sheet), "cue_track": track.number}
            record |= {"title": track.title, "artist": track.tags.get("artist")}
        if self.summary is None:
            return record | {"error": self.error}
        files = {kind: str(path) for kind, path in self.files.items()}
        outputs = {"output": files.pop("preview", None), **files, "skipped": self.skipped}
        return record | _get_public_fields(self.summary) | outputs


def serialize_summary(summary: Summary) -> str:
    """Encode `summary` as the JSON that the output registry stores."""
    beat_grid = [astuple(segment) for segment in summary.beat_grid]
    return json.dumps(_get_public_fields(summary) | {"beat_grid": beat_grid}, separators=(",", ":"))


def deserialize_summary(text: str, path: Path, tags: Mapping[str, str] | None = None) -> Summary:
    """Decode the summary of the song at `path`. Fields that `text` lacks take their defaults."""
    fields = json.loads(text)
    for name, span_type in (("repeats", Span), ("alternatives", Span), ("sections", Section)):
        fields[name] = tuple(span_type(**span) for span in fields.get(name, ()))
    fields["beat_grid"] = tuple(TempoSegment(*values) for values in fields.get("beat_grid", ()))
    fields["warnings"] = tuple(fields["warnings"])
    return Summary(path, **fields, source=path, tags=tags)


def write_results_csv(outcomes: Iterable[Outcome], file: BinaryIO) -> None:
    """Write a row for each song. The file can be edited and used as a manifest."""

    def make_row(outcome: Outcome) -> list[object]:
        cells = outcome.as_dict()
        if (summary := outcome.summary) is not None:
            cells["length"] = round(summary.end - summary.start, 3)
            cells["original_start"], cells["original_end"] = summary.start, summary.end
            cells["warnings"] = "; ".join(summary.warnings)
            for name in ("repeats", "alternatives"):
                cells[name] = " ".join(f"{span['start']}-{span['end']}" for span in cells[name])
        return [cells.get(column) for column in _CSV_COLUMNS]

    write_csv_rows(file, _CSV_COLUMNS, map(make_row, outcomes))


def _get_public_fields(summary: Summary) -> dict[str, Any]:
    return {
        "start": summary.start,
        "end": summary.end,
        "confidence": summary.confidence,
        "repeats": [asdict(span) for span in summary.repeats],
        "alternatives": [asdict(span) for span in summary.alternatives],
        "duration": summary.duration,
        "offset": summary.offset,
        "bpm": summary.bpm,
        "key": summary.key,
        "sections": [asdict(section) for section in summary.sections],
        "warnings": list(summary.warnings),
    }
