"""Decide which files of a batch are out of date, and publish them once they are written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import xxhash

from earmark.audio.clip import ClipOptions
from earmark.errors import EarmarkError
from earmark.fileio.atomic_write import make_temp_path
from earmark.fileio.output_registry import OutputRecord, OutputRegistry
from earmark.previews.api import Summary
from earmark.previews.inputs import SongRequest
from earmark.previews.jobs import EXTENSIONS, Destination, Job, OutputFile, make_write_error
from earmark.previews.output_paths import (
    OutputPathAllocator,
    compute_source_signature,
    make_owner_key,
)
from earmark.previews.results import Outcome, deserialize_summary, serialize_summary
from earmark.version import __version__


@dataclass(slots=True)
class SongPlan:
    """The state of one song in a batch."""

    request: SongRequest
    #: Output paths by kind.
    files: dict[str, Path] = field(default_factory=dict)
    #: Taken before the source is decoded, so that a change during the run is seen by the next.
    source_signature: str = ""

    def make_failure(self, error: object) -> Outcome:
        """Make the outcome of this song when it fails with `error`."""
        request = self.request
        return Outcome(request.path, request.id, error=str(error), track=request.track)

    def make_success(self, summary: Summary, *, skipped: bool) -> Outcome:
        """Make the outcome of this song when all its files exist."""
        request = self.request
        return Outcome(request.path, request.id, summary, None, self.files, skipped, request.track)


class BatchPlanner:
    """Turns each song into a `Job`, or into an `Outcome` if there is nothing to run.

    `analysis_settings` holds everything besides the song's request that affects its summary.
    """

    def __init__(
        self,
        requests: Sequence[SongRequest],
        destinations: Mapping[str, Destination],
        registry: OutputRegistry,
        *,
        manifest: Path | None,
        analysis_settings: object,
        options: ClipOptions,
        force: bool,
    ) -> None:
        self._destinations, self._registry, self._force = destinations, registry, force
        self._analysis_settings, self._default_format = analysis_settings, options.format
        # The extension of each preview's path determines its format.
        self._options = replace(options, format=None)
        self.allocator = OutputPathAllocator(requests, registry, manifest=manifest)
        self.plans = [SongPlan(request) for request in requests]

    def reserve_explicit_paths(self) -> None:
        """Reserve the paths that the user named, which take precedence over generated ones."""
        for plan in self.plans:
            try:
                if plan.request.error is None:
                    self._reserve_song_paths(plan)
            except EarmarkError as error:
                plan.request = replace(plan.request, error=str(error))
        subdirectories = {plan.request.output_stem.parts[:-1] for plan in self.plans}
        for destination in self._destinations.values():
            for parts in subdirectories if destination.is_directory else ():
                self.allocator.reserve_directory(destination.path.joinpath(*parts))

    def build_job(self, plan: SongPlan) -> Job | Outcome:
        """Allocate the song's remaining paths, and list its files that are out of date."""
        request = plan.request
        if request.error is not None:
            return plan.make_failure(request.error)
        try:
            for kind, destination in self._destinations.items():
                if self._is_generated(request, kind):
                    plan.files[kind] = self.allocator.allocate_path(request, destination)
            if plan.files:
                plan.source_signature = compute_source_signature(request.path)
            stale = [kind for kind in plan.files if not self._is_up_to_date(plan, kind)]
            for kind in stale:
                self._registry.check_overwrite(plan.files[kind], force=self._force)
        except EarmarkError as error:
            return plan.make_failure(error)
        if not stale and (summary := self._load_cached_summary(plan)):
            return plan.make_success(summary, skipped=True)
        outputs = (OutputFile(k, plan.files[k], make_temp_path(plan.files[k])) for k in stale)
        return Job(request, tuple(outputs))

    def publish_job(self, plan: SongPlan, job: Job, summary: Summary) -> Outcome:
        """Rename the temporary files of `job` to their paths, and record them."""
        # Time has passed since `build_job`, and other runs may share the directory.
        for output in job.outputs:
            self._registry.check_overwrite(output.path, force=self._force)
            is_generated = self._is_generated(plan.request, output.kind)
            if is_generated and self.allocator.is_owned_by_other(output.path, plan.request):
                raise EarmarkError(f"a concurrent run has taken {output.path}; run again")
        for output in job.outputs:
            record = replace(
                self._make_record(plan, output.kind), result=serialize_summary(summary)
            )
            try:
                self._registry.publish_file(output.temp_path, output.path, record)
            except OSError as error:
                raise make_write_error(output.path, error) from error
        return plan.make_success(self._load_cached_summary(plan) or summary, skipped=False)

    def _reserve_song_paths(self, plan: SongPlan) -> None:
        if plan.request.output:
            destination = self._destinations.get("preview")
            directory = destination.path if destination and destination.is_directory else None
            extension = self._default_format or EXTENSIONS["preview"][0]
            if directory or not destination:
                path = self.allocator.reserve_manifest_output(plan.request, directory, extension)
                self._options.resolve_format(path)
                plan.files["preview"] = path
        for kind, destination in self._destinations.items():
            if not destination.is_directory:
                plan.files[kind] = self.allocator.reserve_path(destination.path)

    def _is_generated(self, request: SongRequest, kind: str) -> bool:
        """Return whether the allocator, rather than the user, names the file of this `kind`."""
        return not (kind == "preview" and request.output) and self._destinations[kind].is_directory

    def _is_up_to_date(self, plan: SongPlan, kind: str) -> bool:
        path, expected = plan.files[kind], self._make_record(plan, kind)
        record = self._registry.get_record(path)
        if record is None or replace(record, owner=expected.owner, result="") != expected:
            return False
        if record.owner != expected.owner:
            self._registry.set_owner(path, expected.owner)
        return True

    def _make_record(self, plan: SongPlan, kind: str) -> OutputRecord:
        """Make the record, without its result, that an up-to-date file of this `kind` has."""
        request = plan.request
        settings = (
            *(__version__, self._analysis_settings, kind, request.preview_start, request.length),
            *(request.start, request.end, request.tags, kind == "preview" and self._options),
        )
        settings_hash = xxhash.xxh3_64_hexdigest(ascii(settings).encode())
        return OutputRecord(make_owner_key(request), plan.source_signature, settings_hash)

    def _load_cached_summary(self, plan: SongPlan) -> Summary | None:
        """Load the summary recorded with the preview, which has all warnings, or with any file."""
        path = plan.files.get("preview") or next(iter(plan.files.values()), None)
        record = path and self._registry.get_record(path)
        if not record:
            return None
        return deserialize_summary(record.result, plan.request.path, plan.request.tags)
