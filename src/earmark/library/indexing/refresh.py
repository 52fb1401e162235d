"""Bring the contents that an earlier reader version stored up to date.

Every file's tags are read again. Only a file whose samples may differ is analyzed again.
"""

import os
from collections import defaultdict
from itertools import batched

from earmark.errors import EarmarkError, UnavailableError
from earmark.fileio.file_status import FileStat
from earmark.library.indexing.worker import refresh_content
from earmark.library.storage.contents import (
    has_outdated_contents,
    retire_content,
    select_outdated_contents,
    update_content,
)
from earmark.library.storage.database import Database
from earmark.library.storage.files import select_files, write_keywords
from earmark.library.storage.filters import FileFilter
from earmark.library.storage.volumes import VolumeTracker
from earmark.parallel.worker_pool import ProgressCallback, WorkerPool

# An interrupted refresh repeats at most one batch.
_BATCH_SIZE = 2048


def refresh_contents(
    database: Database,
    workers: WorkerPool,
    file_filter: FileFilter,
    progress: ProgressCallback | None,
) -> list[FileStat]:
    """Refresh the online files that pass `file_filter`, and return those to analyze again."""
    if not has_outdated_contents(database):
        return []
    contents, volumes = select_outdated_contents(database), VolumeTracker(database)
    files = select_files(database, file_filter, content_ids=contents)
    directories = {os.path.dirname(file.path) for file in files}
    offline_directories = set(filter(volumes.find_offline_root, directories))
    current_files = defaultdict[int, list[FileStat]](list)
    for file in files:
        if os.path.dirname(file.path) not in offline_directories:
            status = FileStat.from_path(file.path)
            if status and status.signature == file.stat_signature:
                current_files[file.content_id].append(status)
    files_to_analyze, done_count = [], 0
    for content_ids in batched(current_files, _BATCH_SIZE, strict=False):
        if progress:
            progress(done_count, len(current_files))
        tasks = [(current_files[key][0].path, contents[key]) for key in content_ids]
        results = list(workers.map(refresh_content, tasks, path=lambda task: task[0]))
        with database.write_transaction():
            changed_ids = []
            for index, content in results:
                content_id = content_ids[index]
                if isinstance(content, UnavailableError):
                    continue
                if content is None or isinstance(content, EarmarkError):
                    retire_content(database, content_id)
                    files_to_analyze += current_files[content_id]
                    continue
                update_content(database, content_id, content)
                if content.search_text != contents[content_id].search_text:
                    changed_ids.append(content_id)
            for file in select_files(database, FileFilter(), content_ids=changed_ids):
                write_keywords(database, volumes, file)
        done_count += len(content_ids)
    return files_to_analyze
