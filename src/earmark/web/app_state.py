"""State that all requests share: the `Library`, the upload store and the background tasks."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import Depends, Request

import earmark
from earmark.audio.decoder import open_audio
from earmark.errors import UnavailableError
from earmark.library.library import Library
from earmark.library.results import Duplicates, Entry, IndexReport
from earmark.parallel.worker_pool import ProgressCallback
from earmark.pretrained.model_files import CLAP_ALIAS
from earmark.synthesis.instruments import RATE, SYNTHESIZERS
from earmark.synthesis.song import synthesize_song
from earmark.web.tasks import BackgroundTask, TaskQueue
from earmark.web.uploads import Upload, UploadStore


class AppState:
    """The state of one server. `is_loopback_only` says that it listens on loopback."""

    def __init__(self, library: Library, uploads: UploadStore, *, is_loopback_only: bool) -> None:
        self.library, self.uploads = library, uploads
        self.is_loopback_only = is_loopback_only
        #: Run by the main thread, where Ctrl-C can interrupt it.
        self.task_queue = TaskQueue()
        #: Run by a second thread, so that the map does not wait for a long scan.
        self.map_queue = TaskQueue()
        self.scan_task: BackgroundTask[IndexReport] = BackgroundTask(self.task_queue)
        self.duplicates_task: BackgroundTask[list[Duplicates]] = BackgroundTask(self.task_queue)
        #: By their names in the API.
        self.tasks: dict[str, BackgroundTask[Any]] = {
            "preparation": BackgroundTask(self.task_queue),
            "scan": self.scan_task,
            "duplicates": self.duplicates_task,
            "removal": BackgroundTask(self.task_queue),
            "download": BackgroundTask(self.task_queue),
            "map": BackgroundTask(self.map_queue),
        }

    def get_sound(self, id: str) -> Entry | Upload:
        """Return the library file or the upload that has this id."""
        return self.library.entry(int(id)) if id.isdecimal() else self.uploads.get_upload(id)

    def resolve_path(self, id: str) -> Path:
        """Return the path of a sound. No other code turns a request into a file to read."""
        sound = self.get_sound(id)
        if isinstance(sound, Entry) and sound.offline:
            raise UnavailableError(f"{sound.path.name} is offline; connect its drive, or rescan")
        return sound.path

    def resolve_audio_path(self, id: str) -> Path:
        """Like `resolve_path`, but raise if something that is not audio has replaced the file."""
        path = self.resolve_path(id)
        with open_audio(path):
            return path

    def start_search_warm_up(self) -> None:
        """Queue a first search, which compiles the kernels and loads the vector index."""
        self.tasks["preparation"].submit_run(self._warm_up_search)

    def start_summary_warm_up(self) -> None:
        """Queue a first summary, which compiles the kernels and loads the network."""
        BackgroundTask[None](self.task_queue).submit_run(_warm_up_summary)

    def start_scan(self, *paths: Path) -> None:
        """Queue a scan of `paths`, or with none, of every indexed directory."""

        def scan_paths(progress: ProgressCallback) -> IndexReport:
            try:
                report = self.library.index(*paths, progress=progress)
            finally:
                self.duplicates_task.discard_result()
            self._warm_up_search(progress)
            return report

        self.scan_task.submit_run(scan_paths, even_if_busy=bool(paths))

    def start_removal(self, directory: Path) -> None:
        """Queue the removal of the entries under `directory`."""

        def remove_entries(_: ProgressCallback) -> None:
            self.library.forget(directory)
            self.duplicates_task.discard_result()

        self.tasks["removal"].submit_run(remove_entries, even_if_busy=True)

    def start_duplicate_search(self, *, variants: bool) -> None:
        """Queue a search for duplicates, and with `variants`, for edited versions."""
        self.duplicates_task.submit_run(
            lambda progress: self.library.duplicates(variants=variants, progress=progress)
        )

    def start_model_download(self) -> None:
        """Queue the download of the recommended model, and then a scan that applies it."""

        def download_model(progress: ProgressCallback) -> None:
            self.library.set_model(CLAP_ALIAS, progress=progress)
            self.start_scan()

        self.tasks["download"].submit_run(download_model)

    def start_map_update(self) -> None:
        """Queue the computation of the map's missing positions."""
        self.tasks["map"].submit_run(lambda _: self.library.browser.update_map())

    def _warm_up_search(self, progress: ProgressCallback) -> None:
        rng = np.random.default_rng(0)
        samples = np.concatenate([synthesize(rng) for synthesize in 2 * SYNTHESIZERS])
        audio = earmark.Audio(samples, RATE)
        self.library.search(audio, progress=progress)
        self.library.search(text="rain")
        # Excerpt search has kernels of its own.
        earmark.compare(audio, audio, a_span=(1, 4))


def _warm_up_summary(_: ProgressCallback) -> None:
    earmark.summarize(earmark.Audio(synthesize_song(np.random.default_rng(0))[0], RATE))


async def _get_app_state(request: Request) -> AppState:
    state: AppState = request.app.state.earmark
    return state


AppStateDependency = Annotated[AppState, Depends(_get_app_state)]
