"""The analyzers that a search method needs, grouped by the decode that they share."""

from collections.abc import Sequence

from earmark.analysis.analyzer import Analyzer
from earmark.attributes.analyzer import AttributeAnalyzer
from earmark.library.storage.database import Database
from earmark.library.storage.results import ResultStore
from earmark.similarity.analyzer import MethodAnalyzer
from earmark.similarity.base import ModelMethod, SearchMethod
from earmark.similarity.fingerprint.analyzer import FingerprintAnalyzer
from earmark.similarity.neural.analyzer import ModelAnalyzer
from earmark.similarity.registry import get_search_method


def get_analyzer_passes(method: SearchMethod) -> list[Sequence[Analyzer]]:
    """Return the analyzers of each decode. A file is searchable after the first of them."""
    if isinstance(method, ModelMethod):
        return [*get_analyzer_passes(get_search_method(method.name)), [ModelAnalyzer(method.model)]]
    if not method.uses_fingerprint:
        return [[MethodAnalyzer(method)]]
    return [[MethodAnalyzer(method), FingerprintAnalyzer(), AttributeAnalyzer()]]


class MethodStores:
    """A search method, and the stored results of its analyzers."""

    def __init__(self, database: Database, method: SearchMethod) -> None:
        self.database, self.method = database, method
        self.passes = [
            tuple(ResultStore(database, analyzer) for analyzer in analyzers)
            for analyzers in get_analyzer_passes(method)
        ]
        #: Every store, by the name of its analyzer.
        self.by_name = {store.analyzer.name: store for stores in self.passes for store in stores}
        #: The store of the method's own descriptions, without which a file cannot be searched.
        self.primary = self.passes[0][0]
        #: The store of the pretrained model's embeddings, if the method has a model.
        self.model = self.passes[-1][0] if isinstance(method, ModelMethod) else None
