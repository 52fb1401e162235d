"""The default search method. Start reading at `method.py`."""

from earmark.similarity.default.method import DefaultSearch

__all__ = ["DefaultSearch"]
