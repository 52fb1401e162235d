"""Results for data frames and notebooks."""

import base64
import html
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from earmark.errors import EarmarkError
from earmark.library.results import Hit
from earmark.serialization import to_jsonable
lazy from earmark.audio.playback import render_playback_wav

# The audio of each player is embedded in the notebook, so its size is limited.
_MAX_PLAYERS, _MAX_PLAYER_SECONDS = 20, 5.0


def to_records(results: Iterable[object] | Mapping[str, object]) -> list[dict[str, Any]]:
    """Convert results to flat dictionaries, which `pandas.DataFrame` takes.

    Parameters
    ----------
    results : iterable of results, or the return value of `evaluate`
        Hits, entries, summaries, attributes or any other result objects.

    Returns
    -------
    list of dict
        One for each result. A nested value has a dotted key, such as "aspects.timbre".
    """
    values = results.values() if isinstance(results, Mapping) else results
    return [dict(_flatten_items(to_jsonable(value), "")) for value in values]


class HitList(list[Hit]):
    """A list of hits, which a notebook shows as a table with audio players."""

    def _repr_html_(self) -> str:
        rows = ["<th>Relevance<th>Score<th>Verdict<th>Seconds<th>File<th>"]
        for rank, hit in enumerate(self):
            texts = (
                f"{hit.relevance:.2f}",
                f"{hit.score:.2f}",
                hit.verdict or "",
                f"{hit.start:.2f}-{hit.end:.2f}",
                str(hit.path).encode(errors="replace").decode(),
            )
            player = _render_player(hit) if rank < _MAX_PLAYERS else ""
            rows.append("".join(f"<td>{html.escape(text)}" for text in texts) + f"<td>{player}")
        return f"<table><tr>{'<tr>'.join(rows)}</table>"


def _flatten_items(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_items(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _render_player(hit: Hit) -> str:
    try:
        wav = render_playback_wav(
            hit.path, hit.start, min(hit.end, hit.start + _MAX_PLAYER_SECONDS)
        )
    except EarmarkError as error:
        return "offline" if hit.offline else html.escape(str(error))
    return f'<audio controls src="data:audio/wav;base64,{base64.b64encode(wav).decode()}"></audio>'
