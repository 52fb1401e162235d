"""Render an excerpt of any source as a WAV file that every browser plays."""

import io
from dataclasses import replace

import numpy as np

from earmark.audio.channel_layout import get_downmix, get_layout
from earmark.audio.decoder import open_audio
from earmark.audio.encoder import EncoderSettings, encode_blocks
from earmark.audio.formats import FORMATS
from earmark.audio.resampling import resample
from earmark.audio.source import Source
from earmark.errors import AudioError, UsageError
from earmark.time_span import check_time_range

PLAYBACK_RATE, MAX_PLAYBACK_SECONDS = 48_000, 60
_STEREO_WAV = replace(FORMATS["wav"], max_channels=2)
# Lossy codecs overshoot full scale a little. Above this peak, floats are normalized, not clipped.
_MAX_CLIPPED_PEAK = 2.0


def render_playback_wav(source: Source, start: float, end: float) -> bytes:
    """Return `source` from `start` to `end` seconds as 16-bit, 48 kHz, mono or stereo WAV."""
    check_time_range(start, end)
    if end > start + MAX_PLAYBACK_SECONDS:
        raise UsageError(
            f"invalid time range: start={start:g}, end={end:g}; "
            f"playback takes at most {MAX_PLAYBACK_SECONDS} s"
        )
    with open_audio(source) as reader:
        reader.allow_inexact_seek = True
        layout, downmix = get_downmix(get_layout(reader), _STEREO_WAV)
        blocks = [b if downmix is None else downmix @ b for b in reader.iter_blocks(start, end)]
    if not blocks:
        raise AudioError(f"no audio after {start:g} s")
    samples = np.concatenate(blocks, axis=1)
    if (peak := np.abs(samples).max()) > _MAX_CLIPPED_PEAK:
        samples /= peak
    file = io.BytesIO()
    settings = EncoderSettings(_STEREO_WAV, PLAYBACK_RATE, layout, "s16le")
    encode_blocks([resample(samples, reader.rate, PLAYBACK_RATE)], file, settings)
    return file.getvalue()
