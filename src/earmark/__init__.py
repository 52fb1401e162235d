"""Find the sounds that sound alike, and the chorus of a song."""

from earmark.errors import AudioError, EarmarkError, UsageError
from earmark.version import __version__ as __version__
lazy from earmark.attributes.api import analyze, analyze_all
lazy from earmark.attributes.record import Attributes
lazy from earmark.audio.source import Audio
lazy from earmark.evaluation import evaluate
lazy from earmark.library.library import Library
lazy from earmark.library.results import DuplicateEntry, Duplicates, Entry, Hit, IndexReport, Status
lazy from earmark.library.retrieval.request import SearchRequest
lazy from earmark.library.storage.filters import FileFilter
lazy from earmark.notebook import to_records
lazy from earmark.previews import Outcome, Summary, summarize, summarize_all
lazy from earmark.similarity.api import compare, describe, embed, pairwise
lazy from earmark.similarity.base import Comparison
lazy from earmark.similarity.custom import EmbeddingMethod
lazy from earmark.similarity.description import Description
lazy from earmark.similarity.semantic.taxonomy import Category

__all__ = [
    "Attributes",
    "Audio",
    "AudioError",
    "Category",
    "Comparison",
    "Description",
    "DuplicateEntry",
    "Duplicates",
    "EarmarkError",
    "EmbeddingMethod",
    "Entry",
    "FileFilter",
    "Hit",
    "IndexReport",
    "Library",
    "Outcome",
    "SearchRequest",
    "Status",
    "Summary",
    "UsageError",
    "analyze",
    "analyze_all",
    "compare",
    "describe",
    "embed",
    "evaluate",
    "pairwise",
    "summarize",
    "summarize_all",
    "to_records",
]
