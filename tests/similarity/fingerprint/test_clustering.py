from collections import Counter

import numpy as np
import pytest
import soxr
from fingerprint_helpers import (
    SAMPLE_RATE,
    extract_fingerprint,
    make_bass_note,
    make_drum_hit,
    make_music,
)
from synthesis import make_chirp, make_noise, make_time_axis, make_tone, write_audio

from earmark.similarity.fingerprint import FingerprintExtractor, cluster_fingerprints
from earmark.similarity.fingerprint.clustering import merge_clusters
from earmark.similarity.fingerprint.extractor import HEADER_ROWS


def find_clusters(fingerprints, load_counts=None):
    def load(item_id):
        if load_counts is not None:
            load_counts[item_id] += 1
        return fingerprints[item_id]

    return cluster_fingerprints(enumerate(fingerprints), load)


def fingerprint_mel_power(mel):
    extractor = FingerprintExtractor()
    extractor.add_frames(mel)
    return extractor.finalize()


def test_cluster_fingerprints_returns_no_clusters_for_no_items():
    assert find_clusters([]) == []


def test_cluster_fingerprints_returns_sorted_caller_ids():
    fingerprints = {
        70: extract_fingerprint(make_drum_hit(0)),
        9: extract_fingerprint(make_drum_hit(1)),
        3: extract_fingerprint(make_drum_hit(0) / 2),
    }
    assert cluster_fingerprints(iter(fingerprints.items()), fingerprints.__getitem__) == [[3, 70]]


@pytest.mark.parametrize(
    "make_audio", [make_drum_hit, lambda seed: make_music(6, seed)], ids=["drum", "music"]
)
def test_cluster_fingerprints_clusters_copies_in_any_format_only(tmp_path, make_audio):
    samples = soxr.resample(make_audio(0), SAMPLE_RATE, 44_100)
    files = [
        write_audio(tmp_path / "plain.wav", samples, 44_100),
        write_audio(tmp_path / "quiet.mp3", samples / 4, 44_100),
        write_audio(tmp_path / "stereo.m4a", [samples, samples / 2], 44_100),
        write_audio(tmp_path / "late.opus", np.pad(samples, (12_345, 0)), 44_100),
        write_audio(tmp_path / "padded.flac", np.pad(make_audio(0), 7777), SAMPLE_RATE),
    ]
    assert find_clusters(
        [
            *map(extract_fingerprint, files),
            extract_fingerprint(make_audio(1)),
            extract_fingerprint(make_audio(2)),
        ]
    ) == [[0, 1, 2, 3, 4]]


def test_cluster_fingerprints_clusters_click_with_padded_copy():
    click = make_drum_hit(0, 0.02)
    fingerprints = [
        extract_fingerprint(click),
        extract_fingerprint(make_drum_hit(1, 0.02)),
        extract_fingerprint(np.pad(click, (60 * SAMPLE_RATE + 77, 0))),
    ]
    assert find_clusters(fingerprints) == [[0, 2]]


@pytest.mark.parametrize("harmonics", [1, 100])
def test_cluster_fingerprints_separates_bass_notes(harmonics):
    assert (
        find_clusters(
            [extract_fingerprint(make_bass_note(semitone, harmonics)) for semitone in range(25)]
        )
        == []
    )


def make_sustained_note(hz, seconds, *, tremolo=0.0, vibrato=0.0, rate=0):
    t = make_time_axis(seconds, SAMPLE_RATE)
    modulator = np.sin(2 * np.pi * rate * t)
    phase = 2 * np.pi * np.cumsum(hz * 2 ** (vibrato * modulator / 12)) / SAMPLE_RATE
    fades = np.minimum(1, 100 * np.minimum(t, seconds - t))
    wave = sum(np.sin(k * phase) / k for k in range(1, 9))
    return (0.3 * wave * fades * (1 + tremolo * modulator)).astype(np.float32)


@pytest.mark.parametrize("rate", [3, 8, 35])
@pytest.mark.parametrize(("hz", "seconds"), [(110, 0.5), (440, 2), (880, 5)])
def test_cluster_fingerprints_separates_modulated_notes(tmp_path, hz, seconds, rate):
    effects = [{}, {"tremolo": 0.2}, {"vibrato": 1}]
    notes = [make_sustained_note(hz, seconds, rate=rate, **effect) for effect in effects]
    padded = [soxr.resample(np.pad(note, 777), SAMPLE_RATE, 44_100) for note in notes[:2]]
    copies = [write_audio(tmp_path / f"{n}.mp3", note, 44_100) for n, note in enumerate(padded)]
    assert find_clusters([*map(extract_fingerprint, notes), *map(extract_fingerprint, copies)]) == [
        [0, 3],
        [1, 4],
    ]


def test_cluster_fingerprints_separates_tones_by_pitch_and_duration():
    shapes = [(hz, seconds) for hz in (100, 1000, 1060, 5000) for seconds in (0.1, 0.5, 0.65, 3)]
    assert (
        find_clusters(
            [extract_fingerprint(make_tone(hz, seconds, SAMPLE_RATE)) for hz, seconds in shapes]
        )
        == []
    )


def test_cluster_fingerprints_separates_similar_sweeps():
    shapes = [(400, 3000, 0.5), (440, 3000, 0.55), (424, 3180, 0.5), (400, 3000, 0.56)]
    sweeps = [make_chirp(*shape, SAMPLE_RATE) for shape in shapes]
    assert find_clusters(
        [*map(extract_fingerprint, sweeps), extract_fingerprint(np.pad(sweeps[0], 777) / 3)]
    ) == [[0, 4]]


def test_cluster_fingerprints_separates_adjacent_noise_segments():
    assert (
        find_clusters(
            [extract_fingerprint(part) for part in np.split(make_noise(180, SAMPLE_RATE), 3)]
        )
        == []
    )


@pytest.mark.parametrize(
    "kept", [slice(SAMPLE_RATE, None), slice(-SAMPLE_RATE)], ids=["start", "end"]
)
def test_cluster_fingerprints_separates_truncated_song(kept):
    song = make_music(120)
    assert find_clusters([extract_fingerprint(song), extract_fingerprint(song[kept])]) == []


def test_cluster_fingerprints_separates_song_with_replaced_segment():
    song = make_music(120)
    edit = song.copy()
    edit[50 * SAMPLE_RATE : 54 * SAMPLE_RATE] = make_music(4, seed=1)
    assert find_clusters(
        [
            extract_fingerprint(song),
            extract_fingerprint(edit),
            extract_fingerprint(np.pad(song, 999)),
        ]
    ) == [[0, 2]]


def test_cluster_fingerprints_loads_only_matching_items():
    rng, load_counts = np.random.default_rng(0), Counter()
    mels = rng.exponential(size=(3000, 40, 40)) * np.exp(rng.normal(size=(3000, 1, 40)))
    copies = mels[:200] * np.exp(rng.normal(0, 0.1, (200, 40, 40)))
    assert find_clusters([fingerprint_mel_power(mel) for mel in (*mels, *copies)], load_counts) == [
        [item_id, 3000 + item_id] for item_id in range(200)
    ]
    assert len(load_counts) == 400


def test_cluster_fingerprints_loads_each_of_many_copies_twice_at_most():
    load_counts = Counter()
    assert find_clusters([extract_fingerprint(make_drum_hit(0))] * 3000, load_counts) == [
        list(range(3000))
    ]
    assert load_counts.total() < 2 * 3000


def test_cluster_fingerprints_bounds_work_when_only_descriptors_match():
    rng, load_counts = np.random.default_rng(0), Counter()
    fingerprints = np.tile(extract_fingerprint(make_music(5)), (200, 1, 1))
    bits = fingerprints[:, HEADER_ROWS:, :3]
    bits[:] = rng.integers(256, size=bits.shape)
    assert find_clusters(list(fingerprints), load_counts) == []
    assert load_counts.total() <= 8 * 200


def test_merge_clusters_joins_clusters_that_share_an_id():
    assert merge_clusters([[5, 1], [7], [2, 3], [3, 9, 5], [8, 4], [1]]) == [
        [1, 2, 3, 5, 9],
        [4, 8],
        [7],
    ]
