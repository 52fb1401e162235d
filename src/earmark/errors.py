"""The exceptions that users see. Each message is one line that gives the cause and the remedy."""

import importlib
from types import ModuleType


class EarmarkError(Exception):
    """An error that the user can correct. The command line shows it without a traceback."""


class UsageError(EarmarkError, ValueError):
    """An option or argument has an invalid value."""


class NotFoundError(EarmarkError, LookupError):
    """The library has no such file or collection."""


class DamagedLibraryError(EarmarkError):
    """The library's database fails an integrity check or a checksum."""


class AudioError(EarmarkError):
    """One input cannot be analyzed. The message is the reason; the caller adds the path."""


class UnavailableError(AudioError):
    """An input cannot be read at present, for a reason outside the file, such as permissions."""


class InternalError(UnavailableError):
    """A bug in Earmark made the task for one input fail. The traceback is in `__notes__`."""


class ModelError(EarmarkError):
    """A pretrained model cannot be used. No input is at fault, so the whole job stops."""


def format_os_error(error: OSError) -> str:
    """Return the reason for `error` in lower case, to follow a file's name."""
    return (error.strerror or str(error)).lower()


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that an optional extra provides, or raise an error that names the extra."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise EarmarkError(
            f"this needs the extra earmark[{extra}] ({error}): "
            f'run `pip install ".[{extra}]"` in your clone of Earmark'
        ) from error
