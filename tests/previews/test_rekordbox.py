import shutil
from xml.etree import ElementTree

import pytest
from synthesis import make_noise, write_audio

import earmark


@pytest.fixture
def collection(tmp_path, song_file, earmark_cli, run_in_process):
    """The XML of a second run, whose summaries come from the output registry."""
    write_audio(tmp_path / "music/b.flac", make_noise(3), tags={"artist": '<A & "B">\x01'})
    shutil.copy(song_file, tmp_path / "music/a #1 & é.flac")
    options = ["--labels", tmp_path / "labels", "--rekordbox", tmp_path / "a.xml", "--json"]
    earmark_cli("summarize", tmp_path / "music", *options)
    assert earmark_cli("summarize", tmp_path / "music", *options).records[0]["skipped"]
    return tmp_path / "a.xml"


def test_write_rekordbox_xml_escapes_text_and_omits_unknown_values(collection, tmp_path):
    song, noise = ElementTree.parse(collection).findall("COLLECTION/TRACK")
    assert song.get("Location") == f"file://localhost{tmp_path}/music/a%20%231%20%26%20%C3%A9.flac"
    assert (noise.get("Name"), noise.get("Artist")) == ("b", '<A & "B">\\x01')
    assert (noise.get("AverageBpm"), noise.get("Tonality"), noise.find("TEMPO")) == (None,) * 3


def test_write_rekordbox_xml_parses_with_pyrekordbox(collection, song_file):
    xml = pytest.importorskip("pyrekordbox").RekordboxXml(collection)
    summary, track = earmark.summarize(song_file), xml.get_track(0)
    assert (xml.num_tracks, xml.get_playlist("Earmark").get_tracks()) == (2, [1, 2])
    assert (track.Name, track.AverageBpm) == ("A song", pytest.approx(120, abs=0.1))
    assert track.Location.endswith("a #1 & é.flac")
    assert track.Tonality == summary.key.replace(" major", "").replace(" minor", "m")
    (tempo,) = track.tempos
    assert (tempo.Inizio, tempo.Bpm) == (pytest.approx(0, abs=0.01), pytest.approx(120, abs=0.02))
    assert (tempo.Metro, tempo.Battito) == ("4/4", 1)
    sections = [section for section in summary.sections if section.label != "silence"]
    memory_cues = [mark for mark in track.marks if mark.Num == -1]
    assert [(mark.Start, mark.Name.split()[0].lower()) for mark in memory_cues] == [
        (section.start, section.label) for section in sections
    ]
    hot_cues = [mark for mark in track.marks if mark.Num >= 0]
    assert [mark.Num for mark in hot_cues] == list(range(min(8, len(sections))))
    assert {span.start for span in summary.repeats} <= {mark.Start for mark in hot_cues}
