"""Detect a truncated file from the size that its container header states."""

from earmark.fileio.file_slice import FileSlice

# Writers miscount headers and padding by less than this.
_TOLERANCE_BYTES = 4096
# A writer that cannot seek, such as one into a pipe, leaves a 32-bit size at least this large.
_UNKNOWN_SIZE = 0x7F00_0000
_EBML_MAGIC, _MATROSKA_SEGMENT_ID = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"


def has_missing_bytes(file: FileSlice) -> bool:
    """Return whether a RIFF, RF64, AIFF or Matroska file is smaller than its header states."""
    return file.size + _TOLERANCE_BYTES < _parse_stated_size(file.read_at(0, 128))


def _parse_stated_size(header: bytes) -> int:
    """Return the file size that `header` states, to within the header's own size; 0 if unknown."""
    magic = header[:4]
    if magic in (b"RIFF", b"RIFX", b"FORM"):
        size = int.from_bytes(header[4:8], "little" if magic == b"RIFF" else "big")
        return size if size < _UNKNOWN_SIZE else 0
    if magic in (b"RF64", b"BW64"):
        return int.from_bytes(header[20:28], "little", signed=True)
    if magic == _EBML_MAGIC and (field := header.partition(_MATROSKA_SEGMENT_ID)[2]):
        # An EBML integer has as many bytes as the position of its first set bit.
        byte_count = 9 - field[0].bit_length()
        unknown_size = (1 << 7 * byte_count) - 1
        size = int.from_bytes(field[:byte_count]) & unknown_size
        return size if size < unknown_size else 0
    return 0
