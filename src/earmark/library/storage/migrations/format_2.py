"""Format 1 to format 2. It reads no audio, so it also migrates offline files.

Format 1 stored one description for each content and method, as six unnamed arrays. The last was
the fingerprint, and a pretrained model's embedding was appended to the columns of `vectors`.
"""

import logging
import struct
from collections.abc import Iterator
from importlib.resources import files
from itertools import batched

import numpy as np

from earmark.analysis.analyzer import AnalyzerResult
from earmark.array_types import Array
from earmark.library.storage.database import Database
from earmark.library.storage.files import rebuild_keywords
from earmark.library.storage.results import encode_result, insert_results, register_analyzer

_TABLES = ("skips", "keys", "descriptions", "methods", "orphans", "files", "contents", "folders")
_ARRAY_NAMES = ("sounds", "vectors", "members", "segments", "features", "fingerprint")
# The dtype's kind and item size, the column count and the row count.
_ARRAY_HEADER = struct.Struct("<cBHI")
_DEFAULT_VERSION, _DEFAULT_VECTOR_WIDTH, _DEFAULT_FEATURE_WIDTH = "4", 128, 40
_PAGE_SIZE = 1024

_COPY_ROWS = """
INSERT OR REPLACE INTO settings (name, value) SELECT name, value FROM old_settings;
INSERT INTO volume_roots (path, kind) SELECT path, kind FROM old_anchors;
INSERT INTO directories (id, path, error) SELECT id, path, problem FROM old_folders;
INSERT INTO contents (id, size, digest, duration, description, search_text)
    SELECT id, size, digest, duration, description, words FROM old_contents;
INSERT INTO files (id, directory_id, name, folded_name, stat_signature, content_id, is_new)
    SELECT id, folder, name, folded, stamp, content, fresh FROM old_files;
-- The next scan retries the files that could not be read, since more formats are supported.
UPDATE files SET stat_signature = 0 WHERE content_id IS NULL;
INSERT INTO orphaned_contents (content_id) SELECT content FROM old_orphans;
DELETE FROM sqlite_sequence WHERE name IN ('files', 'contents');
INSERT INTO sqlite_sequence (name, seq)
    SELECT substr(name, 5), seq FROM sqlite_sequence WHERE name IN ('old_files', 'old_contents');
"""


def create_schema(database: Database) -> None:
    """Create the tables of format 2."""
    script = files("earmark.library.storage").joinpath("schema.sql").read_text(encoding="utf-8")
    database.connection.executescript(script)


def migrate_to_format_2(database: Database) -> None:
    """Rename the tables and columns, and split each description by analyzer."""
    logging.getLogger("earmark").warning("Upgrading the library to format 2; this happens once.")
    for trigger in ("file_added", "file_changed", "file_removed"):
        database.execute(f"DROP TRIGGER {trigger}")
    database.execute("DROP TABLE words")
    for table in (*_TABLES, "anchors", "settings"):
        database.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    create_schema(database)
    database.connection.executescript(_COPY_ROWS)
    # By name, the plain default method comes before those with a model, and so takes precedence.
    sql = "SELECT id, name, version FROM old_methods ORDER BY name, id"
    for method in database.execute(sql):
        _migrate_method(database, *method)
    for table in (*_TABLES, "anchors", "settings"):
        database.execute(f"DROP TABLE old_{table}")
    rebuild_keywords(database)


def _migrate_method(database: Database, method_id: int, name: str, version: str) -> None:
    base_name, _, model_name = name.partition("+")
    if base_name != "default":
        analyzers = [(name, version)]
    else:
        analyzers = [("default", _DEFAULT_VERSION), ("fingerprint", "1")]
        if model_name:
            analyzers.append((f"model:{model_name}", version.partition(".")[2]))
    analyzer_ids = [register_analyzer(database, *analyzer) for analyzer in analyzers]
    for page in batched(_iter_descriptions(database, method_id), _PAGE_SIZE, strict=False):
        split = {
            content_id: _split_description(arrays, is_default=base_name == "default")
            for content_id, arrays in page
        }
        for index, analyzer_id in enumerate(analyzer_ids):
            encoded = {key: encode_result(results[index]) for key, results in split.items()}
            insert_results(database, analyzer_id, encoded)
    for analyzer_id in analyzer_ids:
        database.execute(
            "INSERT OR IGNORE INTO skips (file_id, analyzer_id, reason)"
            " SELECT file, ?, reason FROM old_skips WHERE method = ?",
            *(analyzer_id, method_id),
        )
        database.execute(
            "UPDATE analyzers SET is_complete = NOT EXISTS (SELECT 1 FROM files"
            " WHERE content_id NOT NULL AND NOT EXISTS (SELECT 1 FROM results"
            " WHERE results.content_id = files.content_id AND analyzer_id = ?1))"
            " AND (SELECT complete FROM old_methods WHERE id = ?2) WHERE id = ?1",
            *(analyzer_id, method_id),
        )


def _iter_descriptions(
    database: Database, method_id: int
) -> Iterator[tuple[int, dict[str, Array]]]:
    """Yield the content id and arrays of each description. A backfill replaces damaged ones."""
    sql = "SELECT content, arrays FROM old_descriptions WHERE method = ?"
    for content_id, blob in database.connection.execute(sql, [method_id]):
        try:
            arrays = _parse_description(blob)
        except ValueError, TypeError, struct.error:
            continue
        yield content_id, arrays


def _parse_description(blob: bytes) -> dict[str, Array]:
    arrays, offset = {}, len(_ARRAY_NAMES) * _ARRAY_HEADER.size
    for name, header in zip(_ARRAY_NAMES, _ARRAY_HEADER.iter_unpack(blob[:offset]), strict=True):
        kind, item_size, column_count, row_count = header
        dtype = np.dtype(f"<{kind.decode()}{item_size}")
        arrays[name] = np.ndarray((row_count, column_count), dtype, blob, offset)
        offset += (arrays[name].nbytes + 7) & -8
    # Format 1 has no checksum, so check the indices that kernels would follow.
    starts, stops = arrays["members"].T
    if offset != len(blob) or not np.array_equal([0, *stops], [*starts, len(arrays["features"])]):
        raise ValueError("the description is inconsistent")
    if (stops <= starts).any():
        raise ValueError("an event has no segment")
    return arrays


def _split_description(arrays: dict[str, Array], *, is_default: bool) -> list[AnalyzerResult]:
    """Return the results of the method, the fingerprint and the model, in that order."""
    fingerprint = arrays.pop("fingerprint")
    if not is_default:
        return [AnalyzerResult(arrays)]
    vectors, model_vectors = np.hsplit(arrays["vectors"], [_DEFAULT_VECTOR_WIDTH])
    features = arrays["features"][:, :_DEFAULT_FEATURE_WIDTH]
    return [
        AnalyzerResult(
            arrays | {"vectors": vectors, "features": features},
            {"default": _normalize_rows(vectors)},
        ),
        AnalyzerResult({"fingerprint": fingerprint}),
        AnalyzerResult(
            {"spans": arrays["sounds"], "vectors": model_vectors},
            {"model": _normalize_rows(model_vectors)},
        ),
    ]


def _normalize_rows(rows: Array) -> Array:
    unit_rows: Array = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
    return unit_rows
