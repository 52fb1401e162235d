"""Make users' text safe for a terminal, a line of a file, or a file name."""

import re

# Control codes, line separators, bidirectional overrides, and surrogates for non-UTF-8 bytes.
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# What Windows, and a drive formatted for it, rejects in a file name.
_RESERVED_CHARACTERS = re.compile(r'[<>:"/\\|?*]')
_RESERVED_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
# File systems allow 255 bytes; the rest is left for a number and an extension.
_MAX_STEM_BYTES = 220


def escape_control_characters(text: str) -> str:
    """Return `text` with line breaks, control codes and surrogates as backslash escapes."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def sanitize_stem(text: str) -> str:
    """Return `text` as the stem of a file name that is valid, and not hidden, on every system."""
    stem = truncate_stem(_RESERVED_CHARACTERS.sub("_", _CONTROL_CHARACTERS.sub("_", text)))
    stem = re.sub(r"^[.\s]|[.\s]$", "_", stem)
    return f"_{stem}" if not stem or _RESERVED_NAME.fullmatch(stem) else stem


def truncate_stem(stem: str) -> str:
    """Return the longest prefix of `stem` that fits in a file name."""
    while len(stem.encode(errors="surrogatepass")) > _MAX_STEM_BYTES:
        stem = stem[: min(len(stem) - 1, _MAX_STEM_BYTES)]
    return stem
