import csv
import struct
import tracemalloc

import numpy as np
import pytest
from audio_measurements import decode_audio, measure_integrated_loudness
from music_synthesis import RATE, make_loop, make_note
from synthesis import make_noise, make_silence, make_tone, write_audio

import earmark
from earmark import Audio, AudioError


def append_chunk(path, name, body):
    data = path.read_bytes() + name + struct.pack("<I", len(body)) + body
    path.write_bytes(data[:4] + struct.pack("<I", len(data) - 8) + data[8:])
    return path


def get_musical_values(attributes):
    return attributes.kind, attributes.bpm, attributes.key, attributes.root_note


@pytest.mark.parametrize(
    ("make_samples", "expected"),
    [
        (lambda: make_loop(124, tonic=6, mode="minor"), ("loop", 124, "F# minor", None)),
        (lambda: make_loop(90, bar_count=2), ("loop", 90, None, None)),
        (lambda: make_loop(110, tonic=10, bar_count=32), ("track", 110, "Bb major", None)),
        (lambda: make_note(60), ("one-shot", None, None, "C4")),
        (lambda: make_tone(440, 4), ("one-shot", None, None, "A4")),
        (lambda: make_noise(3, decay=4), ("one-shot", None, None, None)),
        (lambda: make_noise(0.001), ("one-shot", None, None, None)),
        (lambda: make_noise(40), ("recording", None, None, None)),
    ],
    ids=["loop", "drums", "track", "note", "sustained", "hit", "click", "ambience"],
)
@pytest.mark.parametrize("gain", [1, 0.01])
def test_analyze_reports_what_applies_to_each_kind(make_samples, expected, gain):
    assert get_musical_values(earmark.analyze(Audio(gain * make_samples(), RATE))) == expected


def test_analyze_reports_format_level_and_cents(tmp_path):
    note = make_note(57.2)
    path = write_audio(tmp_path / "a.wav", [note, note / 2], codec="pcm_s24le")
    actual, (samples, rate) = earmark.analyze(path), decode_audio(path)
    assert (actual.duration, actual.sample_rate, actual.channels) == (1, RATE, 2)
    assert (actual.codec, actual.bit_depth) == ("pcm_s24le", 24)
    assert actual.peak_db == pytest.approx(20 * np.log10(np.abs(samples).max()), abs=0.01)
    assert actual.loudness_lufs == pytest.approx(
        measure_integrated_loudness(samples, rate), abs=0.1
    )
    assert (actual.root_note, actual.root_cents) == ("A3", 20)
    assert actual.sources == {"kind": "audio", "root_note": "audio"}


@pytest.mark.parametrize("suffix", [".mp3", ".m4a", ".opus"])
def test_analyze_finds_a_loop_in_lossy_formats(tmp_path, suffix):
    actual = earmark.analyze(write_audio(tmp_path / f"a{suffix}", make_loop(124, tonic=0)))
    assert get_musical_values(actual) == ("loop", pytest.approx(124, rel=0.005), "C major", None)
    assert actual.bit_depth is None


def test_analyze_prefers_tags_then_chunks_then_the_name(tmp_path):
    loop = make_loop(90, tonic=0)
    tagged = write_audio(tmp_path / "x_90bpm_Gmaj.mp3", loop, tags={"TBPM": "180", "TKEY": "Am"})
    actual = earmark.analyze(tagged)
    assert (actual.bpm, actual.key, actual.sources["bpm"]) == (180, "A minor", "tag")
    acid = struct.pack("<IH6xIHHf", 0, 60, 32, 4, 4, 180)
    path = append_chunk(write_audio(tmp_path / "x_90bpm_Gmaj.wav", loop), b"acid", acid)
    actual = earmark.analyze(path)
    assert (actual.bpm, actual.key) == (180, "G major")
    assert actual.sources == {"kind": "chunk", "bpm": "chunk", "key": "name"}


def test_analyze_reads_a_samplers_root_note_unless_contradicted(tmp_path):
    sampler = struct.pack("<12xII16x", 50, 0)
    paths = [
        append_chunk(write_audio(tmp_path / f"{index}.wav", samples), b"smpl", sampler)
        for index, samples in enumerate([make_noise(decay=9), make_note(65)])
    ]
    actual = [(a.root_note, a.sources["root_note"]) for a in map(earmark.analyze, paths)]
    assert actual == [("D3", "chunk"), ("F4", "audio")]


def test_analyze_names_the_path_of_a_silent_file(tmp_path):
    with pytest.raises(AudioError, match=r"quiet\.wav.*silent"):
        earmark.analyze(write_audio(tmp_path / "quiet.wav", make_silence(1)))


@pytest.mark.slow
def test_analyze_gives_a_mix_no_tempo_in_bounded_memory():
    source = Audio(np.tile(make_loop(120, tonic=0), 230), RATE)
    earmark.analyze(Audio(source.samples[:, : 70 * RATE], RATE))
    tracemalloc.start()
    actual = earmark.analyze(source)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert get_musical_values(actual) == ("track", None, None, None)
    assert peak_bytes < 70e6


def test_analyze_command_reports_every_file_despite_errors(tmp_path, earmark_cli):
    loop = write_audio(tmp_path / "in/sub/loop.flac", make_loop(124))
    note = write_audio(tmp_path / "in/=note.wav", make_note(60))
    (broken := tmp_path / "in/broken.wav").write_text("not audio")
    output = tmp_path / "out.csv"
    result = earmark_cli("analyze", tmp_path / "in", note, "--json", "--csv", output, "--jobs", 1)
    records = result.records
    assert result.returncode == 1
    assert [record["path"] for record in records] == [str(note), str(broken), str(loop)]
    assert (records[0]["root_note"], records[0]["bpm"], records[2]["bpm"]) == ("C4", None, 124)
    assert set(records[1]) == {"path", "error"}
    rows = list(csv.DictReader(output.read_text("utf-8-sig").splitlines()))
    assert [(row["bpm"], row["bpm_source"], bool(row["error"])) for row in rows] == [
        ("", "", False),
        ("", "", True),
        ("124.0", "audio", False),
    ]


def test_analyze_command_prints_a_table_with_sources(tmp_path, earmark_cli):
    result = earmark_cli("analyze", write_audio(tmp_path / "beat_124bpm.wav", make_loop(124)))
    assert result.returncode == 0
    assert result.stdout.splitlines()[1].split()[:3] == ["loop", "124", "(name)"]


def test_analyze_command_rejects_missing_input_and_protects_files(tmp_path, earmark_cli):
    assert "no audio files" in earmark_cli("analyze", tmp_path).stderr
    assert earmark_cli("analyze", tmp_path / "missing.wav").returncode == 1
    note = write_audio(tmp_path / "note.wav", make_note(60))
    original = note.read_bytes()
    for options in ([], ["--force"]):
        assert earmark_cli("analyze", note, "--csv", note, *options).returncode != 0
        assert note.read_bytes() == original
