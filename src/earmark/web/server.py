"""Run the web app on a socket, in a Uvicorn thread."""

import errno
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import uvicorn

from earmark.errors import EarmarkError, format_os_error
from earmark.library.library import Library
from earmark.web.app import create_app
from earmark.web.app_state import AppState
from earmark.web.security import is_loopback
from earmark.web.uploads import MAX_UPLOAD_BYTES, UploadStore

# How long requests in progress may delay a shutdown.
_SHUTDOWN_TIMEOUT_SECONDS = 1.0
# A request fails if the server closes its connection just then, so let the client close first.
_KEEP_ALIVE_SECONDS = 600
_LOOPBACK_BY_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}


@dataclass(frozen=True, slots=True)
class ServerHandle:
    """A running server."""

    #: The URL of the page, with the token.
    url: str
    state: AppState
    thread: threading.Thread

    def run_tasks(self, stop_event: threading.Event | None = None) -> None:
        """Run background tasks in this thread, until the server ends or `stop_event` is set."""
        stop_event = stop_event or threading.Event()
        self.state.task_queue.run_while(lambda: self.thread.is_alive() and not stop_event.is_set())


@contextmanager
def run_server(
    library: Library,
    *,
    token: str,
    host: str = "127.0.0.1",
    port: int = 0,
    max_upload_bytes: int = MAX_UPLOAD_BYTES,
) -> Iterator[ServerHandle]:
    """Serve `library` from a background thread to the clients that have `token`."""
    with (
        _create_listener(host, port) as listener,
        closing(UploadStore(max_upload_bytes)) as uploads,
    ):
        address, port = listener.getsockname()[:2]
        state = AppState(library, uploads, is_loopback_only=is_loopback(address))
        config = uvicorn.Config(
            create_app(state, token=token),
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        threading.Thread(
            target=state.map_queue.run_while, args=(thread.is_alive,), daemon=True
        ).start()
        try:
            yield ServerHandle(
                f"http://{_get_url_host(address)}:{port}/?token={token}", state, thread
            )
        finally:
            server.should_exit = True
            thread.join(_SHUTDOWN_TIMEOUT_SECONDS)


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port),
            family=socket.AF_INET6 if ":" in host else socket.AF_INET,
            # The host name in the URL may resolve to an IPv4 address only.
            dualstack_ipv6=host == "::" and socket.has_dualstack_ipv6(),
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise EarmarkError(
                f"port {port} is in use, perhaps by another `earmark serve`; "
                "choose another with --port, or any free one with --port 0"
            ) from error
        reason = format_os_error(error)
        raise EarmarkError(f"cannot listen on host={host}, port={port}: {reason}") from error
    # Nagle's algorithm would delay a response's body by 40 ms, until its header is acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _get_url_host(address: str) -> str:
    """Return the host part of a URL that reaches a listener bound to `address`."""
    if address not in _LOOPBACK_BY_WILDCARD:
        return f"[{address}]" if ":" in address else address
    try:
        socket.gethostbyname(socket.gethostname())
    except OSError:
        return _LOOPBACK_BY_WILDCARD[address]
    return socket.gethostname()
