import csv

import pytest
from audio_measurements import decode_audio, find_clip_offset, measure_duration
from synthesis import make_noise, write_audio

from earmark import summarize_all


@pytest.fixture
def run_manifest(tmp_path, run_in_process):
    write_audio(tmp_path / "music/a.wav", make_noise(6))
    write_audio(tmp_path / "music/b/a.wav", make_noise(4))

    def run_manifest(*lines, output=tmp_path / "out", **options):
        (tmp_path / "songs.csv").write_text("\n".join(lines))
        return summarize_all(manifest=tmp_path / "songs.csv", output=output, **options)

    return run_manifest


def test_manifest_row_sets_id_output_and_times(tmp_path, run_manifest, earmark_cli):
    run_manifest(
        "Path;ID;Output;Start;Length", "music/a.wav;007;;0:01,5;2", "music/b/a.wav;;x/y.flac;;30"
    )
    options = ["--manifest", tmp_path / "songs.csv", "-o", tmp_path / "out", "--json"]
    positioned, whole = earmark_cli("summarize", *options).records
    assert (positioned["id"], positioned["start"], positioned["end"]) == ("007", 1.5, 3.5)
    assert (positioned["output"], positioned["warnings"]) == (str(tmp_path / "out/007.mp3"), [])
    assert find_clip_offset(
        decode_audio(positioned["output"]), decode_audio(positioned["path"])
    ) == pytest.approx(1.5, abs=1e-3)
    assert (whole["id"], whole["output"]) == (None, str(tmp_path / "out/x/y.flac"))
    assert whole["warnings"][0].startswith("returned whole")


def test_manifest_without_ids_mirrors_directories(tmp_path, run_manifest):
    rows = ["path,length", "music/a.wav,1", "music/a.wav,2", "music/b/a.wav,auto"]
    outcomes = run_manifest(*rows)
    names = [outcome.output.relative_to(tmp_path / "out").as_posix() for outcome in outcomes]
    assert names == ["a.mp3", "a (wav).mp3", "b/a.mp3"]
    assert [round(measure_duration(outcome.output), 2) for outcome in outcomes] == [1, 2, 4]
    assert [outcome.skipped for outcome in run_manifest(*rows)] == [True] * 3


def test_manifest_output_is_relative_to_manifest_without_directory(tmp_path, run_manifest):
    named, plain = run_manifest(
        "path,output", "music/a.wav,clips/No. 1", "music/b/a.wav,", output=None
    )
    assert (named.output, plain.output, plain.error) == (tmp_path / "clips/No. 1.mp3", None, None)


def test_manifest_ids_neither_escape_nor_collide(tmp_path, run_manifest):
    ids = ["../up", str(tmp_path / "root"), "a/b", "a\\b", "A_B", "..", "con"]
    outcomes = run_manifest("path,id", *(f"music/b/a.wav,{id}" for id in ids))
    assert [outcome.id for outcome in outcomes] == ids
    assert {outcome.output.parent for outcome in outcomes} == {tmp_path / "out"}
    assert len({outcome.output.name.lower() for outcome in outcomes}) == len(ids)


def test_manifest_output_cannot_leave_directory(tmp_path, run_manifest):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/link").symlink_to(tmp_path / "music")
    outputs = ["../x.mp3", "..\\x.mp3", tmp_path / "x.mp3", "link/x.mp3"]
    outcomes = run_manifest("path,output", *(f"music/a.wav,{name}" for name in outputs), force=True)
    assert ["lies outside" in outcome.error for outcome in outcomes] == [True] * 4
    assert not list(tmp_path.rglob("x.mp3"))


def test_manifest_output_takes_precedence_over_id_and_is_unique(run_manifest):
    by_id, named, again = run_manifest(
        "path,id,output", "music/a.wav,x,", "music/b/a.wav,y,x.mp3", "music/a.wav,z,X.MP3"
    )
    assert (by_id.output.name, named.output.name) == ("x (2).mp3", "x.mp3")
    assert "already the path of another output" in again.error
    assert measure_duration(named.output) == 4


def test_manifest_output_never_overwrites_other_source(tmp_path, run_manifest):
    rows = ["path,output", "music/a.wav,music/b/a.wav", "music/b/a.wav,"]
    assert "never overwritten" in run_manifest(*rows, output=None, force=True)[0].error
    assert measure_duration(tmp_path / "music/b/a.wav") == 4


def test_manifest_id_keeps_output_path_when_source_changes(run_manifest):
    (first,), (second,) = (
        run_manifest("path,id", "music/a.wav,7"),
        run_manifest("path,id", "music/b/a.wav,7"),
    )
    assert first.output == second.output
    assert measure_duration(second.output) == 4


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("music/a.wav,1,,,", "line 3: id='1' is already used on line 2"),
        ("music/a.wav,2,soon,,", "line 3: the start is 'soon'"),
        ("music/a.wav,2,,0,", "line 3: invalid length=0"),
        (",2,,,", "line 3: the path is missing"),
        ("music/a.wav,2,99,,", "runs from 0.0 to 6.0 s"),
        ("music/a.wav,2,,,a.ogg", "cannot write the preview as .ogg"),
        ("gone.wav,2,,,", "no such file"),
    ],
)
def test_manifest_invalid_row_fails_alone_with_reason(run_manifest, row, message):
    good, bad = run_manifest("path,id,start,length,output", "music/b/a.wav,1,,,", row)
    assert good.error is None
    assert message in bad.error


def test_manifest_start_near_end_warns_cut_short(run_manifest):
    (outcome,) = run_manifest("path,start,length", "music/a.wav,5,3")
    assert (outcome.summary.end, measure_duration(outcome.output)) == (6, 1)
    assert outcome.summary.warnings[0].startswith("cut short")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1,3.5,", (1, 3.5)),
        ("1,3.5,2.5", (1, 3.5)),
        ("1,3.5,auto", (1, 3.5)),
        ("1,3.5,2-4", (1, 3.5)),
        ("1,3.5,4", "line 2: length=4 conflicts with start=1 and end=3.5"),
        ("3,1,", "end=1 is not after start=3"),
        (",3,", "end=3 needs a start"),
    ],
)
def test_manifest_end_is_honored_or_conflict_is_named(run_manifest, cells, expected):
    (outcome,) = run_manifest("path,start,end,length", f"music/a.wav,{cells}", length=5)
    if isinstance(expected, str):
        assert expected in outcome.error
    else:
        assert (outcome.summary.start, outcome.summary.end) == expected
        assert measure_duration(outcome.output) == pytest.approx(2.5, abs=0.002)


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({}, (1, 3)),
        ({"start": 3.25}, (3.25, 5.25)),
        ({"length": 4}, (1, 5)),
        ({"end": 2}, (1, 2)),
        ({"start": 3.5, "end": 4.5}, (3.5, 4.5)),
        ({"start": 2, "length": ""}, (2, 3)),
        ({"end": 5, "length": 4}, (1, 5)),
        ({"end": 5, "length": 3}, None),
    ],
)
def test_results_csv_as_manifest_follows_edited_cells(tmp_path, run_manifest, edits, expected):
    table = tmp_path / "times.csv"
    (first,) = run_manifest("path,id,start,length", "music/a.wav,one,1,2", csv=table)
    (row,) = csv.DictReader(table.read_text("utf-8-sig").splitlines())
    (second,) = run_manifest(",".join(row), ",".join(map(str, (row | edits).values())))
    if expected is None:
        assert "length=3 conflicts" in second.error
    else:
        assert (second.output, second.summary.start, second.summary.end) == (
            first.output,
            *expected,
        )


def test_results_csv_as_manifest_follows_new_output_and_format(tmp_path, run_manifest):
    table = tmp_path / "times.csv"
    rows = ["music/a.wav,-A1,", "music/b/a.wav,=2,x/y.flac", "gone.wav,4,"]
    first = run_manifest("path,id,output", *rows, csv=table, length=2)
    second = summarize_all(manifest=table, output=tmp_path / "shop", format="opus")
    assert [outcome.id for outcome in second] == [outcome.id for outcome in first]
    assert [outcome.output for outcome in second] == [
        tmp_path / "shop/-A1.opus", tmp_path / "shop/x/y.opus", None,
    ]  # fmt: skip
    assert second[0].id == "-A1"
