"""What a file's metadata says about it: a description, searchable text, tempo and key."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from earmark.audio.loop_metadata import LoopMetadata, read_loop_metadata
from earmark.audio.reader import FileReader
from earmark.audio.tag_fields import read_production_fields, read_tag_fields

MAX_DESCRIPTION_LENGTH, MAX_SEARCH_TEXT_LENGTH = 500, 4000

# The fields that describe a sound, in order of preference.
_DESCRIPTION_FIELDS = (
    "bwf",
    "description",
    "bwf_description",
    "fxname",
    "title",
    "note",
    "comment",
)
_TECHNICAL_FIELD = re.compile(
    r"encod|coding_history|software|brand|version|handler|vendor|^language|umid|time|date|duration"
    r"|replaygain|r128|itun|musicbrainz|acoustid|priv|picture|cuesheet|lyrics|embedder|mask|gain"
    r"|^(track|disc)(number|total)$|^(speed|ubits|swver|framerate|circled|xmp|tlen|bps.*|type)$"
    r"|_reference|_index|loudness|^bwf_max|^wmfsdk|^isvbr|conformance|statistics|^number_of|serato"
)
# What software writes into a comment or a description by default.
_SOFTWARE_SIGNATURE = re.compile(
    r"(?:processed|encoded|created|converted|made|recorded|ripped|exported) (?:by|with|using|in) "
    r"(?:sox|lame|ffmpeg|audacity|gimp|logic pro|garageband|reaper|fl studio|ocenaudio|goldwave)"
    r"[\sv\d.]*|lav[fc][\d.]+|exactaudiocopy[\w .]*|(?:[0-9a-f]{8} ?){3,}",
    re.IGNORECASE,
)
# Field recorders fill the BWF description with lines such as "sNOTE=door slams" or "TAKE=001".
_RECORDER_LINE = re.compile(r"^[a-z]?([A-Z][A-Z0-9_]+)=(.*)$", re.MULTILINE)
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?")


class Tags(NamedTuple):
    """The metadata of a file that indexing uses."""

    #: One line that says what the sound is.
    description: str
    #: The text of every descriptive field.
    search_text: str
    #: The tempo tag, in beats per minute.
    bpm: float | None = None
    #: The key tag as written, such as "F#m" or "11A".
    key: str | None = None
    loop: LoopMetadata = LoopMetadata()


def read_tags(reader: FileReader) -> Tags:
    """Read the tags, BWF description, iXML fields and loop chunks of an open file."""
    items = list(_iter_text_items(reader))
    first_values = dict(reversed(items))
    description = next(filter(None, map(first_values.get, _DESCRIPTION_FIELDS)), "")
    search_text = " ".join(dict.fromkeys([description, *(text for _, text in items)]))
    bpm = _NUMBER.match(first_values.get("bpm", ""))
    return Tags(
        description[:MAX_DESCRIPTION_LENGTH],
        search_text.strip()[:MAX_SEARCH_TEXT_LENGTH],
        (float(bpm[0].replace(",", ".")) or None) if bpm else None,
        first_values.get("initialkey"),
        read_loop_metadata(reader.file.chunks),
    )


def _iter_text_items(reader: FileReader) -> Iterator[tuple[str, str]]:
    """Yield the name and the one-line text of each field that is worth searching."""
    for fields in (*read_tag_fields(reader), read_production_fields(reader.file.chunks)):
        for field_name, values in fields.items():
            if _TECHNICAL_FIELD.search(field_name):
                continue
            for value in values:
                for name, text in _split_recorder_lines(field_name, value):
                    text = " ".join(text.split())
                    is_technical = _TECHNICAL_FIELD.search(name)
                    if text and not is_technical and not _SOFTWARE_SIGNATURE.fullmatch(text):
                        yield name, text


def _split_recorder_lines(name: str, value: str) -> list[tuple[str, str]]:
    """Split "KEY=value" lines into fields of their own; any other text keeps `name`."""
    lines = re.sub(r"\r\n?", "\n", value)
    fields = [(key.lower(), text) for key, text in _RECORDER_LINE.findall(lines)]
    # A single such line in a title, as in "BPM=120 loop", is ordinary text.
    if len(fields) < 2 and name != "bwf":
        return [(name, value)]
    return [(name, _RECORDER_LINE.sub("", lines)), *fields]
