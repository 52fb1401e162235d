"""Random augmented views of corpus excerpts as waveforms, rendered a batch at a time."""

import csv
import math
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import soundfile
import torch
from torch import Tensor

SAMPLE_RATE = 48_000
#: The fraction of packs that is held out of training.
VALIDATION_FRACTION = 0.04
_MAX_EVENT_COUNT = 64


class Corpus:
    """The excerpts that `distill_corpus.py` wrote to `directory`: 350 MB of memory an hour."""

    def __init__(self, directory: Path) -> None:
        indexes = sorted(directory.glob("*.csv"))
        with ThreadPoolExecutor() as executor:
            shards = list(executor.map(self._decode_shard, indexes))
        rows, offset = [], 0
        for index, shard in zip(indexes, shards, strict=True):
            for path, start, length in csv.reader(index.read_text("utf-8").splitlines()):
                rows.append((path, offset + int(start), int(length)))
            offset += len(shard)
        self.paths = [row[0] for row in rows]
        self.samples = torch.cat(shards)
        self.starts, self.lengths = torch.tensor([row[1:] for row in rows]).T
        self.pack_ids = torch.tensor([hash_pack(path) for path in self.paths])
        self.is_validation = torch.tensor([is_validation_path(path) for path in self.paths])

    @staticmethod
    def _decode_shard(index_path: Path) -> Tensor:
        samples, _ = soundfile.read(index_path.with_suffix(".opus"), dtype="float32")
        return torch.from_numpy(samples).half()


def hash_pack(path: str) -> int:
    return zlib.crc32(path.split("/")[1].encode())


def is_validation_path(path: str) -> bool:
    """Return whether the pack of `path`, which is KIND/PACK/NAME, is held out of training."""
    return hash_pack(path) % 1000 < 1000 * VALIDATION_FRACTION


def sample_uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape)


def sample_log_uniform(low: float, high: float, *shape: int) -> Tensor:
    return sample_uniform(math.log(low), math.log(high), *shape).exp()


def sample_mask(probability: float, row_count: int) -> Tensor:
    """Return a column of booleans, each true with `probability`."""
    return torch.rand(row_count, 1) < probability


def sample_curves(row_count: int, knot_count: int, length: int) -> Tensor:
    """Return piecewise linear curves through standard normal knots."""
    knots = torch.randn(row_count, 1, knot_count)
    return torch.nn.functional.interpolate(knots, length, mode="linear", align_corners=True)[:, 0]


def normalize_rms(samples: Tensor) -> Tensor:
    return samples / (samples.square().mean(1, keepdim=True).sqrt() + 1e-6)


def render_events(corpus: Corpus, indices: Tensor, sample_count: int, repeat: Tensor) -> Tensor:
    """Play each excerpt at a random speed.

    Where `repeat`, a column, is true, the excerpt and its neighbors in its pack follow each other
    as a sequence of events: regular or irregular, and from a rattle to a sparse series.
    """
    count, shape = len(indices), (len(indices), _MAX_EVENT_COUNT)
    neighbors = indices[:, None] + torch.randint(-2, 3, shape) * sample_mask(0.6, count)
    neighbors = neighbors.clamp(0, len(corpus.paths) - 1)
    is_same_pack = corpus.pack_ids[neighbors] == corpus.pack_ids[indices, None]
    events = torch.where(is_same_pack, neighbors, indices[:, None])
    events[:, 0] = indices
    octave_deviation = torch.where(sample_mask(0.25, count), 0.55, 0.15)
    speeds = 2 ** (octave_deviation * torch.randn(count, 1) + 0.02 * torch.randn(shape))
    lengths = corpus.lengths[events]
    offsets = (lengths - 0.8 * sample_count * speeds).clamp(min=0) * torch.rand(shape)
    offsets *= sample_mask(0.8, count)
    durations = (lengths - offsets) / speeds

    irregular = durations + SAMPLE_RATE * sample_log_uniform(0.01, 1.2, count, 1) * (
        2 * torch.rand(shape)
    )
    period = (durations[:, :1] * sample_log_uniform(0.3, 4, count, 1)).clamp(2400, 60_000)
    regular = period * (1 + sample_log_uniform(0.003, 0.2, count, 1) * torch.randn(shape)).abs()
    intervals = torch.where(
        sample_mask(0.4, count) & (durations[:, :1] < 72_000), regular, irregular
    )
    intervals = torch.where(repeat, intervals, sample_count)
    onsets = intervals.cumsum(1) - intervals
    onsets[:, 0] = 0
    times = torch.arange(sample_count, dtype=torch.float32).expand(count, -1).contiguous()
    slots = (torch.searchsorted(onsets, times, right=True) - 1).clamp(min=0)

    # A sinusoidal change of speed gives glides, vibrato and Doppler shifts.
    frequency = sample_log_uniform(0.15, 6, count, 1) * (2 * math.pi / SAMPLE_RATE)
    depth = sample_log_uniform(0.01, 0.3, count, 1) * sample_mask(0.12, count) / frequency
    phase = sample_uniform(0, 2 * math.pi, count, 1)
    times = times + depth * torch.sin(frequency * times + phase)
    onsets = onsets + depth * torch.sin(frequency * onsets + phase)
    positions = (times - onsets.gather(1, slots)) * speeds.gather(1, slots)
    positions = (positions + offsets.gather(1, slots)).clamp(min=0)
    limits = (lengths - 1).float().gather(1, slots)
    is_playing = positions < limits
    positions = positions.minimum(limits)
    whole = positions.long() + corpus.starts[events].gather(1, slots)
    samples = corpus.samples[whole].float().lerp(corpus.samples[whole + 1].float(), positions % 1)
    gains = 10 ** (sample_uniform(0, 0.25, count, 1) * torch.randn(shape))
    return samples * is_playing * gains.gather(1, slots)


def modulate_amplitude(samples: Tensor) -> Tensor:
    """Give some rows a slow swell, and some a periodic modulation."""
    count, sample_count = samples.shape
    swell = sample_curves(count, 5, sample_count) * sample_mask(0.15, count)
    frequency = sample_log_uniform(0.7, 40, count, 1) * (2 * math.pi / SAMPLE_RATE)
    depth = sample_uniform(0.3, 2, count, 1) * sample_mask(0.05, count)
    return samples * (0.8 * swell + depth * torch.sin(frequency * torch.arange(sample_count))).exp()


def sample_frequency_responses(count: int, fft_size: int) -> Tensor:
    """Return random products of a room's response, an equalizer and a band-pass filter."""
    seconds = torch.arange(min(fft_size // 4, SAMPLE_RATE)) / SAMPLE_RATE
    decay = (-6.9 * seconds / sample_log_uniform(0.08, 2, count, 1)).exp()
    tail = normalize_rms(torch.randn(decay.shape) * decay) / len(seconds) ** 0.5
    frequencies = torch.fft.rfftfreq(fft_size, 1 / SAMPLE_RATE).clamp(min=20)
    damping = (1 + (frequencies / sample_log_uniform(1500, 12_000, count, 1)) ** 2).rsqrt()
    wet_gain = sample_log_uniform(0.08, 2, count, 1) * sample_mask(0.35, count)
    room = 1 + wet_gain * damping * torch.fft.rfft(tail, fft_size)

    log_frequency_bins = ((frequencies / 20).log2() * 25).long()
    deviation = sample_uniform(0, 0.8, count, 1) * sample_mask(0.7, count)
    curves = sample_curves(count, 7, 257) + 0.4 * sample_curves(count, 40, 257)
    equalizer = (deviation * curves).exp()[:, log_frequency_bins]
    low = sample_log_uniform(40, 900, count, 1) * sample_mask(0.25, count)
    high = torch.where(sample_mask(0.15, count), sample_log_uniform(1000, 12_000, count, 1), 1e6)
    band_pass = ((1 + (low / frequencies) ** 4) * (1 + (frequencies / high) ** 6)).rsqrt()
    return room * equalizer * band_pass


def render_views(corpus: Corpus, weights: Tensor, count: int, sample_count: int) -> Tensor:
    """Render `count` views of excerpts drawn in proportion to `weights`.

    Returns
    -------
    tensor, shape (count, sample_count)
        Audio at `SAMPLE_RATE`. A view that is shorter than `sample_count` ends in zeros.
    """
    indices = torch.multinomial(weights, count, replacement=True)
    is_short = corpus.lengths[indices, None] < 0.7 * sample_count
    is_one_shot = sample_count < 2 * SAMPLE_RATE
    repeat = is_short & sample_mask(0.15 if is_one_shot else 0.75, count)
    samples = render_events(corpus, indices, sample_count, repeat)
    samples = normalize_rms(modulate_amplitude(samples))

    # The first rows get a second source: usually a quiet background, sometimes an equal.
    mixed_count = max(1, round(count * (0.15 if is_one_shot else 0.4)))
    background_weights = weights * corpus.lengths.clamp(max=sample_count)
    others = torch.multinomial(background_weights, mixed_count, replacement=True)
    background = render_events(corpus, others, sample_count, sample_mask(0.9, mixed_count))
    samples[:mixed_count] += normalize_rms(background) * sample_log_uniform(0.02, 1, mixed_count, 1)

    fft_size = 3 << math.ceil(math.log2(sample_count * 1.25 / 3))
    spectra = torch.fft.rfft(samples, fft_size) * sample_frequency_responses(count, fft_size)
    slopes = sample_uniform(-1.1, -0.1, count, 1)
    noise = torch.randn_like(spectra) * (torch.arange(spectra.shape[1]) + fft_size / 800) ** slopes
    noise_gain = sample_log_uniform(0.003, 0.3, count, 1)
    noise_gain *= sample_mask(0.12 if is_one_shot else 0.4, count)
    spectra += noise * (noise_gain * spectra.norm(dim=1, keepdim=True) / noise.norm(dim=1)[:, None])
    samples = torch.fft.irfft(spectra, fft_size)[:, :sample_count]

    samples = samples / (samples.abs().amax(1, keepdim=True) + 1e-9)
    drive = sample_log_uniform(1, 8, count, 1)
    samples = torch.where(sample_mask(0.08, count), (drive * samples).tanh(), samples)
    samples = torch.where(sample_mask(0.02, count) & ~is_short, samples.flip(1), samples)
    fraction = torch.where(sample_mask(0.5, count), sample_uniform(0.5, 1, count, 1), 1)
    return samples * (torch.arange(sample_count) < fraction * sample_count)
