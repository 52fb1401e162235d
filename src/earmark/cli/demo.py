"""`earmark demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import earmark
from earmark.cli.hits import print_hits
from earmark.cli.library import update_index
from earmark.cli.options import ForceOption, JsonOption
from earmark.cli.output import format_time, print_json, print_line, print_message
lazy from earmark.demo import write_demo


def demo_command(
    output_directory: Annotated[Path, Argument(metavar="DIR", help="The output directory.")] = Path(
        "earmark-demo"
    ),
    force: ForceOption = False,
    json: JsonOption = False,
) -> None:
    """Make a few sounds and a song, then search and summarize them. Your library is left alone."""
    print_message(f"Making a few sounds and a song in {output_directory}")
    files = write_demo(output_directory, force=force)
    with earmark.Library(files.library) as library:
        update_index(library, [str(files.sounds)])
        print_hits(str(files.query), library.search(files.query, top=5), json=json)
    summary = earmark.summarize(files.song)
    summary.save(files.preview, force=force)
    if json:
        print_json(summary)
        return
    print_line()
    print_line(
        f"The chorus of {files.song.name} is "
        f"{format_time(summary.start)}-{format_time(summary.end)}."
    )
    print_line(f"It comes at {', '.join(format_time(repeat.start) for repeat in summary.repeats)}.")
    print_line(f"The preview is {files.preview}")
    print_line()
    print_line("Next, on your own files:")
    print_line("  earmark search SOUND --in DIR")
    print_line("  earmark summarize SONG --output preview.mp3")
    print_line("  earmark serve DIR")
