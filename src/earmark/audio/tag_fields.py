"""Read the tags of any file into one mapping with format-independent names.

tinytag reads ID3, Vorbis comments, MP4 and ASF. It does not read APEv2, BWF or iXML, and takes
RIFF text for UTF-8, so those are parsed here. FFmpeg's tags cover the remaining containers.
"""

import html
import io
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO, cast

from tinytag import TinyTag, TinyTagException
lazy import ftfy

from earmark.audio.reader import FileReader
from earmark.audio.riff import Chunks, iter_chunks, read_chunk
from earmark.fileio.file_slice import FileSlice

#: The values of each tag, by its lower-case name, which is the Vorbis comment name if one exists.
type TagFields = dict[str, list[str]]
type _Items = Iterable[tuple[str, str]]

# For each name: the other names that tinytag, FFmpeg, APEv2, RIFF and AIFF use for it.
_ALIASES = {
    "title": "inam name",
    "artist": "iart auth author artists",
    "album": "iprd",
    "albumartist": "album_artist",
    "albumartistsort": "tso2 ts2 soaa sort_album_artist",
    "albumsort": "tsoa tsa soal sort_album album-sort",
    "artistsort": "tsop tsp soar sort_artist artist-sort",
    "titlesort": "tsot tst sonm sort_name title-sort",
    "composersort": "tsoc tsc soco sort_composer",
    "subtitle": "tit3 tt3 isbj",
    "remixer": "tpe4 tp4",
    "composer": "imus tcm",
    "genre": "ignr",
    "date": "year icrd",
    "originaldate": "tdor tory tor",
    "comment": "icmt anno",
    "copyright": "icop (c)",
    "keywords": "ikey",
    "engineer": "ieng",
    "tracknumber": "track iprt itrk trk",
    "tracktotal": "track_total totaltracks",
    "discnumber": "disc tpa",
    "disctotal": "disc_total totaldiscs",
    "discsubtitle": "set_subtitle disc_subtitle",
    "bpm": "tbpm tbp tmpo ibpm tempo",
    "initialkey": "initial_key tkey tke key",
    "isrc": "tsrc trc",
    "label": "publisher organization",
    "lyrics": "unsyncedlyrics uslt",
    "compilation": "tcmp tcp cpil",
    "itunesadvisory": "rtng",
    "catalognumber": "catalog_number",
    "movementname": "movement_name",
    "encoder": "isft encoder_settings",
}
_NAMES = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}
_NAMES["album artist"] = "albumartist"
_TINYTAG_PROPERTIES = set(
    "filename filesize mime_type duration channels bitrate bitdepth samplerate is_lossless".split()  # noqa: SIM905
)
_TINYTAG_MAGIC = re.compile(rb"ID3|fLaC|OggS|....ftyp|\x30\x26\xb2\x75", re.DOTALL)
# FFmpeg names ID3 comments and lyrics like "comment-descriptor-eng"; tinytag, by the descriptor.
_ID3_NAME_AFFIXES = re.compile(r"^comment-(?=.+-)|(?<=^lyrics)-.*|-[a-z]{3}$")
_AIFF_TEXT_CHUNKS = (b"NAME", b"AUTH", b"ANNO", b"(c) ")
_IXML_SECTION = re.compile(
    r"<(PROJECT|SCENE|NOTE|USER|ASWG|STEINBERG|BEXT|TRACK_LIST)(?:\s[^<>]*)?>"
)
_IXML_ELEMENT = re.compile(r"<(\w+)(?:\s[^<>]*)?>([^<]+)")
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)
_BWF_DESCRIPTION_BYTES = 256
_APE_FOOTER = struct.Struct("<8sIIII8x")
_ID3V1_BYTES = 128
_MAX_TEXT_BYTES, _MAX_TAG_BYTES = 1 << 20, 32 << 20


def read_tag_fields(reader: FileReader) -> list[TagFields]:
    """Return the fields of each tag in the file, the most reliable tag first."""
    file = reader.file
    tags = [
        _iter_tinytag_items(reader),
        _iter_ape_items(file.data),
        _iter_chunk_items(file.chunks),
        _iter_container_items(reader),
    ]
    return [fields for fields in map(collect_fields, tags) if fields]


def read_production_fields(chunks: Chunks) -> TagFields:
    """Return the BWF description, named "bwf", and the descriptive fields of iXML."""
    return collect_fields(_iter_production_items(chunks), use_aliases=False)


def open_tinytag(reader: FileReader, *, read_images: bool = False) -> TinyTag | None:
    """Parse the file's ID3, Vorbis, MP4 or ASF tag, if it has an intact one."""
    chunks, data = reader.file.chunks, reader.file.data.slice()
    id3 = read_chunk(chunks, b"id3 ", _MAX_TAG_BYTES) or read_chunk(chunks, b"ID3 ", _MAX_TAG_BYTES)
    if not _TINYTAG_MAGIC.match(id3 or data.read_at(0, 8)):
        return None
    file = io.BytesIO(id3) if id3 else cast(BinaryIO, data)
    with suppress(TinyTagException):
        return TinyTag.get(file_obj=file, duration=False, image=read_images, encoding="cp1252")
    return None


def decode_text(data: bytes) -> str:
    """Decode the bytes of a tag whose format does not state an encoding."""
    return ftfy.guess_bytes(data.partition(b"\0")[0])[0]


def normalize_tag_name(name: str) -> str:
    """Return the format-independent name of the tag that some format or library calls `name`."""
    name = name.strip().lower()
    return _NAMES.get(name, name)


def collect_fields(items: _Items, *, use_aliases: bool = True) -> TagFields:
    """Group (name, value) pairs by name, without empty or repeated values."""
    fields: dict[str, dict[str, None]] = {}
    # A malformed tag keeps the fields that precede the error, and never fails the file.
    with suppress(ValueError, struct.error):
        for name, value in items:
            name = normalize_tag_name(name) if use_aliases else name.lower()
            value = value.replace("\0", " ").strip()
            if name in ("tracknumber", "discnumber"):
                value, _, total = value.partition("/")
                fields.setdefault(name.replace("number", "total"), {})[total] = None
            fields.setdefault(name, {})[value] = None
    return {name: kept for name, values in fields.items() if (kept := [*filter(None, values)])}


def _iter_tinytag_items(reader: FileReader) -> Iterator[tuple[str, str]]:
    tag = open_tinytag(reader)
    for name, values in ({} if tag is None else tag.as_dict()).items():
        if name not in _TINYTAG_PROPERTIES and isinstance(values, list):
            # MP4 stores an unset number as 0.
            yield from ((name, value) for value in values if value != "0")


def _iter_container_items(reader: FileReader) -> Iterator[tuple[str, str]]:
    for name, value in reader.get_container_tags().items():
        # PyAV passes bytes that are not UTF-8 as surrogates.
        name, value = (decode_text(text.encode(errors="surrogateescape")) for text in (name, value))
        if value != "0":
            yield _ID3_NAME_AFFIXES.sub("", name.lower()), value


def _iter_ape_items(file: FileSlice) -> Iterator[tuple[str, str]]:
    """Yield the text items of an APEv2 tag, which ends the file or precedes an ID3v1 tag."""
    for end in (file.size, file.size - _ID3V1_BYTES):
        footer = file.read_at(end - _APE_FOOTER.size, _APE_FOOTER.size)
        if not footer.startswith(b"APETAGEX"):
            continue
        _, _, tag_size, item_count, _ = _APE_FOOTER.unpack(footer)
        items, offset = file.read_at(end - tag_size, min(tag_size, _MAX_TAG_BYTES)), 0
        for _ in range(item_count):
            size, flags = struct.unpack_from("<II", items, offset)
            name_end = items.index(b"\0", offset + 8)
            name, offset = decode_text(items[offset + 8 : name_end]), name_end + 1 + size
            if not flags & 0b110:  # the item type is text
                values = items[name_end + 1 : offset].split(b"\0")
                yield from ((name, decode_text(value)) for value in values)


def _iter_chunk_items(chunks: Chunks) -> Iterator[tuple[str, str]]:
    for chunk_id, body in chunks:
        if chunk_id in _AIFF_TEXT_CHUNKS:
            yield chunk_id.decode(), decode_text(body.read_at(0, _MAX_TEXT_BYTES))
        elif chunk_id == b"LIST" and body.read_at(0, 4) == b"INFO":
            for field_id, field in iter_chunks(body.slice(4)):
                # In RIFF, ISRC names the source, not a recording code.
                name = "source" if field_id == b"ISRC" else field_id.decode("ascii")
                yield name, decode_text(field.read_at(0, _MAX_TEXT_BYTES))


def _iter_production_items(chunks: Chunks) -> Iterator[tuple[str, str]]:
    if description := read_chunk(chunks, b"bext", _BWF_DESCRIPTION_BYTES):
        yield "bwf", decode_text(description)
    if not (ixml := read_chunk(chunks, b"iXML", _MAX_TEXT_BYTES)):
        return
    # Recorders write iXML that an XML parser rejects, with a bare "&" or a missing end.
    document = _CDATA.sub(lambda match: html.escape(match[1]), decode_text(ixml))
    end = 0
    while section := _IXML_SECTION.search(document, end):
        end = document.find(f"</{section[1]}>", section.end())
        end = len(document) if end < 0 else end
        for name, text in _IXML_ELEMENT.findall(document, section.start(), end):
            if (section[1], name) != ("STEINBERG", "NAME"):  # the name of an attribute
                yield name, re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text)
