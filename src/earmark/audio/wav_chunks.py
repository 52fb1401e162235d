"""Copy the production chunks of a WAV file to a clip of it, with their positions adjusted."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from earmark.audio.riff import Chunks, iter_chunks, pack_chunk, read_chunk

# EBU Tech 3285: the version 2 loudness fields follow the time reference, version and UMID.
_BEXT_TIME_REFERENCE, _BEXT_LOUDNESS, _BEXT_MIN_SIZE = slice(338, 346), slice(412, 422), 602
_BEXT_VERSION_OFFSET, _BEXT_LOUDNESS_UNSET = 346, b"\xff\x7f" * 5
# ID, play order position, chunk ID, chunk start, block start and sample offset.
_CUE_POINT = struct.Struct("<II4sIII")
_SMPL_HEADER_SIZE = 36
# Cue point ID, type, first sample, last sample, fraction and play count.
_SMPL_LOOP = struct.Struct("<6I")
_IXML_TIMESTAMP = r"(?<=<{0}_{1}>)\s*\d+\s*(?=<)"
_IXML_TIMESTAMP_NAMES = ("TIMESTAMP_SAMPLES_SINCE_MIDNIGHT", "BWF_TIME_REFERENCE")
_IXML_SYNC_POINTS = re.compile(rb"<SYNC_POINT_LIST>.*</SYNC_POINT_LIST>", re.DOTALL)
_MAX_CHUNK_BYTES = 16 << 20


@dataclass(frozen=True, slots=True)
class SampleRange:
    """The samples of the source that a clip holds."""

    start: int
    length: int
    is_whole_file: bool

    def __contains__(self, position: int) -> bool:
        return self.start <= position <= self.start + self.length


def pack_production_chunks(chunks: Chunks, clip: SampleRange, *, keep_loudness: bool) -> bytes:
    """Serialize `bext`, `iXML`, `inst`, and the cue points and loops that lie inside `clip`."""
    bext, ixml, cue, smpl, inst, acid = (
        read_chunk(chunks, chunk_id, _MAX_CHUNK_BYTES)
        for chunk_id in (b"bext", b"iXML", b"cue ", b"smpl", b"inst", b"acid")
    )
    cue_points = list(_iter_cue_points(cue, clip))
    labels = b"".join(_iter_cue_labels(chunks, cue_points, clip))
    bodies = {
        b"bext": bext and _shift_bext(bext, clip.start, keep_loudness and clip.is_whole_file),
        b"iXML": _shift_ixml(ixml, clip),
        b"cue ": b"".join([struct.pack("<I", len(cue_points)), *cue_points]) if cue_points else b"",
        b"LIST": labels and b"adtl" + labels,
        b"smpl": _shift_loops(smpl, clip) if len(smpl) >= _SMPL_HEADER_SIZE else b"",
        b"inst": inst,
        # Its beat count describes the whole file.
        b"acid": acid if clip.is_whole_file else b"",
    }
    return b"".join(pack_chunk(chunk_id, body) for chunk_id, body in bodies.items() if body)


def _shift_bext(body: bytes, start: int, keep_loudness: bool) -> bytes:
    bext = bytearray(body.ljust(_BEXT_MIN_SIZE, b"\0"))
    time_reference = int.from_bytes(bext[_BEXT_TIME_REFERENCE], "little") + start
    bext[_BEXT_TIME_REFERENCE] = (time_reference % 2**64).to_bytes(8, "little")
    if bext[_BEXT_VERSION_OFFSET] >= 2 and not keep_loudness:
        bext[_BEXT_LOUDNESS] = _BEXT_LOUDNESS_UNSET
    return bytes(bext)


def _shift_ixml(document: bytes, clip: SampleRange) -> bytes:
    """Advance the two copies of the time reference, each stored as two 32-bit halves."""
    document = document.partition(b"\0")[0]
    for name, suffixes in zip(_IXML_TIMESTAMP_NAMES, (("HI", "LO"), ("HIGH", "LOW")), strict=True):
        patterns = [re.compile(_IXML_TIMESTAMP.format(name, each).encode()) for each in suffixes]
        high, low = (pattern.search(document) for pattern in patterns)
        if low and clip.start:
            timestamp = (int(high[0][:20]) << 32 if high else 0) + int(low[0][:20]) + clip.start
            for pattern, half in zip(patterns, divmod(timestamp, 1 << 32), strict=True):
                document = pattern.sub(b"%d" % half, document)
    # Sync points repeat the cue points, at positions in the source.
    return _IXML_SYNC_POINTS.sub(b"", document) if clip.start else document


def _iter_cue_points(body: bytes, clip: SampleRange) -> Iterator[bytes]:
    for cue_id, *_, position in _unpack_records(_CUE_POINT, body[4:], body[:4]):
        if position in clip:
            position -= clip.start
            yield _CUE_POINT.pack(cue_id, position, b"data", 0, 0, position)


def _iter_cue_labels(chunks: Chunks, cue_points: list[bytes], clip: SampleRange) -> Iterator[bytes]:
    """Yield the labels, notes and regions of `cue_points`. Regions end with the clip at most."""
    positions = {point[:4]: _CUE_POINT.unpack(point)[-1] for point in cue_points}
    for chunk_id, body in chunks:
        if chunk_id != b"LIST" or body.read_at(0, 4) != b"adtl":
            continue
        for label_id, label in iter_chunks(body.slice(4), max_count=3 * 2**16):
            data = label.read_at(0, _MAX_CHUNK_BYTES)
            if data[:4] not in positions:
                continue
            if label_id == b"ltxt":
                length = min(int.from_bytes(data[4:8], "little"), clip.length - positions[data[:4]])
                data = data[:4] + struct.pack("<I", length) + data[8:]
            yield pack_chunk(label_id, data)


def _shift_loops(body: bytes, clip: SampleRange) -> bytes:
    records = _unpack_records(_SMPL_LOOP, body[_SMPL_HEADER_SIZE:], body[28:32])
    loops = [
        _SMPL_LOOP.pack(cue_id, loop_type, first - clip.start, last - clip.start, *rest)
        for cue_id, loop_type, first, last, *rest in records
        if first in clip and last in clip
    ]
    return body[:28] + struct.pack("<II", len(loops), 0) + b"".join(loops)


def _unpack_records(
    record: struct.Struct, data: bytes, count_field: bytes
) -> list[tuple[int, ...]]:
    count = min(int.from_bytes(count_field, "little"), len(data) // record.size)
    return list(record.iter_unpack(data[: count * record.size]))
