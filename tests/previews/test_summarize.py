import csv
import io
import subprocess
import sys

import jams
import mir_eval
import numpy as np
import pytest
from audio_measurements import decode_audio, find_clip_offset, measure_duration
from PIL import Image
from synthesis import make_noise, make_tone, write_audio

import earmark
from earmark import Audio, AudioError, EarmarkError
from earmark.audio.decoder import open_audio


@pytest.fixture(scope="module")
def summary(song_file):
    return earmark.summarize(song_file, length=12, top=2)


def get_prefixes(warnings):
    return [warning.partition(":")[0] for warning in warnings]


def test_summarize_finds_repeats_without_warning(summary, song_file):
    assert summary.path == song_file
    assert summary.end - summary.start == pytest.approx(12, abs=0.002)
    assert summary.duration == pytest.approx(measure_duration(song_file), abs=0.001)
    assert (len(summary.repeats) > 1, len(summary.alternatives)) == (True, 1)
    assert summary.warnings == ()


def test_summarize_samples_matches_file(summary, song_file):
    in_memory = earmark.summarize(Audio(*decode_audio(song_file)), length=12, top=2)
    assert (in_memory.path, in_memory.start) == (None, summary.start)
    file = io.BytesIO()
    in_memory.save(file, format="wav", span=in_memory.alternatives[0])
    assert measure_duration(file.getvalue()) == pytest.approx(12, abs=0.002)


@pytest.mark.parametrize("format", ["mp3", "m4a"])
def test_save_matches_reported_time_for_lossy_formats(song_file, tmp_path, format):
    samples, rate = decode_audio(song_file)
    source = write_audio(tmp_path / f"song.{format}", samples[:1, : 50 * rate], rate)
    summary = earmark.summarize(source, length=6)
    summary.save(tmp_path / f"preview.{format}")
    preview = decode_audio(tmp_path / f"preview.{format}")
    offset = find_clip_offset(preview, decode_audio(source), near=summary.start)
    assert offset == pytest.approx(summary.start, abs=0.001)
    assert offset + preview[0].shape[1] / rate == pytest.approx(summary.end, abs=0.001)
    assert np.abs(preview[0][:, -rate // 20 :]).max() < 0.02


def test_save_matches_reported_time_after_corrupt_region(song_file, tmp_path):
    corrupted = bytearray(song_file.read_bytes())
    corrupted[30_000:90_000] = bytes(60_000)
    (tmp_path / "a.flac").write_bytes(corrupted)
    summary = earmark.summarize(tmp_path / "a.flac", length=6)
    summary.save(tmp_path / "b.wav", fade_in=0, fade_out=0)
    with open_audio(tmp_path / "a.flac") as reader:
        samples, rate = np.concatenate(list(reader.iter_blocks()), axis=1), reader.rate
    assert summary.start > 10
    assert np.array_equal(
        decode_audio(tmp_path / "b.wav")[0],
        samples[:, round(summary.start * rate) :][:, : 6 * rate],
    )


def test_save_overwrites_only_own_output_and_never_source(summary, tmp_path):
    path = tmp_path / "preview.wav"
    summary.save(path)
    summary.save(path, fade_out=3)
    foreign_bytes = write_audio(path, make_tone()).read_bytes()
    with pytest.raises(EarmarkError, match="--force"):
        summary.save(path)
    assert path.read_bytes() == foreign_bytes
    summary.save(path, force=True)
    assert measure_duration(path) == pytest.approx(12, abs=0.002)
    with pytest.raises(EarmarkError, match="never overwritten"):
        summary.save(summary.path, force=True)
    assert list(tmp_path.iterdir()) == [path]


def test_summarize_returns_short_song_whole_with_warning():
    summary = earmark.summarize(Audio(make_tone(seconds=5), 22_050), length=30)
    assert (summary.start, summary.end) == (0, 5)
    assert get_prefixes(summary.warnings) == ["returned whole"]


def test_summarize_warns_without_chorus():
    assert get_prefixes(earmark.summarize(Audio(make_noise(40), 22_050)).warnings) == [
        "low confidence"
    ]


@pytest.mark.parametrize("format", ["wav", "aiff", "flac", "mp3", "opus", "mka"])
def test_summarize_warns_only_for_truncated_source(tmp_path, format):
    path = write_audio(tmp_path / f"a.{format}", make_noise(8))
    assert get_prefixes(earmark.summarize(path).warnings) == ["returned whole"]
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert get_prefixes(earmark.summarize(path).warnings) == ["truncated source", "returned whole"]


def test_summarize_ignores_wrong_duration_estimate(tmp_path):
    quiet_then_loud = np.concatenate([np.zeros(88_200), make_noise(6)])
    path = write_audio(tmp_path / "a.aac", quiet_then_loud, codec="aac", container="adts")
    assert get_prefixes(earmark.summarize(path).warnings) == ["returned whole"]


def test_summarize_error_names_file(tmp_path):
    with pytest.raises(AudioError, match=r"missing\.mp3: no such file"):
        earmark.summarize(tmp_path / "missing.mp3")


def test_summarize_command_exports_parse_with_independent_readers(song_file, tmp_path, earmark_cli):
    names = {"labels": "a.lab", "regions": "a.csv", "jams": "a.jams", "plot": "a.png", "csv": "t"}
    options = [part for kind, name in names.items() for part in (f"--{kind}", tmp_path / name)]
    (record,) = earmark_cli("summarize", song_file, "--json", "--top", 2, *options).records
    expected = [("preview", record["start"], record["end"])]
    expected += [(span["label"], span["start"], span["end"]) for span in record["sections"]]
    expected += [("alternative", span["start"], span["end"]) for span in record["alternatives"]]

    intervals, labels = mir_eval.io.load_labeled_intervals(str(tmp_path / "a.lab"))
    assert [(label, *times) for label, times in zip(labels, intervals, strict=True)] == expected

    jam = jams.load(str(tmp_path / "a.jams"), validate=True, strict=True)
    observations = [
        each for annotation in jam.search(namespace="segment_open") for each in annotation
    ]
    assert sorted((e.value, e.time, round(e.time + e.duration, 3)) for e in observations) == sorted(
        expected
    )
    assert jam.file_metadata.duration == record["duration"]

    def parse_time(text):
        minutes, rest = text.split(":")
        return round(60 * int(minutes) + float(rest), 3)

    regions = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [(r["Name"], parse_time(r["Start"]), parse_time(r["End"])) for r in regions] == expected
    assert [r["#"] for r in regions[:2]] == ["R1", "R2"]

    (row,) = csv.DictReader((tmp_path / "t").read_text("utf-8-sig").splitlines())
    assert (row["path"], float(row["start"])) == (str(song_file), record["start"])
    assert len(row["repeats"].split()) == len(record["repeats"])

    matrix = np.asarray(Image.open(tmp_path / "a.png").convert("L"))[450:1050, 150:800]
    assert 0.01 < (matrix < 128).mean() < 0.5


def test_summarize_command_imports_no_pool_or_plotting_for_one_song(song_file, tmp_path):
    script = (
        "import atexit, sys; from earmark.cli import main; "
        "atexit.register(lambda: print(*sys.modules)); main()"
    )
    command = [sys.executable, "-c", script, "summarize", song_file, "-o", tmp_path / "a.flac"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "confidence" in run.stdout
    assert not {"loky", "matplotlib", "distributed", "fastapi"} & set(run.stdout.split())


def test_summarize_time_range_reports_file_times(summary, song_file, tmp_path, earmark_cli):
    samples, rate = decode_audio(song_file)
    padding = make_noise(30, rate)
    path = write_audio(tmp_path / "mix.flac", np.r_[padding, samples[0], padding], rate)
    options = ["--from", 30, "--to", 30 + summary.duration, "--length", 12, "--json"]
    (record,) = earmark_cli("summarize", path, *options).records
    assert record["start"] == pytest.approx(summary.start + 30, abs=0.05)
    assert (record["offset"], record["duration"]) == (30, pytest.approx(summary.duration, abs=0.01))
    starts = [span["start"] - 30 for span in record["repeats"]]
    assert starts == pytest.approx([span.start for span in summary.repeats], abs=0.05)
