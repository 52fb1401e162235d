"""Summarize directories, CUE sheets or a manifest, and write previews and annotation files."""

import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import batched, chain
from pathlib import Path

from earmark.audio.clip import ClipOptions
from earmark.errors import EarmarkError, UsageError, import_extra
from earmark.fileio.atomic_write import remove_stale_temp_files, remove_temp_file
from earmark.fileio.output_registry import OutputRegistry, open_output
from earmark.fileio.paths import StrPath, make_absolute
from earmark.parallel.worker_pool import ProgressCallback, map_ordered
from earmark.previews.api import FADE_IN, FADE_OUT, LengthLike, Summary, validate_top
from earmark.previews.inputs import SongRequest, find_songs, restrict_time_range
from earmark.previews.jobs import Destination, Job, run_job
from earmark.previews.manifest import read_manifest
from earmark.previews.planner import BatchPlanner, SongPlan
from earmark.previews.rekordbox import write_rekordbox_xml
from earmark.previews.results import Outcome, write_results_csv
from earmark.structure.base import LengthRange
from earmark.structure.registry import get_summary_method
from earmark.time_span import check_time_range

# Planning reads each source's ends, so songs are planned in chunks: a small one first, for a
# quick first result, then large ones, since the workers restart for each chunk.
_FIRST_CHUNK_SIZE, _CHUNK_SIZE = 256, 4096


def summarize_all(
    paths: StrPath | Iterable[StrPath] = (),
    *,
    manifest: StrPath | None = None,
    length: LengthLike = "auto",
    top: int = 1,
    lead_in: float | None = None,
    start: float = 0.0,
    end: float | None = None,
    method: str = "default",
    measure: str | None = None,
    levels: Sequence[int] | None = None,
    output: StrPath | None = None,
    format: str | None = None,
    bitrate: int | None = None,
    fade_in: float = FADE_IN,
    fade_out: float = FADE_OUT,
    loudness: float | None = None,
    labels: StrPath | None = None,
    regions: StrPath | None = None,
    jams: StrPath | None = None,
    plot: StrPath | None = None,
    csv: StrPath | None = None,
    rekordbox: StrPath | None = None,
    force: bool = False,
    jobs: int | None = None,
    cluster: str | None = None,
    on_outcome: Callable[[Outcome], None] = lambda outcome: None,
    progress: ProgressCallback = lambda done, total: None,
) -> list[Outcome]:
    """Summarize many songs in parallel, and write their files. Up-to-date files are skipped.

    Parameters
    ----------
    paths
        Audio files, CUE sheets and directories.
    manifest
        A CSV file with a row for each song, instead of `paths`.
    length, top, lead_in, start, end, method, measure, levels
        As in `summarize`.
    output, labels, regions, jams, plot
        Where to write previews, Audacity labels, Reaper regions, JAMS files and plots. Each is a
        file for one song, or a directory that mirrors the directories of the songs.
    format, bitrate, fade_in, fade_out, loudness
        As in `Summary.save`.
    csv
        A CSV file with a row for each song, which can be used as a manifest.
    rekordbox
        A Rekordbox collection XML with each song's tempo, key, beat grid and section cues.
    force
        Overwrite files that Earmark did not write. A source is never overwritten.
    jobs
        The number of worker processes; by default, one per core.
    cluster
        The address of a Dask scheduler.
    on_outcome
        Called with each outcome, in order, as soon as it is known.
    progress
        Called with the number of finished songs and the total.

    Returns
    -------
    list of Outcome
        One for each song, in input order. A song that fails has an `error`, and stops no other.
    """
    validate_top(top)
    check_time_range(start, end)
    summary_method = get_summary_method(method, lead_in=lead_in, measure=measure, levels=levels)
    length_range = LengthRange.parse(length)
    options = ClipOptions(format, bitrate, fade_in, fade_out, loudness)
    if format is not None:
        options = replace(options, format=options.resolve_format(None).name)
    if rekordbox is not None and method != "default":
        raise UsageError(f"rekordbox needs the sections of method=default, not method={method}")
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if bool(paths) == (manifest is not None):
        raise UsageError("expected songs or directories, or else a manifest")
    manifest = None if manifest is None else make_absolute(manifest)
    names = {"preview": output, "labels": labels, "regions": regions, "jams": jams, "plot": plot}
    destinations = {
        kind: Destination.parse(kind, name, options.format if kind == "preview" else None)
        for kind, name in names.items()
        if name is not None
    }
    writers = [(csv, write_results_csv), (rekordbox, write_rekordbox_xml)]
    reports = [(make_absolute(name), writer) for name, writer in writers if name is not None]

    with closing(OutputRegistry()) as registry:
        if manifest is None:
            requests = find_songs(paths, length=length_range, is_preview=registry.is_output)
        else:
            preview = destinations.get("preview")
            requests = read_manifest(
                manifest,
                length=length_range,
                output_directory=preview.path if preview and preview.is_directory else None,
                format=options.format,
            )
        requests = restrict_time_range(requests, start, end)
        _validate_destinations(destinations, requests, options)
        planner = BatchPlanner(
            requests,
            destinations,
            registry,
            manifest=manifest,
            analysis_settings=(summary_method, top),
            options=options,
            force=force,
        )
        for destination in destinations.values():
            if destination.is_directory:
                registry.register_directory(destination.path)
        for path, _ in reports:
            registry.check_overwrite(planner.allocator.reserve_path(path), force=force)
        task = partial(run_job, method=summary_method, top=top, options=options)
        outcomes = []
        progress(0, len(requests))
        with closing(_execute_plans(planner, task, jobs, cluster)) as results:
            for outcome in results:
                outcomes.append(outcome)
                on_outcome(outcome)
                progress(len(outcomes), len(requests))
    for path, write_report in reports:
        with open_output(path, force=force) as file:
            write_report(outcomes, file)
    return outcomes


def _validate_destinations(
    destinations: Mapping[str, Destination], requests: Sequence[SongRequest], options: ClipOptions
) -> None:
    """Raise `UsageError` for settings that would fail for every song."""
    for destination in destinations.values():
        if not destination.is_directory and len(requests) > 1:
            raise UsageError(
                f"{destination.path} is one file; expected a directory for {len(requests)} songs"
            )
    has_clip_options = options != ClipOptions(fade_in=FADE_IN, fade_out=FADE_OUT)
    if (preview := destinations.get("preview")) is not None:
        options.resolve_format(f"preview.{preview.extension}")
    elif has_clip_options and not any(request.output for request in requests):
        raise UsageError("a format, bitrate, fade or loudness needs an output for the previews")
    if "plot" in destinations:
        import_extra("matplotlib", "plot")


def _execute_plans(
    planner: BatchPlanner, task: Callable[[Job], Summary], jobs: int | None, cluster: str | None
) -> Generator[Outcome]:
    planner.reserve_explicit_paths()
    first, rest = planner.plans[:_FIRST_CHUNK_SIZE], planner.plans[_FIRST_CHUNK_SIZE:]
    cleaned_directories: set[Path] = set()
    for plans in chain([first], batched(rest, _CHUNK_SIZE, strict=False)):
        steps = [planner.build_job(plan) for plan in plans]
        directories = {path.parent for plan in plans for path in plan.files.values()}
        for directory in directories - cleaned_directories:
            remove_stale_temp_files(directory)
        cleaned_directories |= directories
        pending = [step for step in steps if isinstance(step, Job)]
        results = map_ordered(
            task, pending, jobs=jobs, cluster=cluster, path=lambda job: job.request.path
        )
        try:
            for plan, step in zip(plans, steps, strict=True):
                if isinstance(step, Job):
                    yield _finish_job(planner, plan, *next(results))
                else:
                    yield step
        finally:
            # Stop the workers first, so that none writes a temporary file after the removal.
            results.close()
            for job in pending:
                for output in job.outputs:
                    remove_temp_file(output.temp_path)


def _finish_job(
    planner: BatchPlanner, plan: SongPlan, job: Job, result: Summary | EarmarkError
) -> Outcome:
    if isinstance(result, EarmarkError):
        return plan.make_failure(result)
    try:
        return planner.publish_job(plan, job, result)
    except EarmarkError as error:
        return plan.make_failure(error)
