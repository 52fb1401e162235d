import numpy as np
import pytest
import soxr
from fingerprint_helpers import (
    SAMPLE_RATE,
    extract_fingerprint,
    make_drum_hit,
    make_music,
    wrap_fingerprint,
)
from hypothesis import given
from hypothesis import strategies as st
from synthesis import make_noise, make_silence, make_tone, write_audio

from earmark.similarity.base import Match, Query
from earmark.similarity.description import DescriptionBatch
from earmark.similarity.fingerprint import (
    MAX_SIMILARITY_SCORE,
    SAME_RECORDING,
    find_matches,
    rerank_exact_matches,
)

SONGS = [make_music(20, seed) for seed in range(3)]
RIFF = make_music(2, seed=9)
# The riff starts at 1, 6 and 11 s.
LOOPED = np.concatenate(
    [part for seed in (5, 6, 7) for part in (make_music(1, seed), RIFF, make_music(2, 10 * seed))]
)


@pytest.fixture(scope="module")
def songs():
    return [extract_fingerprint(song) for song in SONGS]


def extract_query(samples):
    return extract_fingerprint(samples, query=True)


@given(first=st.integers(0, 17 * SAMPLE_RATE), seconds=st.sampled_from([1.5, 3]))
def test_find_matches_locates_excerpt_within_20_ms(songs, first, seconds):
    [match] = find_matches(
        extract_query(0.3 * SONGS[1][first:][: int(seconds * SAMPLE_RATE)]), songs, per_item=5
    )
    assert match.item_index == 1
    assert match.start == pytest.approx(first / SAMPLE_RATE, abs=0.02)
    assert match.end == pytest.approx(first / SAMPLE_RATE + seconds, abs=0.03)


@pytest.mark.parametrize("suffix", [".mp3", ".m4a", ".opus"])
def test_find_matches_locates_lossy_excerpt(songs, tmp_path, suffix):
    samples = soxr.resample(SONGS[2][7 * SAMPLE_RATE : 10 * SAMPLE_RATE], SAMPLE_RATE, 48_000)
    excerpt = write_audio(tmp_path / f"excerpt{suffix}", samples, 48_000)
    [match] = find_matches(extract_query(excerpt), songs)
    assert (match.item_index, match.start) == (2, pytest.approx(7, abs=0.02))


def test_find_matches_includes_leading_silence_in_start(songs):
    padded = np.concatenate(
        [
            make_silence(1, SAMPLE_RATE),
            SONGS[0][5 * SAMPLE_RATE : 8 * SAMPLE_RATE],
            make_silence(2, SAMPLE_RATE),
        ]
    )
    [match] = find_matches(extract_query(padded), songs)
    assert (match.item_index, match.start) == (0, pytest.approx(4, abs=0.02))


def test_find_matches_locates_faded_excerpt(songs):
    fades = np.interp(np.arange(8 * SAMPLE_RATE) / SAMPLE_RATE, [0, 1, 7, 8], [0, 1, 1, 0])
    [match] = find_matches(
        extract_query(SONGS[0][5 * SAMPLE_RATE : 13 * SAMPLE_RATE] * fades), songs
    )
    assert (match.item_index, match.start) == (0, pytest.approx(5, abs=0.02))


def test_find_matches_rejects_other_music(songs):
    assert find_matches(extract_query(make_music(3, seed=4)), songs) == []


def test_find_matches_rejects_other_steady_tone():
    assert (
        find_matches(
            extract_query(make_tone(440, 3, SAMPLE_RATE)),
            [extract_fingerprint(make_tone(500, 10, SAMPLE_RATE))],
        )
        == []
    )


def test_find_matches_rejects_note_with_faster_decay():
    slow, fast = (make_tone(440, 1, SAMPLE_RATE, decay=decay) for decay in (5, 8))
    assert find_matches(extract_query(slow), [extract_fingerprint(fast)]) == []


@pytest.mark.parametrize("seconds", [0.02, 0.1, 0.5, 3])
@given(padding=st.integers(0, SAMPLE_RATE))
def test_find_matches_finds_copy_of_any_duration(seconds, padding):
    performances = [make_drum_hit(seed, seconds) for seed in range(4)]
    performances[2] = np.pad(0.25 * performances[2], (padding, SAMPLE_RATE // 2))
    [match] = find_matches(
        extract_query(make_drum_hit(2, seconds)),
        [extract_fingerprint(performance) for performance in performances],
    )
    assert (match.item_index, match.start) == (2, pytest.approx(padding / SAMPLE_RATE, abs=0.005))


def test_find_matches_clips_times_to_reference():
    [match] = find_matches(
        extract_query(np.pad(make_drum_hit(0), SAMPLE_RATE)),
        [extract_fingerprint(make_drum_hit(0))],
    )
    assert (match.start, match.end) == (0, pytest.approx(0.4, abs=0.011))


def test_find_matches_ranks_copy_before_excerpt_source(songs):
    part = SONGS[0][: 4 * SAMPLE_RATE]
    assert [
        match.item_index
        for match in find_matches(extract_query(part), [*songs, extract_fingerprint(part)])
    ] == [3, 0]


def test_find_matches_limits_positions_of_long_loop():
    noisy = LOOPED + make_noise(len(LOOPED) / SAMPLE_RATE, SAMPLE_RATE, seed=99) / 30
    matches = find_matches(
        extract_query(RIFF), [extract_fingerprint(np.tile(RIFF, 600)), extract_fingerprint(noisy)]
    )
    assert [match.item_index for match in matches] == [0, 1]


def test_find_matches_accepts_stored_fingerprint_as_query(songs):
    [match] = find_matches(
        extract_fingerprint(SONGS[1][5 * SAMPLE_RATE + 700 : 9 * SAMPLE_RATE]), songs
    )
    assert (match.item_index, match.start) == (1, pytest.approx(5.04, abs=0.06))


def rerank(similar=(), verifier=lambda _: "copy", **options):
    batch = DescriptionBatch.from_descriptions(
        [
            wrap_fingerprint(extract_fingerprint(SONGS[0])),
            wrap_fingerprint(extract_fingerprint(LOOPED)),
        ]
    )
    return rerank_exact_matches(
        Query([wrap_fingerprint(extract_query(RIFF))], verifier=verifier, **options),
        batch,
        similar,
        aspects=["pitch"],
    )


def get_starts(matches):
    return sorted(round(match.start, 1) for match in matches)


def make_similar_match(item_index, start, more=0):
    return Match(item_index, start, start + 1, 0.8, {}, {}, "related", more)


def test_rerank_exact_matches_returns_every_repeat():
    matches = rerank(per_file=5)
    assert get_starts(matches) == [1, 6, 11]
    for match in matches:
        assert match.verdict == SAME_RECORDING
        assert MAX_SIMILARITY_SCORE < match.score == match.aspects["pitch"] <= 1


def test_rerank_exact_matches_skips_excluded_segment():
    assert get_starts(rerank(per_file=2, excluded=[(1, 6, 8)])) == [1, 11]


def test_rerank_exact_matches_replaces_overlapping_similar_matches():
    matches = rerank(
        [make_similar_match(0, 4), make_similar_match(1, 6.5), make_similar_match(1, 14)],
        per_file=5,
    )
    assert get_starts(matches[:3]) == [1, 6, 11]
    assert matches[3:] == [make_similar_match(0, 4), make_similar_match(1, 14)]


def test_rerank_exact_matches_respects_limits_and_counts_omitted_matches():
    [match] = rerank([make_similar_match(0, 4), make_similar_match(1, 14, more=3)], top=1)
    assert (match.item_index, match.verdict, match.more) == (1, SAME_RECORDING, 4)


def test_rerank_exact_matches_ranks_verified_repeat_before_variants():
    matches = rerank(verifier=lambda m: "copy" if m.start > 10 else "variant", per_file=2)
    assert [match.verdict for match in matches] == [SAME_RECORDING, "variant"]
    assert get_starts(matches[:1]) == [11]


def test_rerank_exact_matches_keeps_similarity_score_of_variant():
    similar = [make_similar_match(0, 4), *(make_similar_match(1, start) for start in (1, 6, 11))]
    first, second = rerank(similar, verifier=lambda _: "variant")
    assert (first.item_index, first.verdict, first.score) == (1, "variant", 0.8)
    assert second == similar[0]


def test_rerank_exact_matches_drops_unrelated_matches():
    similar = [make_similar_match(0, 4)]
    assert rerank(similar, verifier=lambda _: "unrelated") == similar


def test_rerank_exact_matches_claims_nothing_without_verifier():
    first, _ = rerank([make_similar_match(0, 4)], verifier=None)
    assert (first.item_index, first.verdict, first.score) == (1, "very close", MAX_SIMILARITY_SCORE)
