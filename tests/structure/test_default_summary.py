import tracemalloc
from functools import cache
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from song_synthesis import RATE, VERSE_LEVEL, synthesize_song
from synthesis import make_noise, make_silence, make_tone

from earmark.evaluation.overlap import f_measure, frame_f, in_chorus, overlap, start_error
from earmark.evaluation.segmentation import compute_boundary_f, compute_frame_accuracy
from earmark.previews.api import LOW_CONFIDENCE
from earmark.structure.base import SECTION_LABELS, LengthRange, Section
from earmark.structure.default import DefaultSummary
from earmark.time_span import Span

get_song = cache(synthesize_song)
LABELS = {"I": "intro", "V": "verse", "C": "chorus", "B": "bridge", "O": "outro"}


def summarize_samples(samples, length="auto", top=1, **options):
    blocks = np.array_split(samples, 1 + len(samples) // 50_000)
    return DefaultSummary(**options).summarize(blocks, length=LengthRange.parse(length), top=top)


def get_duration(span):
    return span.end - span.start


def measure_distances(times, references):
    return np.abs(np.subtract.outer(np.asarray(times), references)).min(axis=-1)


def assert_sections_are_consistent(result, duration):
    sections = result.sections
    assert (sections[0].start, sections[-1].end) == (0, pytest.approx(duration, abs=1e-6))
    assert [s.end for s in sections[:-1]] == [s.start for s in sections[1:]]
    assert min(map(get_duration, sections)) > 0
    assert {section.label for section in sections} <= set(SECTION_LABELS)
    assert result.repeats == tuple(Span(s.start, s.end) for s in sections if s.label == "chorus")
    assert bool(result.repeats) == (result.confidence > 0)


SONGS = {
    "default form": {},
    "modulation by a tone": {"last_key": 2},
    "modulation by a semitone": {"last_key": 1, "form": "IVCVCBC"},
    "tempo drift": {"drift": 0.1},
    "chorus first": {"form": "CVCVCBC"},
    "exact repeats": {"exact": True},
    "only exact repeats": {"exact": True, "form": "VCVCVC"},
    "one chord sequence": {"one_loop": True},
    "long silences": {"form": "_IVCV_CBC_"},
}


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("kind", SONGS)
def test_summarize_finds_every_chorus(kind, seed):
    song = synthesize_song(seed=seed, **SONGS[kind])
    result = summarize_samples(song.samples)
    assert f_measure(result.preview, song.choruses) > 0.85
    # With nothing but exact repeats, the start can be late by one bar.
    tolerance = song.beats[4] + 0.02 if kind == "only exact repeats" else 2
    assert start_error(result.preview, song.choruses) < tolerance
    assert measure_distances(result.preview.start, song.beats) < 0.02
    assert min(f_measure(chorus, result.repeats) for chorus in song.choruses) > 0.8
    assert frame_f(result.repeats, song.choruses) > 0.85
    assert result.preview in result.repeats
    assert result.confidence > 0.4
    assert_sections_are_consistent(result, len(song.samples) / RATE)


def test_summarize_labels_sections_with_boundaries_on_downbeats():
    song = get_song(seed=1)
    sections = summarize_samples(song.samples).sections
    expected = [Section(span.start, span.end, LABELS[letter]) for letter, span in song.sections]
    assert compute_frame_accuracy(sections, expected) > 0.8
    assert compute_boundary_f(sections, expected, tolerance=0.02) > 0.85
    assert measure_distances([s.start for s in sections], song.beats[::4]).max() < 0.02


def test_summarize_labels_long_silences():
    song = get_song("_IVCV_CBC_")
    silences = [s for s in summarize_samples(song.samples).sections if s.label == "silence"]
    assert list(map(get_duration, silences)) == pytest.approx([60] * 3, abs=0.3)


@pytest.mark.parametrize(("drift", "skipped_beats"), [(0, 0), (0, 1.5), (0.02, 0)])
def test_summarize_builds_beat_grid(drift, skipped_beats):
    song = synthesize_song(drift=drift) if drift else get_song()
    offset = round(skipped_beats * song.beats[1] * RATE)
    result, beats = summarize_samples(song.samples[offset:]), song.beats - offset / RATE
    assert result.bpm == pytest.approx(60 / np.diff(beats).mean(), rel=0.01)
    assert (len(result.beat_grid) == 1) == (drift == 0)
    grid_beats = [time for segment in result.beat_grid for time in segment.beats]
    downbeats = [time for segment in result.beat_grid for time in segment.downbeats]
    assert measure_distances(beats[4:], grid_beats).max() < 0.04
    assert measure_distances(beats[4::4], downbeats).max() < 0.04
    assert len(downbeats) == pytest.approx(len(beats) / 4, abs=1)


def test_summarize_reports_no_tempo_or_key_for_noise():
    result = summarize_samples(make_noise(40, RATE))
    assert (result.bpm, result.key, result.beat_grid) == (None, None, ())


def test_summarize_is_more_confident_of_louder_chorus():
    song = get_song("VCVCVC")
    flat = song.samples.copy()
    for chorus in song.choruses:
        flat[round(chorus.start * RATE) : round(chorus.end * RATE)] *= VERSE_LEVEL
    assert summarize_samples(song.samples).confidence > summarize_samples(flat).confidence + 0.02


WITHOUT_CHORUS = {
    "no repeats": lambda: get_song("IVCBDEFG").samples,
    "noise": lambda: make_noise(90, RATE),
    "2 s loop": lambda: np.resize(get_song().samples[30 * RATE : 32 * RATE], 120 * RATE),
    "8 s loop": lambda: np.resize(get_song().samples[30 * RATE : 38 * RATE], 120 * RATE),
}


@pytest.mark.parametrize("kind", WITHOUT_CHORUS)
def test_summarize_reports_no_chorus(kind):
    result = summarize_samples(WITHOUT_CHORUS[kind]())
    assert (result.confidence, result.repeats) == (0, ())
    assert get_duration(result.preview) == pytest.approx(20)


def make_melody(notes, count, seed=0):
    pitches = 220 * 2 ** (np.random.default_rng(seed).choice(notes, count) / 12)
    return np.concatenate([make_tone(hz, 0.25, RATE, decay=3) for hz in pitches])


SCALE = [0, 2, 3, 5, 7, 8, 10, 12, 14, 15]


def test_summarize_selects_typical_segment_of_random_melody():
    parts = make_melody([1, 6, 13, 18], 80), make_melody(SCALE, 200), make_melody([4, 9, 11], 80)
    result = summarize_samples(np.concatenate(parts))
    assert result.confidence < LOW_CONFIDENCE
    assert in_chorus(result.preview, [Span(20, 70)]) > 0.95


def test_summarize_without_chorus_avoids_quiet_ending():
    result = summarize_samples(
        np.r_[make_melody(range(24), 120), make_melody(range(24), 240, 1) / 8]
    )
    assert result.repeats == ()
    assert in_chorus(result.preview, [Span(0, 30)]) > 0.95


@pytest.mark.parametrize(
    ("length", "duration"), [("auto", 0.01), ("auto", 15), (30, 29), ("20-50", 19)]
)
def test_summarize_returns_short_audio_whole(length, duration):
    samples = get_song().samples[: round(duration * RATE)]
    assert summarize_samples(samples, length, top=3).preview == Span(0, len(samples) / RATE)


@pytest.mark.parametrize(
    ("options", "bar_count"), [({}, 2), ({"lead_in": 0}, 0), ({"lead_in": 10}, 4)]
)
def test_summarize_leads_in_by_whole_bars_up_to_limit(options, bar_count):
    song = get_song()
    preview = summarize_samples(song.samples, 30, **options).preview
    assert get_duration(preview) == pytest.approx(30)
    assert overlap(preview, song.choruses) > 0.99
    expected = [chorus.start - bar_count * song.beats[4] for chorus in song.choruses]
    assert measure_distances(preview.start, expected) < 0.02


def test_summarize_starts_short_preview_with_chorus():
    song = get_song()
    preview = summarize_samples(song.samples, 8).preview
    assert get_duration(preview) == pytest.approx(8)
    assert start_error(preview, song.choruses) < 2


def test_summarize_clamps_chorus_to_length_range():
    samples = get_song().samples
    assert summarize_samples(samples, "10-50").preview == summarize_samples(samples).preview
    assert get_duration(summarize_samples(samples, "25-50").preview) == pytest.approx(25)


@pytest.mark.parametrize("form", ["IV_CV_CB_CB", "IVC_VC_BC_"])
def test_summarize_keeps_silence_out_of_preview(form):
    song = synthesize_song(form)
    preview = summarize_samples(song.samples, 30).preview
    assert in_chorus(preview, [span for _, span in song.sections]) > 0.97


def test_summarize_selects_other_sections_as_alternatives():
    song = get_song()
    result = summarize_samples(song.samples, top=3)
    letters = [
        max(song.sections, key=lambda section: in_chorus(preview, [section[1]]))[0]
        for preview in (result.preview, *result.alternatives)
    ]
    assert sorted(letters) == ["B", "C", "V"]


def test_summarize_is_invariant_to_block_size_and_gain():
    samples = get_song().samples
    quiet = DefaultSummary().summarize([samples / 64], length=None)
    result = summarize_samples(samples)
    assert result == summarize_samples(samples)
    times = [[(s.start, s.end) for s in (each.preview, *each.sections)] for each in (quiet, result)]
    np.testing.assert_allclose(*times, atol=0.002)


def test_summarize_returns_features_that_show_repeats():
    song = get_song()
    features = summarize_samples(song.samples).features
    rate = len(features) * RATE / len(song.samples)
    intro, verse, chorus, _, repeat, *_ = (
        features[round(span.start * rate) :][:30] for _, span in song.sections
    )
    assert (chorus * repeat).sum() > max((chorus * verse).sum(), (chorus * intro).sum())


SIGNALS = st.sampled_from(
    [
        make_silence(7, RATE),
        make_noise(9, RATE),
        make_tone(330, 11, RATE),
        make_tone(50, 0.003, RATE),
        synthesize_song("C").samples,
    ]
)


@given(st.lists(SIGNALS, min_size=1, max_size=7), st.sampled_from(["auto", 1, 12, "20-30"]))
def test_summarize_returns_valid_spans_for_any_audio(signals, length):
    samples = np.concatenate(signals)
    duration, result = len(samples) / RATE, summarize_samples(samples, length, 4)
    previews = [result.preview, *result.alternatives]
    assert 0 <= result.confidence <= 1
    assert_sections_are_consistent(result, duration)
    assert all(0 <= span.start < span.end <= duration for span in previews)
    assert all(a.end <= b.start or b.end <= a.start for a, b in combinations(previews, 2))
    if limits := LengthRange.parse(length):
        minimum, maximum = min(limits.min_seconds, duration), limits.max_seconds
        assert all(minimum - 1e-5 <= get_duration(span) <= maximum + 1e-5 for span in previews)


def measure_peak_memory(songs):
    tracemalloc.start()
    result = DefaultSummary().summarize((song.samples + 0 for song in songs), length=None, top=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, peak


@pytest.mark.slow
def test_summarize_long_mix_in_constant_memory():
    songs = [get_song(seed=seed) for seed in range(4)]
    mix = [*songs, *songs[::-1], *songs[1::2], *songs[::2]]
    starts = np.cumsum([0] + [len(song.samples) for song in mix]) / RATE
    choruses = [
        Span(start + chorus.start, start + chorus.end)
        for start, song in zip(starts, mix, strict=False)
        for chorus in song.choruses
    ]
    summarize_samples(songs[0].samples)  # compile the kernels first
    result, peak = measure_peak_memory(mix)
    assert starts[-1] > 25 * 60
    assert in_chorus(result.preview, choruses) > 0.8
    assert len(result.alternatives) == 2
    assert min(in_chorus(span, choruses) for span in result.alternatives) > 0.8
    assert_sections_are_consistent(result, starts[-1])
    beats = [time for segment in result.beat_grid for time in segment.beats]
    assert min(b - a for a, b in pairwise(beats)) > 0
    assert peak < 100e6
    assert measure_peak_memory(mix * 3)[1] < 1.05 * peak
