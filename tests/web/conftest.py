import threading
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import httpx
import numpy as np
import pytest
from synthesis import make_chirp, make_noise, make_silence, make_tone, write_audio

from earmark import Library
from earmark.synthesis.instruments import RATE
from earmark.synthesis.song import synthesize_song
from earmark.web.server import run_server

TOKEN = "test-token"


class ServerClient:
    """An authenticated client of a running server, with access to the server's state."""

    def __init__(self, server, http):
        self.url, self.state, self.http = server.url, server.state, http
        self.get, self.post, self.delete = http.get, http.post, http.delete

    def post_json(self, route, **body):
        return self.post(f"/api/{route}", json=body).raise_for_status().json()

    def search_hits(self, **request):
        return self.post_json("search", **request)["hits"]

    def find_id(self, name):
        [hit] = self.search_hits(name=name)
        return hit["id"]

    def upload_file(self, path):
        response = self.post("/api/uploads", params={"name": path.name}, content=path.read_bytes())
        return response.raise_for_status().json()

    def wait_for_tasks(self):
        """Wait until the queued tasks have ended, and return the status of all tasks."""
        for task_queue in (self.state.task_queue, self.state.map_queue):
            finished = threading.Event()
            task_queue.add_function(finished.set)
            assert finished.wait(300)
        return self.get("/api/work").json()


@contextmanager
def open_server(library, **options):
    with library, run_server(library, token=TOKEN, **options) as server:
        threading.Thread(target=server.run_tasks, daemon=True).start()
        with httpx.Client(
            base_url=f"http://127.0.0.1:{urlsplit(server.url).port}",
            headers={"Authorization": f"Bearer {TOKEN}"},
            timeout=300,
            trust_env=False,
        ) as http:
            yield ServerClient(server, http)


@pytest.fixture
def start_server(tmp_path):
    """Serve a new library of some directories: `start_server(directory, host="0.0.0.0")`."""
    with ExitStack() as stack:

        def start_new_server(*directories, library_class=Library, **options):
            library = library_class(tmp_path / "library", jobs=1)
            if directories:
                library.index(*directories)
            return stack.enter_context(open_server(library, **options))

        yield start_new_server


@pytest.fixture(scope="session")
def sounds(tmp_path_factory):
    """The directory that `server` has indexed."""
    directory = tmp_path_factory.mktemp("web") / "sounds"
    for hz in (220, 330, 440, 660):
        write_audio(directory / "tones" / f"tone {hz}.wav", make_tone(hz, 1.0, decay=2))
    for seed in range(3):
        samples = make_noise(0.4 + seed / 5, seed=seed, decay=5)
        write_audio(directory / "noises" / f"hiss {seed}.wav", samples)
    write_audio(directory / "noises" / "hiss again.flac", make_noise(0.4, seed=0, decay=5))
    write_audio(directory / "odd" / "sweep.aiff", make_chirp(), tags={"comment": "<b>rising</b>"})
    write_audio(directory / "odd" / "long note.aiff", make_tone(523, 15.0, 44_100), 44_100)
    (directory / "odd" / "broken.wav").write_text("not audio")
    recording = make_silence(660, 8000)
    recording[8000 * 60 :][:4000] = make_noise(0.5, 8000, seed=9)
    for start, hz in ((200, 1100), (400, 1050), (600, 1000)):
        recording[8000 * start :][:8000] = make_tone(hz, 1.0, 8000, decay=1)
    write_audio(directory / "field" / "night.wv", recording, 8000, codec="wavpack")
    samples = synthesize_song(np.random.default_rng(0))[0]
    write_audio(directory / "song.flac", 0.8 * samples / np.abs(samples).max(), RATE)
    return directory


@pytest.fixture(scope="session")
def queries(tmp_path_factory):
    """A directory of files that are in no library."""
    directory = tmp_path_factory.mktemp("queries")
    write_audio(directory / "beep.wav", make_tone(1000, 1.0, 8000, decay=1), 8000)
    write_audio(directory / "hum.wav", make_tone(225, 1.0, decay=2))
    events = [make_noise(0.5, seed=7, decay=5), make_silence(0.5), make_tone(335, 1.0, decay=2)]
    write_audio(directory / "hiss then tone.wav", np.concatenate(events))
    return directory


@pytest.fixture(scope="session")
def server(sounds):
    """A server of `sounds`, which tests share and must leave unchanged."""
    library = Library(sounds.with_name("library"), jobs=1)
    library.index(sounds)
    with open_server(library) as client:
        yield client
