"""The steps that both tasks share: validate and name the inputs, and run a method on each."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from earmark.audio.source import Audio, Source, check_source
from earmark.errors import EarmarkError, UsageError
from earmark.evaluation.results import InputId
from earmark.fileio.paths import make_absolute
from earmark.parallel.worker_pool import ProgressCallback, map_ordered

#: The name of the caller's own results, unless they are given in a mapping.
USER_RESULT_NAME = "own"


def get_input_ids(sources: Sequence[Source] | None, count: int) -> list[InputId]:
    """Return the absolute path, or else the index, of each of `count` inputs."""
    if sources is None:
        return list(range(count))
    return [
        index if isinstance(source, Audio) else make_absolute(source)
        for index, source in enumerate(sources)
    ]


def resolve_method_names(
    method: str | Sequence[str] | None, registered: Iterable[str], *, has_user_results: bool
) -> list[str]:
    """Expand "all" and remove repeats. None means the default method, or none with user results."""
    if method is None:
        return [] if has_user_results else ["default"]
    names = [method] if isinstance(method, str) else method
    return list(dict.fromkeys(*(registered if name == "all" else [name]) for name in names))


def name_user_results(results: object, method_names: Iterable[str]) -> Mapping[str, Any]:
    """Convert None, one result or a mapping of results to a mapping by name."""
    if results is None:
        return {}
    named = results if isinstance(results, Mapping) else {USER_RESULT_NAME: results}
    for name in named.keys() & method_names:
        raise UsageError(f"the result name {name!r} is also a method's name; rename the result")
    return named


def analyze_inputs[Result](
    function: Callable[[Source], Result],
    sources: Sequence[Source],
    *,
    jobs: int | None,
    advance: Callable[[], None],
    uses_model: bool = False,
) -> tuple[dict[int, Result], dict[InputId, str]]:
    """Return the results by index and the errors by input id. Raise if every input fails."""
    input_ids, results, failures = get_input_ids(sources, len(sources)), {}, {}
    outcomes = map_ordered(function, sources, jobs=jobs, uses_model=uses_model)
    for index, (_, result) in enumerate(outcomes):
        if isinstance(result, EarmarkError):
            failures[input_ids[index]] = str(result)
        else:
            results[index] = result
        advance()
    if not results:
        raise EarmarkError(f"no input could be used; {input_ids[0]}: {failures[input_ids[0]]}")
    return results, failures


def make_progress_callback(progress: ProgressCallback | None, total: int) -> Callable[[], None]:
    """Return a function that reports one more of `total` steps to `progress` on each call."""
    steps = iter(range(1, total + 1))
    return lambda: progress(next(steps), total) if progress else None


def check_inputs(sources: Sequence[Source] | None, count: int, *, required: bool) -> None:
    """Raise `UsageError` unless there is one source for each of `count` annotations."""
    if sources is None and required:
        raise UsageError("a method needs audio: give a CSV file, or a list of files or Audio")
    if sources is None:
        return
    if len(sources) != count:
        raise UsageError(f"there are {len(sources)} sounds, but annotations for {count}")
    for source in sources:
        check_source(source)
