"""Assemble descriptions from the stored results of a method's analyzers."""

from collections.abc import Iterator, Sequence
from itertools import batched

from earmark.library.indexing.analyzers import MethodStores
from earmark.similarity.description import Description
from earmark.similarity.event_embeddings import EventEmbeddings, attach_embeddings
from earmark.similarity.neural.analyzer import MODEL_EMBEDDING

_PAGE_SIZE = 32


def load_descriptions(
    stores: MethodStores, content_ids: Sequence[int]
) -> Iterator[tuple[int, Description]]:
    """Yield the id and description of each content that has one, in the order given."""
    fingerprint_store = stores.by_name.get("fingerprint")
    for page in batched(content_ids, _PAGE_SIZE, strict=False):
        fingerprints = dict(fingerprint_store.load(page)) if fingerprint_store else {}
        embeddings = dict(stores.model.load(page)) if stores.model else {}
        for content_id, arrays in stores.primary.load(page):
            description = Description.from_arrays(arrays | fingerprints.get(content_id, {}))
            if content_id in embeddings:
                model_embeddings = EventEmbeddings(**embeddings[content_id])
                description = attach_embeddings(description, MODEL_EMBEDDING, model_embeddings)
            yield content_id, description
