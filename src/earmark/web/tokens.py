"""The user's access token, which is stable across restarts so that bookmarks keep working."""

import html
import logging
import os
import re
import secrets
import stat
import tempfile
import webbrowser
from contextlib import suppress
from pathlib import Path

import platformdirs

from earmark.errors import format_os_error

_TOKEN_PATTERN = re.compile(rb"[\w-]{32,256}")


def get_token_path() -> Path:
    """Return the path of the token file."""
    return platformdirs.user_state_path("earmark", appauthor=False) / "token"


def load_token() -> str:
    """Return the saved token. Replace one that is missing, malformed or readable by others."""
    path = get_token_path()
    with suppress(OSError):
        is_private = os.name == "nt" or not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
        if is_private and (match := _TOKEN_PATTERN.fullmatch(path.read_bytes().strip())):
            return match[0].decode()
    token = secrets.token_urlsafe(24)
    try:
        _write_private_file(path, f"{token}\n")
    except OSError as error:
        logging.getLogger("earmark").warning(
            "earmark: cannot write %s (%s), so this token is valid only until the server stops",
            *(path, format_os_error(error)),
        )
    return token


def open_in_browser(url: str) -> None:
    """Open `url` through a private redirect page: all accounts can read a command line."""
    path = get_token_path().with_name("open.html")
    redirect = f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">'
    # The URL has been printed, so a failure costs only convenience.
    with suppress(OSError, webbrowser.Error):
        _write_private_file(path, f"<!doctype html><title>Earmark</title>{redirect}\n")
        webbrowser.open(path.as_uri())


def _write_private_file(path: Path, text: str) -> None:
    """Replace `path` atomically with a file of mode 0600."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, temporary_path = tempfile.mkstemp(dir=path.parent)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
    Path(temporary_path).replace(path)
