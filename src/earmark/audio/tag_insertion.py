"""Insert serialized tags into a file that `encode_blocks` has just written."""

import os
import re
import shutil
import struct
from typing import BinaryIO

from earmark.audio import ogg
from earmark.audio.clip_metadata import ClipMetadata
from earmark.audio.mp4 import make_faststart
from earmark.audio.riff import pack_chunk, read_chunks
from earmark.audio.tag_writer import (
    pack_flac_picture,
    pack_id3,
    pack_mp4_tags,
    pack_vorbis_comment,
    pack_wav_tags,
)
from earmark.fileio.file_slice import FileSlice

type _Parts = list[bytes | FileSlice]

_FLAC_STREAMINFO_END = 42
_FLAC_VORBIS_COMMENT, _FLAC_PICTURE, _FLAC_LAST_BLOCK = 4, 6, 0x80
# FLAC stores a channel layout other than its defaults in this comment.
_FLAC_CHANNEL_MASK = re.compile(rb"(WAVEFORMATEXTENSIBLE_CHANNEL_MASK)=(0x[0-9a-fA-F]+)")


def pack_opus_header(metadata: ClipMetadata) -> bytes:
    """Serialize the comment header of an Opus file, for which the encoder must reserve space."""
    return b"OpusTags" + pack_vorbis_comment(metadata, include_cover=True)


def copy_with_tags(
    encoded: BinaryIO, output: BinaryIO, format_name: str, metadata: ClipMetadata, wav_chunks: bytes
) -> None:
    """Copy the untagged file `encoded` to `output` with `metadata`, and `wav_chunks` if WAV."""
    file = FileSlice(encoded, 0, encoded.seek(0, os.SEEK_END))
    parts: _Parts = [file]
    match format_name:
        case "mp3":
            parts = [pack_id3(metadata), file]
        case "m4a":
            parts = make_faststart(file, pack_mp4_tags(metadata))
        case "flac":
            parts = _replace_flac_blocks(file, metadata)
        case "wav":
            parts = _insert_wav_chunks(file, wav_chunks, pack_wav_tags(metadata))
        case "opus":
            ogg.overwrite_second_packet(encoded, pack_opus_header(metadata))
    for part in parts:
        if isinstance(part, bytes):
            output.write(part)
        else:
            shutil.copyfileobj(part, output)


def _replace_flac_blocks(file: FileSlice, metadata: ClipMetadata) -> _Parts:
    offset, is_last, tags = _FLAC_STREAMINFO_END, False, dict(metadata.tags)
    while not is_last:
        header = file.read_at(offset, 4)
        size, is_last = int.from_bytes(header[1:]), header[0] >= _FLAC_LAST_BLOCK
        if mask := _FLAC_CHANNEL_MASK.search(file.read_at(offset + 4, size)):
            tags[mask[1].decode()] = [mask[2].decode()]
        offset += 4 + size
    blocks = [(_FLAC_PICTURE, pack_flac_picture(metadata.cover))] if metadata.cover else []
    comment = pack_vorbis_comment(ClipMetadata(tags), include_cover=False)
    blocks.append((_FLAC_VORBIS_COMMENT | _FLAC_LAST_BLOCK, comment))
    packed = (bytes([block_type]) + len(body).to_bytes(3) + body for block_type, body in blocks)
    return [file.slice(0, _FLAC_STREAMINFO_END), *packed, file.slice(offset)]


def _insert_wav_chunks(file: FileSlice, before_data: bytes, after_data: bytes) -> _Parts:
    """Rebuild a WAV or RF64 file around its data chunk, without FFmpeg's own INFO list."""
    *header_chunks, (_, data) = read_chunks(file)
    header = bytearray(file.read_at(0, 12))
    for chunk_id, body in header_chunks:
        if chunk_id != b"LIST":
            header += pack_chunk(chunk_id, body.read())
    header += before_data + file.read_at(data.start - 8, 8)
    trailer = bytes(data.size % 2) + after_data
    riff_size = len(header) - 8 + data.size + len(trailer)
    if header.startswith(b"RF64"):
        header[20:28] = struct.pack("<Q", riff_size)
    else:
        header[4:8] = struct.pack("<I", min(riff_size, 0xFFFF_FFFF))
    return [bytes(header), data, trailer]
