import av
import numpy as np
import pytest
from audio_measurements import decode_audio, find_clip_offset
from synthesis import make_noise, write_audio

from earmark import summarize_all
from earmark.fileio.cue_sheet import CueSheetError, read_cue_sheet

SHEET = """REM GENRE "Hard Rock"
REM DATE 1991
REM COMMENT "ExactAudioCopy v1.6"
PERFORMER "{artist}"
TITLE "Live"
FILE "{file}" WAVE
  TRACK 01 AUDIO
    TITLE "{title}"
    ISRC GBAAA9100001
    INDEX 01 00:00:00
  TRACK 02 AUDIO
    TITLE "AC/DC "cover""
    PERFORMER "Guest"
    INDEX 00 00:02:00
    INDEX 01 00:03:15
  TRACK 03 AUDIO
    INDEX 01 00:06:00
  TRACK 04 MODE1/2352
    INDEX 01 00:09:00
"""


def write_sheet(path, *, file="album.wav", title="One", artist="Band", encoding="utf-8"):
    text = SHEET.format(file=file, title=title, artist=artist)
    path.write_text(text, encoding, newline="\r\n")
    return path


@pytest.fixture
def image(tmp_path):
    tags = {"title": "Whole album", "isrc": "GBAAA9199999", "copyright": "CC0"}
    return write_audio(tmp_path / "music/album.flac", make_noise(8), tags=tags)


@pytest.fixture
def cue_sheet(image):
    return write_sheet(image.with_suffix(".cue"))


def test_read_cue_sheet_returns_times_and_tags(cue_sheet, image):
    tracks = read_cue_sheet(cue_sheet)
    assert [(t.path, t.number, t.start, t.end, t.title) for t in tracks] == [
        (image, 1, 0, 3.2, "One"),
        (image, 2, 3.2, 6, 'AC/DC "cover"'),
        (image, 3, 6, None, "Track 03"),
    ]
    assert [track.tags["artist"] for track in tracks] == ["Band", "Guest", "Band"]
    expected = {"album": "Live", "genre": "Hard Rock", "date": "1991", "track": "2/3"}
    assert expected.items() <= tracks[1].tags.items()


@pytest.mark.parametrize(
    ("encoding", "title", "artist"),
    [
        ("utf-8", "Café", "X"),
        ("utf-8-sig", "Café", "X"),
        ("utf-16", "Café", "X"),
        ("cp1252", "Für Elise", "Motörhead"),
        ("cp1252", "Don\N{RIGHT SINGLE QUOTATION MARK}t Stop", "Björk"),
        ("cp1250", "Żółta łódź", "Czesław"),
        ("cp1251", "Группа крови", "Кино"),
        ("cp932", "夜に駆ける", "椎名"),
        ("gbk", "月亮代表我的心", "邓丽君"),
    ],
)
def test_read_cue_sheet_decodes_legacy_encodings(tmp_path, encoding, title, artist):
    sheet = write_sheet(tmp_path / "a.cue", title=title, artist=artist, encoding=encoding)
    track = read_cue_sheet(sheet)[0]
    assert (track.title, track.tags["artist"]) == (title, artist)


@pytest.mark.parametrize("file", ["ALBUM.FLAC", "C:\\Rips\\album.wav", "CDImage.ape", "album"])
def test_read_cue_sheet_finds_converted_or_renamed_image(image, file):
    write_audio(image.with_name("other.wav"), make_noise())
    assert read_cue_sheet(write_sheet(image.with_suffix(".cue"), file=file))[0].path == image


def test_read_cue_sheet_assigns_track_to_file_of_index_01(tmp_path):
    lines = ["file a.wav wave", "track 1 audio", "index 1 0:0:0", "track 2 audio", "index 0 3:0:0"]
    (tmp_path / "a.cue").write_text("\r".join([*lines, "file b c.wav wave", "index 1 0:1:0"]))
    tracks = read_cue_sheet(tmp_path / "a.cue")
    assert [(t.path.name, t.start, t.end) for t in tracks] == [
        ("a.wav", 0, None),
        ("b c.wav", 1, None),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("00:03:15", "00:03:75", "line 15: invalid 'INDEX 01 00:03:75'"),
        ("00:06:00", "00:01:00", "track 2 does not start before the next"),
        ("INDEX 01 00:03:15", "", "track 2 has no INDEX 01"),
        ("TRACK 03", "TRACK 02", "track 2 is defined twice"),
        ("FILE", "REM", "INDEX comes before any FILE"),
        ("AUDIO", "MODE1/2048", "no TRACK of type AUDIO"),
        ("Live", "x" * (1 << 20), "exceeds the limit"),
    ],
    ids=range(7),
)
def test_read_cue_sheet_names_cause_of_invalid_sheet(cue_sheet, old, new, message):
    cue_sheet.write_text(cue_sheet.read_text().replace(old, new))
    with pytest.raises(CueSheetError, match=message):
        read_cue_sheet(cue_sheet)


@pytest.mark.parametrize("names", [["album.cue"], ["."], ["album.cue", "album.flac"]])
def test_summarize_command_makes_song_of_each_track(
    tmp_path, cue_sheet, image, names, earmark_cli, run_in_process
):
    write_sheet(image.with_name("stale.cue"), file="gone.wav")
    paths = [image.parent / name for name in names]
    options = ["-o", tmp_path / "out", "--format", "flac", "--json"]
    records = earmark_cli("summarize", *paths, *options).records
    assert [(r["path"], r["cue_track"], r["start"], r["end"]) for r in records] == [
        (str(image), 1, 0, 3.2), (str(image), 2, 3.2, 6), (str(image), 3, 6, 8),
    ]  # fmt: skip
    output = tmp_path / "out/album/02 AC_DC _cover_.flac"
    assert records[1]["output"] == str(output)
    assert find_clip_offset(decode_audio(output), decode_audio(image)) == pytest.approx(3.2)
    with av.open(output) as container:
        tags = {name.lower(): text for name, text in container.metadata.items()}
    expected = {"title": 'AC/DC "cover"', "artist": "Guest", "album": "Live", "copyright": "CC0"}
    assert expected.items() <= tags.items()
    assert "isrc" not in tags


def test_summarize_all_rewrites_only_edited_track(tmp_path, cue_sheet, run_in_process):
    summarize_all(cue_sheet, output=tmp_path / "out")
    cue_sheet.write_text(cue_sheet.read_text().replace("Guest", "Host"))
    outcomes = summarize_all(cue_sheet, output=tmp_path / "out")
    assert [outcome.skipped for outcome in outcomes] == [True, False, True]


def test_results_csv_of_tracks_works_as_manifest(tmp_path, cue_sheet, run_in_process):
    first = summarize_all(cue_sheet, csv=tmp_path / "times.csv", length=1)
    second = summarize_all(manifest=tmp_path / "times.csv", output=tmp_path / "out")
    assert [outcome.track for outcome in second] == read_cue_sheet(cue_sheet)
    times = [[(o.summary.start, o.summary.end) for o in outcomes] for outcomes in (first, second)]
    np.testing.assert_allclose(*times, atol=0.002)


def test_summarize_all_drops_tracks_outside_time_range(cue_sheet, run_in_process):
    outcomes = summarize_all(cue_sheet, start=4, end=7)
    assert [(o.summary.start, o.summary.end) for o in outcomes] == [(4, 6), (6, 7)]
