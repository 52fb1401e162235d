import csv
import os
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

import numpy as np
import pytest
import soundfile
from audio_measurements import decode_audio
from hypothesis import given
from hypothesis import strategies as st
from synthesis import make_noise, make_tone, write_audio

from earmark import EarmarkError, Hit
from earmark.export.hits import collect, write_csv, write_playlist
from earmark.fileio.sanitize import sanitize_stem
from earmark.library.results import Skip


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_write_csv_writes_one_row_per_hit_with_factors(tmp_path):
    hits = [Hit(tmp_path / 'a,"b"\n.wav', 0.5, 1, 2.25, {"order": 0.75}), Hit(tmp_path, 0.25, 0, 1)]
    write_csv([("q.wav", hits)], tmp_path / "hits.csv")
    first, second = read_rows(tmp_path / "hits.csv")
    assert (first["path"], first["end"], first["order"]) == (str(hits[0].path), "2.25", "0.75")
    assert (second["rank"], second["query"], second["order"]) == ("2", "q.wav", "")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1", " =1"])
def test_write_csv_escapes_formulas(tmp_path, text):
    write_csv([(text, [Hit(Path("/a\udce9.wav"), 1, 0, 1, description=text)])], tmp_path / "a.csv")
    (row,) = read_rows(tmp_path / "a.csv")
    assert row["query"] == row["description"] == f"'{text}"


def test_write_csv_overwrites_only_its_own_output(tmp_path):
    path = tmp_path / "hits.csv"
    write_csv([], path)
    write_csv([], path)
    path.write_text("my notes")
    with pytest.raises(EarmarkError, match="--force"):
        write_csv([], path)
    assert path.read_text() == "my notes"
    write_csv([], path, force=True)
    assert os.listdir(tmp_path) == ["hits.csv"]  # noqa: PTH208
    assert read_rows(path) == []


@pytest.mark.parametrize("name", ["#1 é", "a\n#EXTINF:1,b\nc", "a\rb", "caf\udce9", "a\u2028b"])
def test_write_playlist_writes_each_path_on_one_line(tmp_path, name):
    path = tmp_path / f"{name}.wav"
    write_playlist([Hit(path, 1, 0, 2, duration=2)], tmp_path / "a.m3u8")
    head, title, entry = (tmp_path / "a.m3u8").read_text("utf-8").splitlines()
    assert (head, title[:10]) == ("#EXTM3U", "#EXTINF:2,")
    is_url = entry.startswith("file:")
    assert (unquote_to_bytes(urlsplit(entry).path) if is_url else entry.encode()) == bytes(path)


def test_write_playlist_includes_segment_times(tmp_path):
    write_playlist([Hit(tmp_path / "a.wav", 1, 60, 62, duration=900)], tmp_path / "a.m3u8")
    assert "start-time=59.900\n#EXTVLCOPT:stop-time=62.250" in (tmp_path / "a.m3u8").read_text()


def test_collect_copies_exactly_without_overwriting(tmp_path):
    a, b = (
        write_audio(tmp_path / "a/kick.wav", make_tone()),
        write_audio(tmp_path / "b/kick.wav", make_noise()),
    )
    existing = write_audio(tmp_path / "out/01 KICK.wav", make_tone(100))
    before = existing.read_bytes()
    hits = [Hit(a, 1, 0, 0.1), Hit(a, 1, 0.2, 0.3), Hit(b, 1, 0, 0.5), Hit(a / "gone", 1, 0, 1)]
    first, second, missing = collect(hits, tmp_path / "out")
    assert (first.name, second.name) == ("01 kick (2).wav", "02 kick.wav")
    assert [p.read_bytes() for p in (first, second)] == [a.read_bytes(), b.read_bytes()]
    assert existing.read_bytes() == before
    assert isinstance(missing, Skip)


def test_collect_pads_segments_and_preserves_format(tmp_path):
    samples = np.stack([make_noise(3, 96_000, seed=seed) for seed in range(4)])
    source = write_audio(tmp_path / "field.wav", samples, 96_000, codec="pcm_s24le")
    hits = [Hit(source, 1, 1, 2, duration=3), Hit(source, 1, 2.5, 3, duration=3)]
    middle, last = collect(hits, tmp_path / "out", passages=True)
    info, whole = soundfile.info(middle), decode_audio(source)[0]
    assert (middle.name, info.samplerate, info.subtype) == (
        "01 field at 0m01.0s.wav",
        96_000,
        "PCM_24",
    )
    assert np.array_equal(decode_audio(middle)[0], whole[:, 86_400:216_000])
    assert np.array_equal(decode_audio(last)[0], whole[:, 230_400:])


@given(st.text(max_size=400) | st.sampled_from(["..", "../a", "NUL", "a\\b", ".x", "曲" * 200]))
def test_sanitize_stem_returns_one_visible_name(text):
    stem = sanitize_stem(text)
    assert 0 < len(stem.encode()) <= 230
    assert not set(stem) & set('/\\:*?"<>|\0\n')
    assert not stem.startswith(".")
    assert stem.lower() != "nul"


def test_collect_numbers_a_second_search_after_the_first(tmp_path):
    a, b, c, d = (
        Hit(write_audio(tmp_path / f"{name}.wav", make_noise(seed=seed)), 1, 0, 0.5)
        for seed, name in enumerate("abcd")
    )
    collect([c, b], tmp_path / "out")
    for _ in range(2):
        second = collect([d, c, a], tmp_path / "out")
        assert [path.name for path in second] == ["03 d.wav", "01 c.wav", "04 a.wav"]
    assert len(list((tmp_path / "out").glob("*.wav"))) == 4
