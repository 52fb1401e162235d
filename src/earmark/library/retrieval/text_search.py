"""Search by text: the sound of every file, and the words in names and tags."""

import logging
from contextlib import suppress
from dataclasses import replace

from earmark.errors import UsageError
from earmark.library.results import Hit
from earmark.library.retrieval.candidates import CandidateRetriever
from earmark.library.retrieval.request import SearchRequest
from earmark.library.retrieval.search import search_by_audio, search_by_keywords
from earmark.pretrained.model_files import CLAP_ALIAS
from earmark.similarity.base import Query, TextQuery


def search_by_text(
    retriever: CandidateRetriever, query: Query, request: SearchRequest
) -> list[Hit]:
    """Return the best hits for the text and the examples of `query` that pass the filter."""
    text = query.text
    assert text is not None
    keyword_request = _require_keywords(request, text.keywords)
    if not text.vectors:
        database = retriever.stores.database
        hits = []
        if keyword_request and not query.examples:
            hits = search_by_keywords(database, keyword_request)
        if not hits:
            raise UsageError(_explain_unknown_words(text, "nothing is left to search for"))
        _warn_of_unknown_words(text, "only names and tags were searched")
        return hits
    if text.unknown_words:
        _warn_of_unknown_words(text, "the sound was matched to the other words")

    hits = search_by_audio(retriever, query, request)
    if keyword_request:
        # The files that hold the words are retrieved separately, since any of them can be a hit.
        keyword_query = replace(query, text=text._replace(matches_keywords=True))
        named_hits = search_by_audio(retriever, keyword_query, keyword_request)
        named_paths = {*(hit.path, *hit.copy_paths) for hit in named_hits}
        hits = named_hits + [h for h in hits if named_paths.isdisjoint((h.path, *h.copy_paths))]
        hits.sort(key=lambda hit: -(hit.relevance or 0))
    return hits[: request.top]


def _require_keywords(request: SearchRequest, keywords: tuple[str, ...]) -> SearchRequest | None:
    """Narrow `request` to the files that hold all `keywords`; None if they are no valid query."""
    with suppress(UsageError):
        match = replace(request, match=" ".join(keywords)).match
        return replace(request, match=f"{match} {request.match or ''}")
    return None


def _warn_of_unknown_words(text: TextQuery, consequence: str) -> None:
    logging.getLogger("earmark").warning("%s", _explain_unknown_words(text, consequence))


def _explain_unknown_words(text: TextQuery, consequence: str) -> str:
    words = ", ".join(map(repr, text.unknown_words)) or "any word of the text"
    return (
        f"the built-in vocabulary does not have {words}, so {consequence}; "
        f"`earmark index --model {CLAP_ALIAS}` adds a model that reads any English text"
    )
