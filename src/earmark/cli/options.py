"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from earmark.errors import UsageError

LibraryOption = Annotated[
    Path | None,
    Option(
        "--library",
        metavar="DIR",
        envvar="EARMARK_LIBRARY",
        help="The library's directory. By default, one in your user data directory.",
    ),
]
SearchMethodOption = Annotated[
    str, Option("--method", metavar="NAME", help="default, peng2006, l2, kl or gu2004.")
]
ModelOption = Annotated[
    str | None,
    Option(
        "--model",
        metavar="NAME_OR_DIR",
        help="A pretrained CLAP or Whisper model to extend the default method, or none.",
    ),
]
JobsOption = Annotated[
    int | None,
    Option("--jobs", metavar="N", min=1, help="Worker processes. By default, one for each core."),
]
ClusterOption = Annotated[
    str | None,
    Option("--cluster", metavar="ADDRESS", help="Work on a Dask cluster: tcp://HOST:8786."),
]
# Without an empty metavar, the help shows a flag as if it took a <bool>.
ForceOption = Annotated[
    bool, Option("--force", metavar="", help="Replace an output file that Earmark did not write.")
]
InOption = Annotated[
    list[str] | None,
    Option("--in", metavar="PATH", help="Scan this directory first, and search only there."),
]
JsonOption = Annotated[
    bool, Option("--json", metavar="", help="Print JSON Lines instead of tables.")
]

_SCORING_PANEL = "Scoring"
FocusOption = Annotated[
    str | None,
    Option(
        "--focus",
        metavar="ASPECT",
        help="Weight timbre, pitch, envelope or texture most.",
        rich_help_panel=_SCORING_PANEL,
    ),
]
OrderOption = Annotated[
    float | None,
    Option(
        "--order",
        metavar="WEIGHT",
        help="The weight of matched segments being in the same order, from 0 to 1.",
        rich_help_panel=_SCORING_PANEL,
    ),
]
InterferenceOption = Annotated[
    float | None,
    Option(
        "--interference",
        metavar="WEIGHT",
        help="The weight of the penalty for unmatched segments, from 0 to 1.",
        rich_help_panel=_SCORING_PANEL,
    ),
]

LengthOption = Annotated[
    str, Option("--length", metavar="SECONDS", help="auto, a length (20) or a range (20-50).")
]
_KIM2007_PANEL = "Options of kim2007"
MeasureOption = Annotated[
    str | None,
    Option(
        "--measure", metavar="NAME", help="dsm, csm or mahalanobis.", rich_help_panel=_KIM2007_PANEL
    ),
]
LevelsOption = Annotated[
    str | None,
    Option(
        "--levels",
        metavar="SIZES",
        help="Codebook sizes, such as 8,16.",
        rich_help_panel=_KIM2007_PANEL,
    ),
]


def parse_levels(text: str | None) -> list[int] | None:
    """Parse the value of `--levels`."""
    try:
        return None if text is None else [int(size) for size in text.split(",")]
    except ValueError:
        raise UsageError(f"levels={text!r}; expected integers, such as 8,16") from None
