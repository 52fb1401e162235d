import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from synthesis import make_silence, write_audio

import earmark
from earmark.library.retrieval import candidates
from earmark.synthesis.instruments import (
    RATE,
    SYNTHESIZERS,
    synthesize_bell,
    synthesize_bird,
    synthesize_kick,
)


def synthesize_sound(synthesize, seed):
    sound = synthesize(np.random.default_rng(seed))
    return 0.5 * sound / np.abs(sound).max()


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("collection") / "Samples"
    for synthesize in SYNTHESIZERS:
        for seed in range(6):
            write_audio(
                directory
                / f"Set{seed % 2}"
                / f"{synthesize.__name__.removeprefix('synthesize_')}_{seed}.wav",
                synthesize_sound(synthesize, seed),
                RATE,
            )
    sounds = [
        synthesize_sound(synthesize, seed)
        for seed in (10, 11, 12)
        for synthesize in (synthesize_kick, synthesize_bird)
    ]
    write_audio(
        directory / "field.flac", np.concatenate([np.r_[t, make_silence(1)] for t in sounds]), RATE
    )
    write_audio(
        directory / "Wood/DOORWood_Creak01.flac",
        synthesize_sound(synthesize_bell, 20),
        tags={"title": "Old café gate"},
    )
    write_audio(directory / "Wood/雷の音 [dry].wav", synthesize_sound(synthesize_bell, 21))
    return directory


@pytest.fixture(scope="module")
def indexed(directory):
    with earmark.Library(directory.parent / "library", jobs=1) as library:
        library.index(directory)
        yield library


@pytest.fixture(params=["exhaustive", "approximate"])
def library(indexed, request, monkeypatch):
    if request.param == "approximate":
        monkeypatch.setattr(candidates, "MAX_EXHAUSTIVE_EVENTS", 0)
        monkeypatch.setattr(candidates, "CANDIDATE_COUNT", 12)
    with earmark.Library(indexed.folder, jobs=1) as reopened:
        yield reopened


def get_instrument_names(hits):
    return [hit.path.stem.split("_")[0] for hit in hits]


def test_search_ranks_the_same_instrument_first(library):
    for synthesize in SYNTHESIZERS:
        query = earmark.Audio(synthesize_sound(synthesize, 99), RATE)
        assert (
            get_instrument_names(library.search(query, top=3, name="*_?.wav"))
            == [synthesize.__name__.removeprefix("synthesize_")] * 3
        )


def test_search_excludes_the_query(library, directory):
    query = directory / "Set0/kick_0.wav"
    paths = [hit.path for hit in library.search(query, top=50)]
    assert (len(paths), query in paths) == (38, False)


def test_search_score_equals_compare_score(library, directory):
    query = directory / "Set0/snare_0.wav"
    hits = library.search(query, top=3)
    assert len(hits) == 3
    for hit in hits:
        assert hit.score == pytest.approx(earmark.compare(query, hit.path).score, abs=1e-4)


def test_search_with_a_time_range_finds_the_rest_of_the_file(library, directory):
    field = directory / "field.flac"
    hits = library.search(field, end=0.6, within=field, per_file=2)
    assert len(hits) == 2
    assert all(hit.start > 1 and hit.end - hit.start < 0.7 for hit in hits)


def test_search_applies_filters_before_the_top(library, directory):
    query = directory / "Set0/kick_0.wav"
    assert get_instrument_names(library.search(query, top=3, name="BELL")) == ["bell"] * 3
    assert get_instrument_names(library.search(query, top=3, match="whoosh")) == ["whoosh"] * 3
    assert [h.path.parent.name for h in library.search(query, within=directory / "Wood")] == [
        "Wood"
    ] * 2
    assert [h.path.name for h in library.search(query, min_duration=5)] == ["field.flac"]
    assert get_instrument_names(library.search(query, max_duration=0.15)) == ["hat"] * 6


def test_search_excludes_further_examples(library, directory):
    like, unlike = directory / "Set1/kick_1.wav", directory / "Set1/kick_3.wav"
    hits = library.search(directory / "Set0/kick_0.wav", like=[like], unlike=[unlike], top=50)
    assert len(hits) == 36
    assert {like, unlike}.isdisjoint(hit.path for hit in hits)


def test_search_is_thread_safe(library, directory):
    queries = sorted(directory.glob("Set0/*"))
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(library.search, queries)) == list(map(library.search, queries))


@pytest.mark.parametrize(
    "words",
    ["door wood", "DOORWOOD", "creaks", "cafe GATE", "wood crea*", 'door" (', "creak 01"],
)
def test_match_finds_words_in_names_directories_and_tags(indexed, words):
    hits = indexed.search(match=words)
    assert [(hit.path.name, hit.description) for hit in hits] == [
        ("DOORWood_Creak01.flac", "Old café gate")
    ]


def test_match_treats_fts_operators_as_words(indexed):
    assert indexed.search(match="kick OR bell") == indexed.search(match="name:kick") == []


def test_match_and_name_accept_unspaced_scripts_and_brackets(indexed):
    assert indexed.search(match="雷") == indexed.search(name="[DRY]") != []


def test_match_ranks_a_name_above_a_directory(indexed):
    assert [hit.path.suffix for hit in indexed.search(match="wood")] == [".flac", ".wav"]


def test_match_ignores_directories_above_the_indexed_one(write_sound, tmp_path, open_library):
    with open_library(tmp_path / "library") as library:
        library.index(write_sound("outer/middle/inner/a.wav").parent)
        assert library.search(match="middle") == []
        library.index(tmp_path / "outer")
        assert len(library.search(match="outer middle inner")) == 1


def test_duplicates_groups_identical_files_and_other_encodings(tmp_path, write_sound, open_library):
    samples = write_sound.synthesize_samples("bird")
    copies = [write_audio(tmp_path / "a" / name, samples) for name in ("1.wav", "2.wav", "3.flac")]
    copies.append(write_audio(tmp_path / "a/4.mp3", np.r_[make_silence(0.5), samples / 3]))
    write_sound("a/another bird.wav")
    for name in ("quiet1.wav", "quiet2.wav"):
        write_audio(tmp_path / "a" / name, make_silence(1))
    with open_library(tmp_path / "library") as library:
        library.index(tmp_path / "a")
        assert [group.paths for group in library.duplicates()] == [tuple(copies)]


@pytest.mark.parametrize(
    "options",
    [
        {"top": 0},
        {"per_file": 0},
        {"start": 2, "end": 1},
        {"start": math.nan},
        {"match": "?!"},
        {"min_duration": 3, "max_duration": 2},
        {"focus": "colour"},
        {"method": "magic"},
    ],
)
def test_search_rejects_invalid_options(indexed, directory, options):
    with pytest.raises(earmark.UsageError):
        indexed.search(directory / "field.flac", **options)


def test_search_retrieves_candidates_with_the_focus(tmp_path, monkeypatch, open_library):
    t = np.arange(RATE) / RATE
    pluck, swell = np.exp(-6 * t), t

    def synthesize_note(step, envelope):
        phase = 2 * np.pi * 330 * 2 ** (step / 12) * t
        return 0.3 * envelope * sum(np.sin(k * phase) / k**2 for k in (1, 2, 3))

    for step in range(5, 11):
        write_audio(tmp_path / f"notes/pluck {step}.wav", synthesize_note(step, pluck), RATE)
    write_audio(tmp_path / "notes/swell.wav", synthesize_note(0, swell), RATE)
    monkeypatch.setattr(candidates, "MAX_EXHAUSTIVE_EVENTS", 0)
    monkeypatch.setattr(candidates, "CANDIDATE_COUNT", 3)
    with open_library(tmp_path / "library") as library:
        library.index(tmp_path / "notes")
        query = earmark.Audio(synthesize_note(0, pluck), RATE)
        assert library.search(query, top=1)[0].path.stem.startswith("pluck")
        assert library.search(query, top=1, focus="pitch")[0].path.stem == "swell"


def test_search_takes_a_request_or_its_fields(indexed, directory):
    options = {"query": directory / "Set0/kick_0.wav", "top": 3, "max_duration": 2}
    hits = indexed.search(earmark.SearchRequest(**options))
    assert (len(hits), hits) == (3, indexed.search(**options))
