import shutil

import numpy as np
import pytest
from audio_measurements import decode_audio
from music_synthesis import RATE, make_loop, make_note
from synthesis import make_noise, make_silence, write_audio

import earmark
from earmark import Audio, EarmarkError, UsageError
from earmark.export.hits import collect

LOOPS = {"slow": (70, 9, "minor"), "house": (124, 9, "minor"), "bright": (128, 0, "major")}


@pytest.fixture(scope="module")
def sounds(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sounds")
    for name, (bpm, tonic, mode) in LOOPS.items():
        write_audio(directory / f"{name}.wav", make_loop(bpm, tonic=tonic, mode=mode))
    write_audio(directory / "drums.wav", make_loop(140))
    write_audio(directory / "sine.wav", make_note(60, 0.5, partial_count=1))
    write_audio(directory / "flat.wav", make_note(59))
    write_audio(directory / "high.wav", make_note(72))
    write_audio(directory / "hum.wav", [make_noise(4, 48_000) / 100] * 2, 48_000)
    return directory


@pytest.fixture(scope="module")
def indexed(sounds, tmp_path_factory):
    with earmark.Library(tmp_path_factory.mktemp("library"), jobs=1) as library:
        library.index(sounds)
        yield library


def get_stems(hits):
    return [hit.path.stem for hit in hits]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"bpm": 124}, ["house"]),
        ({"bpm": "120-128"}, ["bright", "house"]),
        ({"bpm": (125, 140.0)}, ["bright", "drums"]),
        ({"bpm": "140", "bpm_octaves": True}, ["drums", "slow"]),
        ({"key": "A minor"}, ["house", "slow"]),
        ({"key": "8B"}, ["bright"]),
        ({"key": "9A"}, []),
        ({"key": "9A", "compatible_keys": True, "bpm": "100-200"}, ["house"]),
        ({"note": "C4"}, ["sine"]),
        ({"note": "C"}, ["high", "sine"]),
        ({"note": "Cb4, C5"}, ["flat", "high"]),
        ({"kind": "one-shot,recording"}, ["flat", "high", "hum", "sine"]),
        ({"sample_rate": 48_000}, ["hum"]),
        ({"channels": 2, "kind": "loop"}, []),
        ({"max_loudness": -45}, ["hum"]),
        ({"min_loudness": -45, "kind": "recording"}, []),
    ],
)
def test_search_filters_by_attributes_with_and_without_a_query(indexed, filters, expected):
    assert get_stems(indexed.search(**filters)) == expected
    assert indexed.count(**filters) == len(expected)
    hits = indexed.search(Audio(make_noise(), RATE), top=max(1, len(expected)), **filters)
    assert sorted(get_stems(hits)) == expected


@pytest.mark.parametrize(
    "filters",
    [
        *({"bpm": value} for value in ("fast", "128-120", "", -3, float("nan"), "same")),
        *({"key": "H"}, {"key": "Am,"}, {"note": "C10"}, {"kind": "song"}, {"channels": 0}),
        *({"sample_rate": 10**30}, {"min_loudness": -3, "max_loudness": -9}),
    ],
)
def test_search_rejects_invalid_attribute_filters(indexed, filters):
    for function in indexed.search, indexed.count:
        with pytest.raises(UsageError, match=next(iter(filters))):
            function(**filters)


def test_search_takes_same_from_the_query(indexed):
    query = Audio(make_loop(124, tonic=0, seed=1), RATE)
    assert get_stems(indexed.search(query, bpm="same")) == ["house"]
    assert get_stems(indexed.search(query, key="same")) == ["bright"]
    assert get_stems(indexed.search(Audio(make_note(59, 2), RATE), note="same")) == ["flat"]
    with pytest.raises(EarmarkError, match="bpm=same needs a query with a known bpm"):
        indexed.search(Audio(make_note(60), RATE), bpm="same")


def test_search_with_pitch_focus_puts_the_same_note_first(indexed):
    query = Audio(make_note(60.1), RATE)
    assert get_stems(indexed.search(query, top=1)) == ["flat"]
    hits = indexed.search(query, focus="pitch", top=4)
    assert (hits[0].path.stem, len(set(get_stems(hits)))) == ("sine", 4)
    assert hits == sorted(hits, key=lambda hit: -hit.relevance)


def test_hit_and_entry_have_the_attributes_of_analyze(indexed):
    hits = indexed.search(min_duration=0.01)
    assert len(hits) == 8
    for hit in hits:
        assert hit.attributes == indexed.entry(hit.id).attributes == earmark.analyze(hit.path)


def test_search_returns_a_loop_whole_and_collect_keeps_every_sample(indexed, tmp_path):
    query = Audio(make_loop(100, bar_count=1, seed=2), RATE)
    hits = indexed.search(query, kind="loop", per_file=3)
    assert sorted(get_stems(hits)) == ["bright", "drums", "house", "slow"]
    for hit, path in zip(hits, collect(hits, tmp_path, passages=True), strict=True):
        assert (hit.start, hit.end, hit.more) == (0, hit.duration, 0)
        np.testing.assert_array_equal(decode_audio(path)[0], decode_audio(hit.path)[0])


def test_search_keeps_the_position_of_a_sound_after_long_silence(library, tmp_path):
    write_audio(tmp_path / "in/late.wav", np.concatenate([make_silence(10), make_note(60)]))
    library.index(tmp_path / "in")
    [hit] = library.search(Audio(make_note(62), RATE))
    assert (hit.attributes.kind, hit.start) == ("recording", pytest.approx(10, abs=0.1))


def test_index_applies_each_files_own_name_after_a_copy_or_rename(library, sounds, tmp_path):
    (directory := tmp_path / "in").mkdir()
    original = (sounds / "slow.wav").copy_into(directory)
    library.index(directory)
    copy = original.copy(directory / "x_140bpm.wav")
    library.index(directory)
    assert [get_stems(library.search(bpm=bpm)) for bpm in (70, 140)] == [["slow"], ["x_140bpm"]]
    [before] = library.search(bpm=140)
    copy.rename(directory / "x_Cmaj.wav")
    shutil.copy(sounds / "hum.wav", original)
    library.index(directory)
    [after] = library.search(bpm="1-300")
    assert (after.id, after.attributes.bpm, after.attributes.key) == (before.id, 70, "C major")


def test_search_backfills_attributes_for_a_filter(library, sounds):
    library.index(sounds / "house.wav", method="l2")
    assert library.search(name="house")[0].attributes is None
    assert get_stems(library.search(bpm=124)) == ["house"]


def test_search_command_filters_by_attributes(indexed, earmark_cli):
    options = ["--library", indexed.folder, "--bpm", "62", "--bpm-octaves", "--max-loudness", "-3"]
    [record] = earmark_cli("search", *options, "--json").records
    assert [hit["attributes"]["key"] for hit in record["hits"]] == ["A minor"]
    assert "loop, 124 BPM, A minor" in earmark_cli("search", *options).stdout
    assert earmark_cli("search", "--library", indexed.folder, "--key", "13A").returncode == 2
