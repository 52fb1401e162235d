"""Turn file records into the entries that users see."""

import os
from collections import Counter
from collections.abc import Collection, Hashable
from pathlib import Path

from earmark.attributes.stated_values import apply_file_name
from earmark.fileio.file_status import FileStat
from earmark.fileio.spelling import SpellingResolver
from earmark.library.results import Entry
from earmark.library.storage.attributes import select_attributes
from earmark.library.storage.categories import select_categories
from earmark.library.storage.collections import select_favorite_ids
from earmark.library.storage.database import IN_IDS, Database, encode_ids
from earmark.library.storage.files import UNKNOWN_SIGNATURE, FileRecord
from earmark.library.storage.volumes import VolumeTracker, is_missing


def load_entries(
    database: Database, volumes: VolumeTracker, files: Collection[FileRecord]
) -> dict[FileRecord, Entry]:
    """Return the entry of each file, except deleted files and further paths of one file."""
    rows = database.execute(
        f"SELECT id, duration, description FROM contents WHERE id {IN_IDS}",
        encode_ids(file.content_id for file in files),
    )
    contents = {content_id: (duration, description) for content_id, duration, description in rows}
    attributes_by_content = select_attributes(database, contents)
    categories_by_content = select_categories(database, contents)
    favorite_ids = select_favorite_ids(database, (file.id for file in files))
    aliases, entries = _find_aliases(files), {}
    for file in files:
        stat = FileStat.from_path(file.path)
        is_offline = stat is None and is_missing(file.path)
        if file.content_id not in contents or (is_offline and volumes.is_deleted(file.path)):
            continue
        if file not in aliases:
            attributes = attributes_by_content.get(file.content_id)
            entries[file] = Entry(
                *(file.id, Path(file.path), *contents[file.content_id], is_offline),
                attributes=attributes and apply_file_name(attributes, file.path),
                categories=categories_by_content.get(file.content_id, ()),
                favorite=file.id in favorite_ids,
                modified=stat is not None
                and file.stat_signature not in (stat.signature, UNKNOWN_SIGNATURE),
            )
    return entries


def _find_aliases(files: Collection[FileRecord]) -> set[FileRecord]:
    """Return the records that name the same file as a preferred one, by a link or a spelling."""
    content_counts = Counter(file.content_id for file in files)
    spelling, aliases = SpellingResolver(), set()
    seen_identities: set[Hashable] = set()
    # Resolving paths is slow, and the paths of one file share its content.
    for file in sorted(
        (file for file in files if content_counts[file.content_id] > 1),
        key=lambda file: spelling.resolve_path(os.path.realpath(file.path)) != file.path,
    ):
        identities = spelling.get_file_identities(file.path)
        if not seen_identities.isdisjoint(identities):
            aliases.add(file)
        seen_identities |= identities
    return aliases
