import numpy as np
import pytest
from song_synthesis import RATE, synthesize_song
from synthesis import make_noise, make_tone, write_audio

SHEET = """PERFORMER "The Band"
TITLE "Live"
FILE "album.wav" WAVE
TRACK 01 AUDIO
TITLE "Morning Rain"
INDEX 01 00:00:00
TRACK 02 AUDIO
TITLE "{title}"
INDEX 01 {seconds}:00
"""


def make_song(seed):
    return synthesize_song("VCVC", seed=seed).samples[: 55 * RATE]


def make_drone():
    return np.concatenate([make_tone(hz, 5, RATE) for hz in range(100, 650, 50)])


@pytest.mark.slow
def test_search_with_song_returns_whole_songs_and_cue_tracks(tmp_path, open_library):
    music = tmp_path / "music"
    query = write_audio(music / "query.flac", make_song(0), RATE)
    write_audio(music / "other.flac", make_song(1), RATE)
    write_audio(music / "hiss.flac", make_noise(1), RATE)
    write_audio(music / "album.flac", np.r_[make_drone(), make_song(2)], RATE)
    (music / "album.cue").write_text(SHEET.format(title="Encore", seconds="00:55"))
    with open_library(tmp_path / "library") as library:
        library.index(music)
        *songs, drone, hiss = library.search(query)
        segments = library.search(query, per_file=2)
    assert {(hit.path.name, hit.cue_track, hit.start, round(hit.end)) for hit in songs} == {
        ("other.flac", None, 0, 55),
        ("album.flac", 2, 55, 110),
    }
    assert {hit.verdict for hit in songs} <= {"very close", "related"}
    assert (drone.description, drone.verdict) == ("The Band - Morning Rain", "distant")
    assert hiss.path.name == "hiss.flac"
    assert max(hit.end - hit.start for hit in segments) < 30


@pytest.mark.parametrize("name", ["", "album.cue"])
def test_index_gives_each_cue_track_a_search_entry(tmp_path, open_library, name):
    image = write_audio(tmp_path / "music/album.flac", make_noise(5))
    sheet = image.with_suffix(".cue")

    def search_tracks(match):
        return [(hit.cue_track, hit.start, hit.end) for hit in library.search(match=match)]

    with open_library(tmp_path / "library") as library:
        for title in ("Thunder", "Lightning"):
            sheet.write_text(SHEET.format(title=title, seconds="00:02"))
            assert library.index(image.parent / name).skipped == ()
            assert search_tracks(title) == [(2, 2, 5)]
        assert search_tracks("thunder") == []
        assert search_tracks("band live") == [(1, 0, 2), (2, 2, 5)]
        sheet.unlink()
        library.index()
        assert search_tracks("lightning") == []
        assert search_tracks("album") == [(None, 0, 5)]
