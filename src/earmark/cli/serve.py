"""The command `earmark serve`."""

import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import earmark
from earmark.cli.options import JobsOption, LibraryOption, ModelOption
from earmark.cli.output import print_line, print_message
from earmark.errors import EarmarkError
lazy from earmark.web.server import run_server
lazy from earmark.web.tokens import load_token, open_in_browser


def serve(
    path: Annotated[
        Path | None,
        Argument(metavar="PATH", help="A directory to add to the library, or to update."),
    ] = None,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="0 takes any free port.")
    ] = 8765,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    no_browser: Annotated[
        bool, Option("--no-browser", metavar="", help="Do not open the page.")
    ] = False,
    print_token: Annotated[
        bool, Option("--print-token", metavar="", help="Print the API's token, and exit.")
    ] = False,
    library: LibraryOption = None,
    model: ModelOption = None,
    jobs: JobsOption = None,
) -> None:
    """Browse, search, listen and cut previews in a browser."""
    if print_token:
        print_line(load_token())
        return
    if path is not None and not path.expanduser().exists():
        raise EarmarkError(f"{path}: no such file or directory")
    stop_event = _install_signal_handlers()
    with suppress(KeyboardInterrupt):
        with (
            earmark.Library(library, model=model, jobs=jobs) as open_library,
            run_server(open_library, token=load_token(), host=host, port=port) as server,
            suppress(KeyboardInterrupt),
        ):
            server.state.start_search_warm_up()
            if path is not None:
                server.state.start_scan(path)
            server.state.start_summary_warm_up()
            print_line(server.url)
            print_message("Open this URL in a browser. Ctrl-C stops the server.")
            if not no_browser and _is_desktop_session():
                threading.Thread(target=open_in_browser, args=(server.url,), daemon=True).start()
            server.run_tasks(stop_event)
        if server.thread.is_alive():
            # Everything is closed, but a request is still decoding, and a normal exit would crash.
            os._exit(0)


def _is_desktop_session() -> bool:
    """Return False under a script, and without a display, where a text browser would open."""
    has_display = sys.platform != "linux" or bool(
        {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    )
    return has_display and sys.stdout.isatty()


def _install_signal_handlers() -> threading.Event:
    """Treat SIGTERM and SIGHUP like Ctrl-C, so that uploads are deleted. Return the stop event."""
    stop_event = threading.Event()

    def handle_signal(*_: object) -> None:
        # An exception alone is lost if it is raised inside a callback from C, as Numba makes.
        stop_event.set()
        raise KeyboardInterrupt

    for name in {"SIGINT", "SIGTERM", "SIGHUP"} & signal.Signals.__members__.keys():
        if signal.getsignal(signal.Signals[name]) != signal.SIG_IGN:
            signal.signal(signal.Signals[name], handle_signal)
    return stop_event
