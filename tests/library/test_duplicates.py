import csv
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soxr
from fingerprint_helpers import SAMPLE_RATE, make_drum_hit, make_music, make_stereo_music
from synthesis import write_audio
from typer.testing import CliRunner

from earmark import Audio
from earmark.cli.app import app
from earmark.library.retrieval import candidates, copies, excerpts

RATE = 44_100
SONG = np.round(make_stereo_music(5) * 2**15) / 2**15


def get_names(paths):
    return [path.name for path in paths]


def summarize_groups(groups):
    return {(group.relation, group.keep.name, *get_names(group.paths)) for group in groups}


@pytest.fixture
def songs(tmp_path, library):
    muted = SONG.copy()
    muted[:, 2 * RATE : round(2.3 * RATE)] = 0
    for name, samples in {
        "song.flac": SONG,
        "a quiet.mp3": np.pad(SONG, ((0, 0), (9999, 0))) / 2,
        "b mono.wav": SONG.mean(axis=0),
        "muted.wav": muted,
        "muted too.aiff": muted,
        "other.wav": make_stereo_music(5, seed=3),
    }.items():
        write_audio(tmp_path / "songs" / name, samples, RATE)
    library.index(tmp_path / "songs")
    return tmp_path / "songs"


COPY_GROUPS = {
    ("copy", "song.flac", "a quiet.mp3", "b mono.wav", "song.flac"),
    ("identical", "muted.wav", "muted too.aiff", "muted.wav"),
}


def test_duplicates_separates_copies_from_variants(library, songs):
    group, identical = groups = library.duplicates()
    assert summarize_groups(groups) == COPY_GROUPS
    assert (group.reason, identical.reason) == ("lossless, most channels", "equal quality")
    mp3, mono, flac = group.entries
    assert group.freed_bytes == mp3.path.stat().st_size + mono.path.stat().st_size
    assert (mp3.format, mp3.bit_depth, mp3.channels, mp3.relation) == ("mp3", None, 2, "copy")
    assert (mono.sample_rate, mono.bit_depth, mono.bit_rate) == (RATE, 16, 16 * RATE)
    assert flac.relation is None

    [variants] = [group for group in library.duplicates(variants=True) if group not in groups]
    assert (variants.relation, variants.freed_bytes) == ("variant", 0)
    assert get_names(variants.paths) == ["muted.wav", "song.flac"]
    assert {entry.differences for entry in variants.entries} == {(), ("0:02.0-0:02.3",)}


def test_duplicates_decodes_nothing_on_second_run(library, songs, open_library, monkeypatch):
    expected = library.duplicates(variants=True)
    monkeypatch.delattr(copies, "verify_pair")
    monkeypatch.delattr(copies, "measure_profile")
    with open_library(library.folder) as reopened:
        assert reopened.duplicates(variants=True) == expected != []


def test_duplicates_never_lists_offline_or_changed_files_as_copies(tmp_path, library, write_sound):
    original = write_sound("a/kick.wav")
    for directory in ("b", "c", "d"):
        shutil.copytree(tmp_path / "a", tmp_path / directory)
    library.index(*(tmp_path / directory for directory in "abcd"))
    assert [len(group.paths) for group in library.duplicates()] == [4]
    (tmp_path / "b").rename(tmp_path / "unplugged")
    write_sound("c/kick.wav")
    os.utime(tmp_path / "d/kick.wav", (1, 1))

    assert [group.paths for group in library.duplicates()] == [(original, tmp_path / "d/kick.wav")]
    [group] = [group for group in library.duplicates(variants=True) if group.relation == "variant"]
    assert [entry.relation for entry in group.entries] == [None, "unverified", "unverified"]


def test_duplicates_does_not_join_different_stereo_through_their_downmix(tmp_path, library):
    for name, samples in {
        "mono.wav": SONG.mean(axis=0),
        "a.mp3": SONG,
        "b.mp3": SONG[::-1],
    }.items():
        write_audio(tmp_path / "songs" / name, samples, RATE)
    library.index(tmp_path / "songs")
    [group] = library.duplicates()
    assert (group.keep.name, len(group.paths)) == ("mono.wav", 2)


def test_duplicates_and_search_report_radio_edit_as_variant(tmp_path, library):
    mix = make_music(40)
    edit = np.delete(mix, slice(12 * SAMPLE_RATE, round(24.03 * SAMPLE_RATE)))
    paths = [
        write_audio(tmp_path / "songs" / name, samples, SAMPLE_RATE)
        for name, samples in {"edit.wav": edit, "mix.wav": mix, "z.wav": make_music(30, 1)}.items()
    ]
    library.index(tmp_path / "songs")
    assert library.duplicates() == []
    [group] = library.duplicates(variants=True)
    assert (group.paths, group.keep) == (tuple(paths[:2]), paths[1])
    [difference] = group.entries[0].differences
    assert re.fullmatch(r"lacks 0:1[12]\.\d-0:2[34]\.\d of the kept file", difference)
    for query, expected in (paths[:2], paths[1::-1]):
        hit = library.search(query)[0]
        assert (hit.path, hit.verdict) == (expected, "variant")


def test_duplicates_counts_links_as_one_file(tmp_path, library, write_sound):
    original = write_sound("drive/kick.wav")
    (tmp_path / "drive/a symbolic.wav").symlink_to(original)
    (tmp_path / "drive/linked.wav").hardlink_to(original)
    library.index(tmp_path / "drive")
    assert library.duplicates(variants=True) == []
    copy = original.copy(tmp_path / "drive/kick copy.wav")
    library.index()
    assert [(group.paths, group.keep) for group in library.duplicates()] == [
        ((copy, original), original)
    ]


@pytest.fixture
def case_insensitive_drive(tmp_path, monkeypatch):
    """Make `stat` ignore case under `tmp_path`, while listings keep each name's spelling."""

    def ignore_case(function):
        def call_with_stored_path(path, **options):
            if isinstance(path, str | Path) and Path(path).is_relative_to(tmp_path):
                stored = tmp_path
                for part in Path(path).relative_to(tmp_path).parts:
                    names = {name.lower(): name for name in os.listdir(stored)}  # noqa: PTH208
                    stored /= names.get(part.lower(), part)
                path = stored
            return function(path, **options)

        return call_with_stored_path

    monkeypatch.setattr(os, "stat", ignore_case(os.stat))
    monkeypatch.setattr(os, "lstat", ignore_case(os.lstat))


@pytest.mark.usefixtures("case_insensitive_drive")
def test_index_treats_change_of_case_as_rename(tmp_path, library, write_sound):
    write_sound("Samples/dog.wav")
    library.index(tmp_path / "Samples")
    [before] = library.search(name="dog")
    assert library.index(tmp_path / "samples").unchanged == 1

    (tmp_path / "Samples/dog.wav").rename(tmp_path / "Samples/Dog.wav")
    assert library.index().moved == 1
    (tmp_path / "Samples").rename(tmp_path / "SAMPLES")
    assert library.index(tmp_path / "SAMPLES").moved == 1

    [after] = library.search(name="dog", within=tmp_path / "samples")
    assert (after.path, after.id) == (tmp_path / "SAMPLES/Dog.wav", before.id)
    assert get_names(directory.path for directory in library.status().folders) == ["SAMPLES"]
    assert library.duplicates(variants=True) == []


@pytest.mark.usefixtures("case_insensitive_drive")
def test_duplicates_ignores_stale_spelling_before_rescan(tmp_path, library, write_sound):
    path = write_sound("drive/dog.wav")
    library.index(tmp_path / "drive")
    library.index(path.rename(path.with_name("Dog.wav")))
    assert library.duplicates(variants=True) == []


def test_duplicates_command_prints_table_json_and_csv(library, songs, tmp_path):
    def run_command(*options):
        arguments = ["duplicates", "--library", library.folder, "--variants", *options]
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    table = run_command("--csv", tmp_path / "groups.csv")
    assert "lossless, most channels; frees" in table.stdout
    assert "differs: 0:02.0-0:02.3" in table.stdout
    assert "2 groups of duplicates" in table.stderr
    groups = [json.loads(line) for line in run_command("--json").stdout.splitlines()]
    assert [group["relation"] for group in groups] == ["copy", "identical", "variant"]
    assert (groups[0]["keep"], len(groups[0]["paths"])) == (str(songs / "song.flac"), 3)
    with (tmp_path / "groups.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["path"] for row in rows] == [*group["paths"] for group in groups]
    assert [row["path"] for row in rows if row["keep"] == "True"] == [g["keep"] for g in groups]
    assert (rows[2]["freed_bytes"], rows[0]["codec"]) == (str(groups[0]["freed_bytes"]), "mp3")


def test_search_collapses_copies_and_marks_variants(library, songs):
    copy, variant, other = library.search(songs / "song.flac")
    assert (copy.verdict, variant.verdict) == ("same recording", "variant")
    assert sorted(get_names([copy.path, *copy.copy_paths])) == ["a quiet.mp3", "b mono.wav"]
    assert (copy.copies, variant.copies, other.copies) == (1, 1, 0)
    for options in ({"all_copies": True}, {"top": 100}):
        assert [hit.copies for hit in library.search(songs / "song.flac", **options)] == [0] * 5


def test_search_fills_top_after_collapsing_many_copies(tmp_path, library):
    for index in range(30):
        write_audio(
            tmp_path / f"drums/copy{index}.wav", make_drum_hit(0) / (1 + index / 9), SAMPLE_RATE
        )
    for seed in range(1, 4):
        write_audio(tmp_path / f"drums/other{seed}.wav", make_drum_hit(seed), SAMPLE_RATE)
    library.index(tmp_path / "drums")
    hits = library.search(Audio(make_drum_hit(0), SAMPLE_RATE), top=3)
    assert [hit.copies for hit in hits] == [29, 0, 0]


def test_search_claims_only_identical_bytes_for_offline_files(library, songs, tmp_path):
    moved = songs.rename(tmp_path / "unplugged")
    first, *others = library.search(moved / "song.flac")
    assert (first.path.name, first.offline, first.verdict) == ("song.flac", True, "same recording")
    assert [hit.verdict for hit in others[:4]] == ["very close"] * 4


def test_search_finds_excerpts_outside_the_similarity_candidates(
    tmp_path, library, open_library, run_sql, monkeypatch
):
    monkeypatch.setattr(candidates, "MAX_EXHAUSTIVE_EVENTS", 0)
    monkeypatch.setattr(candidates, "CANDIDATE_COUNT", 1)
    monkeypatch.setattr(excerpts, "_MAX_QUEUE_LENGTH", 100)
    songs = [make_music(6, seed) for seed in range(12)]
    for seed, song in enumerate(songs):
        library.index(write_audio(tmp_path / f"songs/{seed}.wav", song, SAMPLE_RATE))

    def assert_excerpts_are_found(opened):
        for seed, song in enumerate(songs):
            excerpt = soxr.resample(song[33_333 : 33_333 + 2 * SAMPLE_RATE], SAMPLE_RATE, RATE)
            [hit] = opened.search(Audio(excerpt, RATE), top=1, all_copies=True)
            assert (hit.path.stem, hit.verdict) == (str(seed), "same recording")

    assert_excerpts_are_found(library)
    run_sql(
        library.folder,
        "DELETE FROM excerpt_index_segments;"
        "INSERT INTO excerpt_index_queue SELECT id FROM contents",
    )
    with open_library(library.folder) as unmerged:
        assert_excerpts_are_found(unmerged)
