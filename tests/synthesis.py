"""Test signals, and an encoder for them that is independent of Earmark."""

from pathlib import Path

import av
import numpy as np

RATE = 22_050
CODECS = {
    ".wav": "pcm_s16le",
    ".aiff": "pcm_s16be",
    ".flac": "flac",
    ".mp3": "libmp3lame",
    ".m4a": "aac",
    ".opus": "libopus",
    ".ogg": "libopus",
    ".mka": "flac",
}


def make_time_axis(seconds, rate=RATE):
    return np.arange(round(seconds * rate)) / rate


def make_silence(seconds, rate=RATE):
    return np.zeros(round(seconds * rate), np.float32)


def make_tone(hz=440.0, seconds=0.5, rate=RATE, *, decay=0.0):
    t = make_time_axis(seconds, rate)
    partials = sum(np.sin(2 * np.pi * hz * k * t) / k for k in (1, 2, 3) if hz * k < rate / 2)
    return (0.3 * partials * np.exp(-decay * t)).astype(np.float32)


def make_noise(seconds=0.5, rate=RATE, *, seed=0, decay=0.0):
    t = make_time_axis(seconds, rate)
    noise = np.random.default_rng(seed).normal(0, 0.1, len(t))
    return (noise * np.exp(-decay * t)).astype(np.float32)


def make_chirp(low=300.0, high=3000.0, seconds=0.5, rate=RATE):
    hz = np.geomspace(low, high, round(seconds * rate))
    return (0.4 * np.sin(2 * np.pi * np.cumsum(hz) / rate) * np.hanning(len(hz))).astype(np.float32)


def write_audio(path, samples, rate=RATE, *, codec=None, layout=None, tags=None, container=None):
    """Write (n,) or (channels, n) samples with PyAV alone, in the format of the extension."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    samples = np.atleast_2d(samples).astype(np.float32)
    layout = layout or {1: "mono", 2: "stereo"}.get(len(samples), f"{len(samples)} channels")
    suffix = "." + path.name.rpartition(".")[2].lower()  # to `Path`, "...wav" has none
    codec = codec or CODECS[suffix]
    container = container or {".m4a": "mp4", ".mka": "matroska"}.get(suffix, suffix[1:])
    with path.open("wb") as file, av.open(file, "w", format=container) as output:
        output.metadata.update(tags or {})
        options = {"abr": "1"} if codec == "libmp3lame" else {}
        stream_rate = 48_000 if codec == "libopus" else rate
        stream = output.add_stream(codec, stream_rate, layout=layout, options=options)
        if codec in ("libmp3lame", "aac", "libopus"):
            stream.codec_context.bit_rate = 64_000 * len(samples)
        for first in range(0, samples.shape[1], 1 << 16):
            packed = np.ascontiguousarray(samples[:, first : first + (1 << 16)].T).reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(packed, "flt", layout)
            frame.sample_rate, frame.pts = rate, first
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path
