"""Audible edits of a recording, each of which makes a variant and not a copy.

Every edit takes samples of shape (channels, n), the sample rate, and a speech signal at that rate.
It returns the edited samples, or None where it does not apply to the recording.
"""

import numpy as np
from scipy import signal


def find_loudest_range(samples, length):
    """The slice of `length` samples that holds the most energy."""
    length = min(length, samples.shape[1] // 2)
    energy = np.cumsum((samples.astype(float) ** 2).sum(axis=0))
    start = int((energy[length:] - energy[:-length]).argmax())
    return slice(start, start + length)


def compute_rms(samples):
    return np.sqrt(np.mean(samples.astype(float) ** 2))


def add_bleep(samples, rate, _):
    edited, span = samples.copy(), find_loudest_range(samples, rate // 2)
    times = np.arange(span.stop - span.start) / rate
    edited[:, span] = compute_rms(samples[:, span]) * np.sin(2 * np.pi * 1000 * times)
    return edited


def mute_word(samples, rate, _):
    edited = samples.copy()
    edited[:, find_loudest_range(samples, round(0.3 * rate))] = 0
    return edited


def reverse_word(samples, rate, _):
    edited, span = samples.copy(), find_loudest_range(samples, round(0.3 * rate))
    edited[:, span] = samples[:, span][:, ::-1]
    return edited


def replace_second(samples, rate, _):
    edited, span = samples.copy(), find_loudest_range(samples, rate)
    edited[:, span] = np.roll(samples, samples.shape[1] // 2, axis=1)[:, span]
    return edited


def add_watermark(samples, _, speech):
    """One spoken word, 12 dB below the audio that it is mixed with."""
    edited, span = samples.copy(), find_loudest_range(samples, len(speech))
    word = speech[find_loudest_range(speech[None], span.stop - span.start)]
    span = slice(span.start, span.start + len(word))
    edited[:, span] += word * compute_rms(samples[:, span]) / compute_rms(word) / 4
    return edited


def apply_low_pass(samples, rate, _):
    if rate < 16_000:
        return None
    filtered = signal.sosfiltfilt(signal.butter(6, 4000, fs=rate, output="sos"), samples)
    return filtered if compute_rms(filtered - samples) > compute_rms(samples) / 100 else None


def add_reverb(samples, rate, _):
    """A decay of 60 dB in 1 s, mixed 12 dB below the dry signal."""
    response = np.random.default_rng(0).normal(size=rate) * 1000 ** (-np.arange(rate) / rate)
    wet = signal.fftconvolve(samples, response[None])[:, : samples.shape[1]]
    return samples + wet * compute_rms(samples) / compute_rms(wet) / 4


def saturate(samples, *_):
    return np.tanh(2 * samples / np.abs(samples).max())


def add_hi_hat(samples, rate, _):
    """A noise burst from 9 kHz up, 6 dB below the audio, unless the audio is as bright already."""
    if rate < 44_100:
        return None
    edited, span = samples.copy(), find_loudest_range(samples, rate // 10)
    noise = np.random.default_rng(0).normal(size=span.stop - span.start)
    high_pass = signal.butter(8, 9000, "high", fs=rate, output="sos")
    if compute_rms(signal.sosfilt(high_pass, samples[:, span])) > compute_rms(samples[:, span]) / 4:
        return None
    hat = signal.sosfilt(high_pass, noise)
    edited[:, span] += hat * compute_rms(samples[:, span]) / compute_rms(hat) / 2
    return edited


def swap_channels(samples, *_):
    is_stereo = (
        len(samples) == 2 and compute_rms(samples[0] - samples[1]) > compute_rms(samples) / 4
    )
    return samples[::-1] if is_stereo else None


def take_left_channel(samples, *_):
    return None if swap_channels(samples) is None else samples[:1]


EDITS = {
    "bleep": add_bleep,
    "muted word": mute_word,
    "reversed word": reverse_word,
    "replaced second": replace_second,
    "spoken watermark": add_watermark,
    "4 kHz low-pass": apply_low_pass,
    "reverb": add_reverb,
    "saturation": saturate,
    "hi-hat": add_hi_hat,
    "swapped channels": swap_channels,
    "left channel": take_left_channel,
}
