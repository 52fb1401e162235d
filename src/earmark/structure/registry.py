"""The summary methods by name. Each is imported on first use."""

from collections.abc import Sequence
from pkgutil import resolve_name

from earmark.errors import UsageError
from earmark.structure.base import SummaryMethod

SUMMARY_METHODS = {
    "default": "earmark.structure.default:DefaultSummary",
    "kim2007": "earmark.structure.papers.kim2007:Kim2007",
    "logan2000": "earmark.structure.papers.logan2000:Logan2000",
    "xu2002": "earmark.structure.papers.xu2002:Xu2002",
}
_METHOD_BY_OPTION = {"lead_in": "default", "measure": "kim2007", "levels": "kim2007"}


def get_summary_method(
    name: str = "default",
    *,
    lead_in: float | None = None,
    measure: str | None = None,
    levels: Sequence[int] | None = None,
) -> SummaryMethod:
    """Construct the method called `name`. An option of None takes the method's default."""
    if name not in SUMMARY_METHODS:
        raise UsageError(f"invalid method={name!r}; expected one of {', '.join(SUMMARY_METHODS)}")
    arguments = {
        "lead_in": lead_in,
        "measure": measure,
        "levels": None if levels is None else tuple(levels),
    }
    options = {option: value for option, value in arguments.items() if value is not None}
    for option in options:
        if (owner := _METHOD_BY_OPTION[option]) != name:
            raise UsageError(f"only method={owner} accepts {option}, not method={name}")
    method: SummaryMethod = resolve_name(SUMMARY_METHODS[name])(**options)
    return method
