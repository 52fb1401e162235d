"""The tempo and pitch that sample editors store in WAV and AIFF chunks."""

import struct
from dataclasses import dataclass

from earmark.audio.riff import Chunks, read_chunk

# Flags, root note, beat count, meter and tempo.
_ACID = struct.Struct("<IH6xI4xf")
_ACID_ONE_SHOT, _ACID_HAS_ROOT_NOTE = 1, 2
# Unity note, pitch fraction and loop count.
_SMPL = struct.Struct("<12xII8xI4x")
# Apple Loops: beat count, and loop type (1 for a loop).
_BASC = struct.Struct(">4xI8xH")


@dataclass(frozen=True, slots=True)
class LoopMetadata:
    """Values that a file states, None where it states none. Editors often leave defaults there."""

    bpm: float | None = None
    beat_count: int | None = None
    is_one_shot: bool | None = None
    #: A MIDI note number, with a fraction if the file gives a fine tuning.
    root_note: float | None = None
    #: Whether a sampler is to repeat a part of the file.
    has_loop_points: bool | None = None


def read_loop_metadata(chunks: Chunks) -> LoopMetadata:
    """Parse the `acid`, `smpl` and `inst` chunks of WAV, and `basc` and `INST` of AIFF."""
    bpm = beat_count = is_one_shot = root_note = has_loop_points = None
    if len(body := read_chunk(chunks, b"basc", _BASC.size)) == _BASC.size:
        beat_count, loop_type = _BASC.unpack(body)
        is_one_shot = loop_type != 1
    if len(body := read_chunk(chunks, b"acid", _ACID.size)) == _ACID.size:
        flags, note, beat_count, tempo = _ACID.unpack(body)
        is_one_shot = bool(flags & _ACID_ONE_SHOT)
        bpm = round(tempo, 3) if not is_one_shot and 0 < tempo < 1000 else None
        root_note = note if flags & _ACID_HAS_ROOT_NOTE else None
    if body := read_chunk(chunks, b"inst", 1) or read_chunk(chunks, b"INST", 1):
        root_note = body[0]
    if len(body := read_chunk(chunks, b"smpl", _SMPL.size)) == _SMPL.size:
        note, fraction, loop_count = _SMPL.unpack(body)
        root_note, has_loop_points = note + fraction / 2**32, loop_count > 0
    if root_note is not None and not 0 < root_note < 128:
        root_note = None
    beat_count = None if is_one_shot else beat_count or None
    return LoopMetadata(bpm, beat_count, is_one_shot, root_note, has_loop_points)
