"""The default summary method: a small network labels sections by how the harmony repeats."""

from earmark.structure.default.method import DefaultSummary

__all__ = ["DefaultSummary"]
