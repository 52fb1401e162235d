"""File names in JSON. A byte that is not valid UTF-8 is escaped as in Python, as `\\udce9`."""

import re

_ESCAPED_SURROGATE = re.compile(r"\\u(dc[89a-f][0-9a-f])")


def escape_surrogates(value: object) -> str:
    """Return `str(value)` with its lone surrogates escaped, so that it encodes as UTF-8."""
    return str(value).encode(errors="backslashreplace").decode()


def unescape_surrogates(text: str) -> str:
    """Invert `escape_surrogates`."""
    return _ESCAPED_SURROGATE.sub(lambda match: chr(int(match[1], 16)), text)
