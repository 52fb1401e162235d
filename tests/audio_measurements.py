"""Reference decoding and measurements that are independent of Earmark."""

import io
import os

import av
import numpy as np
from scipy import signal


def decode_audio(file):
    """All the samples of a path or of bytes, as (channels, n) floats, and their rate."""
    with av.open(io.BytesIO(file) if isinstance(file, bytes) else os.fspath(file)) as container:
        frames = list(container.decode(audio=0))
    converter = av.AudioResampler("dbl")
    packed = [out.to_ndarray() for frame in [*frames, None] for out in converter.resample(frame)]
    channels = frames[0].layout.nb_channels
    return np.concatenate(packed, axis=1).reshape(-1, channels).T, frames[0].sample_rate


def measure_duration(file):
    samples, rate = decode_audio(file)
    return samples.shape[1] / rate


def find_clip_offset(clip, source, *, near=None):
    """The time in `source` at which `clip` begins. Both are (samples, rate), as `decode` gives."""
    (clip_samples, clip_rate), (samples, rate) = clip, source
    clip_samples = signal.resample_poly(clip_samples.mean(axis=0), rate, clip_rate)
    first = 0 if near is None else max(0, round((near - 2) * rate))
    last = None if near is None else first + len(clip_samples) + 4 * rate
    search_region = np.pad(samples[:, first:last].mean(axis=0), rate)
    return (first + signal.correlate(search_region, clip_samples, "valid").argmax()) / rate - 1


def measure_true_peak(samples):
    """In dB, oversampled eight times."""
    return 20 * np.log10(np.abs(signal.resample_poly(samples, 8, 1, axis=1)).max())


def measure_integrated_loudness(samples, rate):
    """Integrated loudness of mono or stereo in LUFS, as ITU-R BS.1770 specifies it for 48 kHz."""
    samples = signal.resample_poly(samples, 48_000, rate, axis=1)
    shelf = [1.53512486, -2.69169619, 1.19839281], [1, -1.69065929, 0.73248077]
    high_pass = [1, -2, 1], [1, -1.99004745, 0.99007225]
    energy = (signal.lfilter(*high_pass, signal.lfilter(*shelf, samples)) ** 2).sum(axis=0)
    blocks = np.array([energy[i : i + 19_200].mean() for i in range(0, len(energy) - 19_199, 4800)])
    blocks = blocks[blocks > 10 ** ((-70 + 0.691) / 10)]
    return -0.691 + 10 * np.log10(blocks[blocks > blocks.mean() / 10].mean())
