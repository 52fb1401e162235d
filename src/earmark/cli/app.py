"""The `earmark` program: its commands and its exit status."""

import atexit
import gc
import io
import logging
import sys
from typing import Annotated, Any

import typer

from earmark.cli.analyze import analyze_command
from earmark.cli.collections import collection_app
from earmark.cli.compare import compare_command
from earmark.cli.demo import demo_command
from earmark.cli.duplicates import duplicates_command
from earmark.cli.evaluate import evaluate_app
from earmark.cli.library import backfill_command, backup_command, forget_command, index_command
from earmark.cli.output import print_message
from earmark.cli.search import search_command
from earmark.cli.serve import serve
from earmark.cli.status import status_command
from earmark.cli.summarize import summarize
from earmark.errors import EarmarkError, UsageError, format_os_error
from earmark.parallel.allocator import retain_freed_memory
from earmark.version import __version__

app = typer.Typer(
    name="earmark",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("demo")(demo_command)
app.command("index")(index_command)
app.command("search")(search_command)
app.command("analyze")(analyze_command)
app.command("compare")(compare_command)
app.command("duplicates")(duplicates_command)
app.command("summarize")(summarize)
app.command("serve")(serve)
app.command("status")(status_command)
app.command("backfill")(backfill_command)
app.command("backup")(backup_command)
app.command("forget")(forget_command)
app.add_typer(collection_app, name="collection")
app.add_typer(evaluate_app, name="evaluate")


def _enable_debug_logging(is_verbose: bool) -> None:
    if is_verbose:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("earmark").setLevel(logging.DEBUG)


@app.callback(invoke_without_command=True)
def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", metavar="", help="Show the version.")
    ] = False,
    verbose: Annotated[
        bool,
        typer.Option(
            "--verbose",
            metavar="",
            help="Show the traceback of an internal error.",
            callback=_enable_debug_logging,
            expose_value=False,
        ),
    ] = False,
) -> None:
    """Find the sounds that sound alike, and the chorus of a song. Start with `earmark demo`."""
    if version:
        print(f"earmark {__version__}")
        raise typer.Exit


def main() -> None:
    """Run a command. The exit status is 0 on success, 1 on a failure and 2 on invalid usage."""
    # By default, the collector would run hundreds of times during the imports, and in full at exit.
    gc.set_threshold(300_000)
    retain_freed_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command = typer.main.get_command(app)
        _share_option(command, next(each for each in command.params if each.name == "verbose"))
        command(prog_name="earmark")
    except SystemExit as exit_request:
        # After a failure, reference cycles may hold extension objects that report being leaked.
        if not exit_request.code:
            atexit.register(_skip_last_collection)
        raise
    except EarmarkError as error:
        print_message(f"earmark: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        print_message(f"earmark: {error.filename or 'error'}: {format_os_error(error)}")
        sys.exit(1)


def _share_option(command: Any, option: Any) -> None:
    """Add `option` to all the subcommands of `command`, so that it works in any position."""
    for subcommand in getattr(command, "commands", {}).values():
        subcommand.params.append(option)
        _share_option(subcommand, option)


def _skip_last_collection() -> None:
    # Triton, which PyTorch imports, would list on standard error all that was not collected.
    if "triton" not in sys.modules:
        gc.freeze()
