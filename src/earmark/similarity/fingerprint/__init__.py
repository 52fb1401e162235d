"""Audio fingerprinting: propose the files that may hold the same recording as a query.

A fingerprint has two parts. The global descriptor summarizes the whole file and finds copies of
any length. The sub-fingerprints sample it over time; they locate excerpts, and separate
recordings whose global descriptors are close.
"""

from earmark.similarity.fingerprint.clustering import cluster_fingerprints
from earmark.similarity.fingerprint.extractor import FingerprintExtractor
from earmark.similarity.fingerprint.matching import FingerprintMatch, find_matches
from earmark.similarity.fingerprint.reranking import (
    MAX_SIMILARITY_SCORE,
    SAME_RECORDING,
    rerank_exact_matches,
)

__all__ = [
    "MAX_SIMILARITY_SCORE",
    "SAME_RECORDING",
    "FingerprintExtractor",
    "FingerprintMatch",
    "cluster_fingerprints",
    "find_matches",
    "rerank_exact_matches",
]
