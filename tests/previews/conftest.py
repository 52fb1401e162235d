import numpy as np
import pytest
from synthesis import make_tone, write_audio

from earmark.synthesis.instruments import RATE
from earmark.synthesis.song import synthesize_song


@pytest.fixture(scope="session")
def song_file(tmp_path_factory):
    samples, _ = synthesize_song(np.random.default_rng(0))
    path = tmp_path_factory.mktemp("song") / "song.flac"
    return write_audio(path, 0.8 * samples / np.abs(samples).max(), RATE, tags={"title": "A song"})


@pytest.fixture
def run_in_process(monkeypatch):
    """Run jobs in this process, since starting workers would dominate a test's time."""
    from earmark.parallel.worker_pool import map_ordered

    def map_serially(function, items, **options):
        for item in items:
            yield from map_ordered(function, [item])

    monkeypatch.setattr("earmark.previews.batch.map_ordered", map_serially)


@pytest.fixture
def write_songs(tmp_path):
    """Write short songs by name under music/. Each is a tenth of a second longer than the last."""
    paths = []

    def write_named_songs(*names):
        for name in names:
            paths.append(
                write_audio(tmp_path / "music" / name, make_tone(seconds=2 + len(paths) / 10))
            )
        return paths[-len(names) :]

    return write_named_songs
