"""The categories of each content."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from earmark.library.storage.database import IN_IDS, Database, encode_ids
from earmark.similarity.semantic.taxonomy import Category, FileCategories, create_category


def insert_categories(database: Database, records: Mapping[int, FileCategories]) -> None:
    """Store categories by content id. CLAP's replace the distilled network's, not the reverse."""
    for content_id, (encoder_name, categories) in records.items():
        sql = "SELECT 1 FROM categories WHERE content_id = ? AND encoder = 'clap'"
        if encoder_name != "clap" and database.execute(sql, content_id):
            continue
        database.execute("DELETE FROM categories WHERE content_id = ?", content_id)
        for rank, category in enumerate(categories):
            database.execute(
                "INSERT INTO categories (content_id, rank, name, group_name, confidence, encoder)"
                " VALUES (?, ?, ?, ?, ?, ?)",
                *(content_id, rank, category.name, category.group),
                *(category.confidence, encoder_name),
            )


def select_categories(
    database: Database, content_ids: Iterable[int]
) -> dict[int, tuple[Category, ...]]:
    """Return the categories of the contents that have any, the most probable first."""
    rows = database.execute(
        f"SELECT content_id, name, confidence FROM categories WHERE content_id {IN_IDS}"
        " ORDER BY content_id, rank",
        encode_ids(content_ids),
    )
    categories = defaultdict[int, tuple[Category, ...]](tuple)
    for content_id, name, confidence in rows:
        categories[content_id] += (create_category(name, confidence),)
    return dict(categories)


def count_files_by_category(database: Database) -> dict[str, int]:
    """Return the number of files by their first category, the most frequent first."""
    return dict(
        database.execute(
            "SELECT categories.name, count(*) FROM categories JOIN files USING (content_id)"
            " WHERE rank = 0 GROUP BY categories.name ORDER BY count(*) DESC, categories.name"
        )
    )
