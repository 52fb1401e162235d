"""From songs to summaries, previews and annotation files, singly or in batches."""

from earmark.previews.api import Summary, summarize
from earmark.previews.batch import summarize_all
from earmark.previews.results import Outcome

__all__ = ["Outcome", "Summary", "summarize", "summarize_all"]
