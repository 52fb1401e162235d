"""Searches and backfills of a library that has a model."""

import shutil

import numpy as np
import pytest
from synthesis import RATE, make_chirp, make_noise, make_silence, make_tone, write_audio

import earmark
from earmark import Audio, Library
from earmark.errors import ModelError
from earmark.library.retrieval import candidates
from earmark.pretrained.encoder import PretrainedEncoder
from earmark.pretrained.model_spec import ModelSpec, resolve_model
from earmark.similarity.neural.analyzer import ModelAnalyzer

EVENTS = [make_tone(200, 0.7, decay=3), make_noise(0.3, decay=9), make_chirp(2000, 500, 0.8)]


@pytest.fixture(scope="session")
def audio(sounds, tmp_path_factory):
    directory = shutil.copytree(sounds, tmp_path_factory.mktemp("audio") / "files")
    sequence = np.concatenate([np.r_[make_silence(3), event] for event in EVENTS])
    write_audio(directory / "sequence.wav", sequence)
    write_audio(directory / "copy.flac", np.r_[make_silence(1), make_tone(300, 0.6, decay=5) / 4])
    return directory


@pytest.fixture(scope="session")
def open_library(audio, tmp_path_factory):
    directories = {}

    def open_with_model(model):
        if model not in directories:
            directories[model] = tmp_path_factory.mktemp("library")
            with Library(directories[model], model=model, jobs=1) as library:
                assert library.index(audio).added == 11
        return Library(directories[model])

    return open_with_model


def get_stems(hits):
    return [hit.path.stem for hit in hits]


def test_search_ranks_a_copy_and_then_similar_sounds(open_library, model, audio):
    with open_library(model) as library:
        hits = library.search(audio / "tone0.wav")
    assert (hits[0].path.name, hits[0].verdict) == ("copy.flac", "same recording")
    assert hits[1].path.name == "tone1.wav"
    assert hits[1].aspects.keys() >= {"timbre", "pitch", "envelope", "texture", "model"}


def test_search_supports_time_ranges_filters_and_negative_examples(open_library, clap, audio):
    with open_library(clap) as library:
        [hit] = library.search(Audio(make_chirp(2100, 520, 0.75), RATE), name="sequence")
        hits = library.search(
            audio / "tone1.wav", unlike=[audio / "noise0.wav"], top=20, all_copies=True
        )
    assert (hit.start, hit.end) == pytest.approx((10, 10.8), abs=0.1)
    assert get_stems(hits)[-1].startswith("noise")


def test_search_scores_stored_vectors_as_compare_does(open_library, model, audio):
    pair = audio / "noise0.wav", audio / "noise1.wav"
    with open_library(model) as library:
        [hit] = library.search(pair[0], name="noise1")
        expected = earmark.compare(*pair, model=library.model)
    assert hit.score == pytest.approx(expected.score)
    assert hit.aspects == pytest.approx(expected.aspects)
    assert expected.score != earmark.compare(*pair).score


def test_describe_embeds_events_late_in_a_file_as_it_does_alone(clap):
    def embed_events(*parts):
        audio = Audio(np.concatenate(parts), RATE)
        return earmark.describe(audio, model=clap).embeddings["model"].astype(float) / 127

    gaps = [make_silence(seconds) for seconds in (2, 100, 100)]
    actual = embed_events(*(*pair for pair in zip(gaps, EVENTS, strict=True)))
    expected = np.vstack([embed_events(gaps[0], event) for event in EVENTS])
    np.testing.assert_allclose(actual @ expected.T, expected @ expected.T, atol=0.02)


def test_search_by_text_orders_events_by_cosine(open_library, clap, audio):
    vector = PretrainedEncoder(resolve_model(clap)).embed_text("glass breaking")
    with open_library(clap) as library:
        hits = library.search(text="glass breaking", top=20, per_file=3, all_copies=True)
    cosines = {}
    for path in audio.iterdir():
        rows = earmark.describe(path, model=clap).embeddings["model"]
        cosines[path] = sorted(rows @ vector / np.linalg.norm(rows, axis=1))
    actual = [cosines[hit.path].pop(0) for hit in sorted(hits, key=lambda hit: hit.score)]
    assert len(actual) == 13
    assert np.diff(actual).min() > -1e-5
    assert sorted(round(hit.start) for hit in hits if hit.path.stem == "sequence") == [3, 7, 10]
    assert {hit.verdict for hit in hits} == {None}, "only the recommended CLAP is calibrated"


def test_search_by_text_retrieves_the_same_hits_through_the_index(open_library, clap, monkeypatch):
    def find_best_hits():
        with open_library(clap) as library:
            return [get_stems(library.search(text=text, top=1)) for text in ("rain", "zzz", "x")]

    expected = find_best_hits()
    monkeypatch.setattr(candidates, "MAX_EXHAUSTIVE_EVENTS", 0)
    monkeypatch.setattr(candidates, "CANDIDATE_COUNT", 3)
    assert find_best_hits() == expected


def test_search_by_text_needs_the_models_tokenizer(clap, tmp_path):
    shutil.copytree(clap, tmp_path / "model", ignore=shutil.ignore_patterns("tokenizer*"))
    with Library(model=tmp_path / "model") as library, pytest.raises(ModelError, match="tokenizer"):
        library.search(text="rain")


def test_search_works_during_a_resumable_backfill(clap, audio, caplog):
    def interrupt_backfill(done_count, _):
        if done_count == 4:
            raise KeyboardInterrupt

    def count_hits_with_model():
        hits = library.search(Audio(EVENTS[1], RATE), top=20, all_copies=True)
        assert len(hits) == len(library.search(text="rain", top=20, all_copies=True)) == 11
        return sum("model" in hit.aspects for hit in hits)

    with Library(model=clap, jobs=1) as library:
        library.index(audio, backfill=False)
        assert (library.status().pending, count_hits_with_model()) == (11, 0)
        assert "`earmark backfill`" in caplog.text
        with pytest.raises(KeyboardInterrupt):
            library.backfill(progress=interrupt_backfill)
        assert (library.status().pending, count_hits_with_model()) == (7, 4)
    with Library(jobs=1) as library:
        assert library.backfill() == 7
        assert (library.status().pending, count_hits_with_model()) == (0, 11)


@pytest.mark.slow
def test_search_with_an_unsaved_model_analyzes_the_files_first(open_library, clap, audio, tmp_path):
    with open_library("none") as library:
        library.backup(tmp_path)
    with Library(tmp_path, model=clap, jobs=1) as library:
        assert "model" in library.search(audio / "noise0.wav")[0].aspects
        assert library.status().model is None


@pytest.mark.parametrize(
    ("name", "architecture", "expected"),
    [
        ("laion/clap-htsat-unfused", "clap", ("1+abc",)),
        ("openai/whisper-tiny", "whisper", ("1+abc",)),
        ("laion/clap-htsat-fused", "clap", ()),
    ],
)
def test_model_analyzer_reads_the_first_version_where_the_space_is_the_same(
    name, architecture, expected
):
    assert ModelAnalyzer(ModelSpec(name, "abc", architecture)).compatible_versions == expected


@pytest.mark.slow
def test_evaluate_and_pairwise_take_a_model(clap, sounds):
    files = sorted(sounds.iterdir())
    labels = [file.stem[:-1] for file in files]
    results = earmark.evaluate("search", files, labels=labels, model=clap, jobs=1)
    assert results["default"].metrics["p_at_1"] == 1
    scores = earmark.pairwise(files[:2], model=clap)
    assert scores[0, 1] == pytest.approx(earmark.compare(*files[:2], model=clap).score)


@pytest.mark.slow
def test_search_by_text_with_the_published_model_locates_a_sound(published_clap, tmp_path):
    beeps = np.tile(np.r_[make_tone(1000, 0.2), make_silence(0.2)], 6)
    parts = [make_silence(5), make_noise(4), make_silence(20), beeps, make_silence(3)]
    write_audio(tmp_path / "001.wav", np.concatenate(parts))
    with Library(model="clap", jobs=1) as library:
        library.index(tmp_path)
        [beep], [noise], [dog] = (
            library.search(text=text) for text in ("beeping", "white noise", "dog barking")
        )
    assert (beep.start, noise.start) == pytest.approx((29, 5), abs=0.2)
    assert {beep.verdict, noise.verdict} <= {"related", "very close"}
    assert dog.verdict == "distant"
    assert earmark.describe(tmp_path / "001.wav", model="clap").embeddings["model"].shape == (
        2,
        128,
    )
