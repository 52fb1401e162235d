"""Labeled segments of a song, as Audacity labels, Reaper regions and JAMS."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO

from earmark.fileio.csv_writer import write_csv_rows
from earmark.fileio.sanitize import escape_control_characters
from earmark.version import __version__


@dataclass(frozen=True, slots=True)
class Marker:
    """A segment in seconds, with a label such as "preview", "chorus" or "alternative"."""

    start: float
    end: float
    label: str
    confidence: float | None = None


def write_labels(markers: Sequence[Marker], file: BinaryIO) -> None:
    """Write an Audacity label track, which is also a `.lab` file."""
    lines = (
        f"{marker.start:.6f}\t{marker.end:.6f}\t{escape_control_characters(marker.label)}\n"
        for marker in markers
    )
    file.write("".join(lines).encode())


def write_regions(markers: Sequence[Marker], file: BinaryIO) -> None:
    """Write the CSV that Reaper's Region/Marker Manager imports, in minutes and seconds."""
    rows = (
        [
            f"R{number}",
            marker.label,
            *map(_format_minutes, (marker.start, marker.end, marker.end - marker.start)),
        ]
        for number, marker in enumerate(markers, 1)
    )
    write_csv_rows(file, ["#", "Name", "Start", "End", "Length"], rows, bom=False)


def write_jams(markers: Sequence[Marker], file: BinaryIO, *, title: str, duration: float) -> None:
    """Write a JAMS file with one `segment_open` annotation for each label."""
    annotations = [
        {
            "namespace": "segment_open",
            "time": 0.0,
            "duration": duration,
            "annotation_metadata": {
                "annotation_tools": f"Earmark {__version__}",
                "data_source": "program",
            },
            "sandbox": {"name": label},
            "data": [
                {
                    "time": marker.start,
                    "duration": round(marker.end - marker.start, 6),
                    "value": label,
                    "confidence": marker.confidence,
                }
                for marker in markers
                if marker.label == label
            ],
        }
        for label in dict.fromkeys(marker.label for marker in markers)
    ]
    metadata = {
        "title": escape_control_characters(title),
        "duration": duration,
        "jams_version": "0.3.5",
    }
    document = {"file_metadata": metadata, "annotations": annotations, "sandbox": {}}
    file.write(json.dumps(document, indent=2).encode() + b"\n")


def _format_minutes(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes}:{milliseconds / 1000:06.3f}"
