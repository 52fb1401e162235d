"""Memory allocator tuning for Earmark's own processes. A host program's is left alone."""

_RETAINED_BYTES = 24 << 20


def retain_freed_memory() -> None:
    """Make glibc reuse freed blocks of up to 24 MB, instead of unmapping them.

    It raises its mmap threshold to the size of the largest block freed so far (mallopt(3)).
    Otherwise the page faults for each file's buffers take as long as decoding it.
    """
    bytes(_RETAINED_BYTES)
