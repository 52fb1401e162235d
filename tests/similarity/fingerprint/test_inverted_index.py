from collections import Counter

import numpy as np
import pytest
from fingerprint_helpers import SAMPLE_RATE, extract_fingerprint, make_music
from hypothesis import given
from hypothesis import strategies as st

from earmark.similarity.fingerprint.extractor import Fingerprint
from earmark.similarity.fingerprint.inverted_index import InvertedIndex
from earmark.similarity.fingerprint.shared_segments import find_shared_segments

SONG = make_music(30)


def parse_fingerprint(samples, *, query=False):
    return Fingerprint.from_bytes(extract_fingerprint(samples, query=query))


@given(seed=st.integers(0, 1000), hop_frames=st.sampled_from([2, 10]))
def test_find_alignments_matches_naive_version(seed, hop_frames):
    rng = np.random.default_rng(seed)
    # Few distinct values, so that hashes collide and differ in single bits of both key parts.
    values = np.array([0, 7, 15, 0x107, 0x10F, 0x800007, 0xFFFFFF, 0xFFFFFE], np.uint32)
    *items, query = (rng.choice(values, rng.integers(1, 30)) | 0x55000000 for _ in range(4))
    expected = Counter(
        (item, position - (row * hop_frames + 5) // 10)
        for item, hashes in enumerate(items)
        for position, stored in enumerate((hashes & 0xFFFFFF).tolist())
        for row, key in enumerate((query & 0xFFFFFF).tolist())
        if stored and key and (stored ^ key).bit_count() <= 1
    )
    indices, offsets, scores = InvertedIndex.from_hashes(items).find_alignments(query, hop_frames)
    alignments = set(zip(indices.tolist(), offsets.tolist(), strict=True))
    assert alignments == {key for key, votes in expected.items() if votes >= 2}
    assert np.array_equal(scores, np.sort(scores)[::-1])


def test_find_alignments_ranks_source_first_among_ten_hours():
    items = list(np.random.default_rng(0).integers(2**32, size=(100, 3600), dtype=np.uint32))
    index = InvertedIndex.from_hashes([*items, parse_fingerprint(SONG).hashes])
    query = parse_fingerprint(SONG[round(12.34 * SAMPLE_RATE) :][: 2 * SAMPLE_RATE], query=True)
    indices, offsets, _ = index.find_alignments(query.hashes, query.hop_frames)
    assert (indices[0], offsets[0]) == (100, pytest.approx(123.4, abs=1))


def test_find_alignments_skips_hashes_that_occur_everywhere():
    index = InvertedIndex.from_hashes([np.full(100_000, 0xF0F, np.uint32)])
    assert not len(index.find_alignments(np.full(50, 0xF0F, np.uint32), 2).scores)


@pytest.mark.parametrize("cut_seconds", [8.0, 8.05])
def test_find_shared_segments_marks_the_removed_section(cut_seconds):
    edit = np.delete(SONG, slice(10 * SAMPLE_RATE, round((10 + cut_seconds) * SAMPLE_RATE)))
    shared = find_shared_segments(parse_fingerprint(SONG), parse_fingerprint(edit))
    assert not shared.a_mask[112:170].any()
    assert shared.a_mask[:90].mean() > 0.9
    assert shared.a_mask[190:290].mean() > 0.8


def test_find_shared_segments_rejects_other_music_and_short_samples():
    song = parse_fingerprint(SONG)
    sampler = np.concatenate([SONG[: 5 * SAMPLE_RATE], make_music(25, seed=2)])
    assert find_shared_segments(song, parse_fingerprint(make_music(30, seed=1))) is None
    assert find_shared_segments(song, parse_fingerprint(sampler)) is None
