"""Serialize tags and cover art into the standard fields of each output format.

FFmpeg's muxers take one value per tag, drop MP4's free-form fields, and store several standard
ID3 frames as custom ones. So a clip is encoded without tags, and they are added here.
"""

import base64
import re
import struct
from collections.abc import Iterator, Mapping, Sequence

from earmark.audio.clip_metadata import ClipMetadata, Cover
from earmark.audio.mp4 import pack_box
from earmark.audio.riff import pack_chunk

_ID3_FRAMES = {
    "title": b"TIT2",
    "subtitle": b"TIT3",
    "grouping": b"TIT1",
    "artist": b"TPE1",
    "albumartist": b"TPE2",
    "conductor": b"TPE3",
    "remixer": b"TPE4",
    "album": b"TALB",
    "composer": b"TCOM",
    "lyricist": b"TEXT",
    "genre": b"TCON",
    "tracknumber": b"TRCK",
    "discnumber": b"TPOS",
    "bpm": b"TBPM",
    "initialkey": b"TKEY",
    "isrc": b"TSRC",
    "label": b"TPUB",
    "copyright": b"TCOP",
    "language": b"TLAN",
    "media": b"TMED",
    "compilation": b"TCMP",
    "titlesort": b"TSOT",
    "artistsort": b"TSOP",
    "albumsort": b"TSOA",
    "albumartistsort": b"TSO2",
    "composersort": b"TSOC",
}
_MP4_TEXT_BOXES = {
    "title": b"\xa9nam",
    "artist": b"\xa9ART",
    "albumartist": b"aART",
    "album": b"\xa9alb",
    "composer": b"\xa9wrt",
    "genre": b"\xa9gen",
    "date": b"\xa9day",
    "comment": b"\xa9cmt",
    "lyrics": b"\xa9lyr",
    "grouping": b"\xa9grp",
    "work": b"\xa9wrk",
    "copyright": b"cprt",
    "description": b"desc",
    "titlesort": b"sonm",
    "artistsort": b"soar",
    "albumsort": b"soal",
    "albumartistsort": b"soaa",
    "composersort": b"soco",
}
# For each tag: its box, and the size of its integer in bytes.
_MP4_INTEGER_BOXES = {
    "bpm": (b"tmpo", 2),
    "itunesadvisory": (b"rtng", 1),
    "compilation": (b"cpil", 1),
}
_MP4_IMAGE_TYPES = {"image/jpeg": 13, "image/png": 14, "image/bmp": 27}
_MP4_BINARY, _MP4_TEXT, _MP4_INTEGER = 0, 1, 21
_INFO_FIELDS = {
    "title": b"INAM",
    "artist": b"IART",
    "album": b"IPRD",
    "genre": b"IGNR",
    "date": b"ICRD",
    "comment": b"ICMT",
    "copyright": b"ICOP",
    "keywords": b"IKEY",
    "tracknumber": b"IPRT",
}
_FRONT_COVER = 3
# What a FLAC metadata block holds, less room for its header.
_MAX_BLOCK_BYTES = (1 << 24) - 1024
_MAX_TEXT_LENGTH = 1 << 20
_VORBIS_NAME = re.compile(r"[ -<>-}]+")
_NUMBER = re.compile(r"\d{1,4}(?:\.\d+)?")
_ISO_DATE = re.compile(r"(\d{4})(?:-(\d\d)-(\d\d))?")


def fit_metadata(metadata: ClipMetadata, format_name: str) -> tuple[ClipMetadata, list[str]]:
    """Return the part of `metadata` that the format can hold, and a name for each dropped item."""
    tags, dropped, text_length = {}, [], 0
    for name, values in metadata.tags.items():
        length = len(name) + sum(map(len, values))
        is_valid_name = format_name not in ("flac", "opus") or _VORBIS_NAME.fullmatch(name)
        if is_valid_name and text_length + length <= _MAX_TEXT_LENGTH:
            tags[name], text_length = values, text_length + length
        else:
            dropped.append(f"the tag {name!r}")
    cover = metadata.cover
    if cover is not None and (
        cover.media_type is None
        or len(cover.data) > _MAX_BLOCK_BYTES
        or (format_name == "m4a" and cover.media_type not in _MP4_IMAGE_TYPES)
    ):
        dropped.append(f"the cover art ({cover.media_type or 'unknown image type'})")
        cover = None
    return ClipMetadata(tags, cover), dropped


def pack_id3(metadata: ClipMetadata) -> bytes:
    """Serialize an ID3v2.3 tag, the version that all players read; empty if it has no frames."""
    frames = list(_iter_id3_frames(metadata.tags))
    if cover := metadata.cover:
        header = f"\0{cover.media_type}\0".encode() + bytes([_FRONT_COVER, 0])
        frames.append((b"APIC", header + cover.data))
    body = b"".join(name + struct.pack(">I2x", len(data)) + data for name, data in frames)
    synchsafe_size = bytes(len(body) >> shift & 0x7F for shift in (21, 14, 7, 0))
    return b"ID3\3\0\0" + synchsafe_size + body if body else b""


def pack_wav_tags(metadata: ClipMetadata) -> bytes:
    """Serialize a RIFF INFO list with the tags that it defines, and an ID3 chunk with them all."""
    info = b"".join(
        pack_chunk(_INFO_FIELDS[name], "/".join(values).encode() + b"\0")
        for name, values in metadata.tags.items()
        if name in _INFO_FIELDS
    )
    chunks = [(b"LIST", info and b"INFO" + info), (b"id3 ", pack_id3(metadata))]
    return b"".join(pack_chunk(chunk_id, body) for chunk_id, body in chunks if body)


def pack_vorbis_comment(metadata: ClipMetadata, *, include_cover: bool) -> bytes:
    """Serialize a Vorbis comment, as FLAC and Opus hold it."""
    comments = [f"{name.upper()}={v}".encode() for name, vs in metadata.tags.items() for v in vs]
    if metadata.cover and include_cover:
        picture = base64.b64encode(pack_flac_picture(metadata.cover))
        comments.append(b"METADATA_BLOCK_PICTURE=" + picture)
    vendor, *fields = (struct.pack("<I", len(text)) + text for text in (b"Earmark", *comments))
    return vendor + struct.pack("<I", len(fields)) + b"".join(fields)


def pack_flac_picture(cover: Cover) -> bytes:
    """Serialize the body of a FLAC picture block."""
    media_type = f"{cover.media_type}".encode()
    header = struct.pack(">II", _FRONT_COVER, len(media_type)) + media_type
    return (
        header
        + struct.pack(">6I", 0, *cover.read_dimensions(), 24, 0, len(cover.data))
        + cover.data
    )


def pack_mp4_tags(metadata: ClipMetadata) -> bytes:
    """Serialize a `udta` box with iTunes-style tags."""
    tags, items = dict(metadata.tags), []
    for prefix, box_type, padding in (("track", b"trkn", 2), ("disc", b"disk", 0)):
        if (number := _pop_integer(tags, f"{prefix}number")) is not None:
            pair = struct.pack(">2xHH", number, _pop_integer(tags, f"{prefix}total") or 0)
            items.append(pack_box(box_type, _pack_mp4_data(_MP4_BINARY, pair + bytes(padding))))
    for name, (box_type, size) in _MP4_INTEGER_BOXES.items():
        if (number := _pop_integer(tags, name, 2 ** (8 * size - 1))) is not None:
            items.append(pack_box(box_type, _pack_mp4_data(_MP4_INTEGER, number.to_bytes(size))))
    for name, values in tags.items():
        data = b"".join(_pack_mp4_data(_MP4_TEXT, value.encode()) for value in values)
        if name not in _MP4_TEXT_BOXES:
            # Taggers look the key up in lower case, and the others in upper case.
            label = name if name == "initialkey" else name.upper()
            namespace = pack_box(b"mean", b"\0\0\0\0com.apple.iTunes")
            data = namespace + pack_box(b"name", bytes(4) + label.encode()) + data
        items.append(pack_box(_MP4_TEXT_BOXES.get(name, b"----"), data))
    if cover := metadata.cover:
        image_type = _MP4_IMAGE_TYPES[f"{cover.media_type}"]
        items.append(pack_box(b"covr", _pack_mp4_data(image_type, cover.data)))
    handler = pack_box(b"hdlr", bytes(8) + b"mdirappl" + bytes(9))
    meta = pack_box(b"meta", bytes(4) + handler + pack_box(b"ilst", b"".join(items)))
    return pack_box(b"udta", meta)


def _iter_id3_frames(source_tags: Mapping[str, Sequence[str]]) -> Iterator[tuple[bytes, bytes]]:
    # Version 2.3 separates multiple values with a slash.
    tags = {name: "/".join(values) for name, values in source_tags.items()}
    for prefix in ("track", "disc"):
        if f"{prefix}number" in tags and f"{prefix}total" in tags:
            tags[f"{prefix}number"] += "/" + tags.pop(f"{prefix}total")
    if date := _ISO_DATE.match(tags.get("date", "")):
        del tags["date"]
        yield b"TYER", _encode_id3_text(date[1])
        if date[2]:
            yield b"TDAT", _encode_id3_text(date[3] + date[2])
    for name, text in tags.items():
        if name in _ID3_FRAMES:
            yield _ID3_FRAMES[name], _encode_id3_text(text)
        elif name in ("comment", "lyrics"):
            data = _encode_id3_text("", "\n".join(source_tags[name]))
            yield (b"COMM" if name == "comment" else b"USLT"), data[:1] + b"eng" + data[1:]
        else:
            yield b"TXXX", _encode_id3_text(name.upper(), text)


def _encode_id3_text(*strings: str) -> bytes:
    """Encode terminated strings after an encoding byte: 0 for Latin-1, 1 for UTF-16."""
    if all(map(str.isascii, strings)):
        return b"\0" + b"\0".join(map(str.encode, strings))
    return b"\1" + b"\0\0".join(string.encode("utf-16") for string in strings)


def _pack_mp4_data(data_type: int, value: bytes) -> bytes:
    return pack_box(b"data", struct.pack(">I4x", data_type) + value)


def _pop_integer(tags: dict[str, Sequence[str]], name: str, limit: int = 1 << 16) -> int | None:
    """Remove and return the tag `name` if it is a number under `limit`; otherwise leave it."""
    text = tags.get(name, [""])[0]
    if not _NUMBER.fullmatch(text) or (number := round(float(text))) >= limit:
        return None
    del tags[name]
    return number
