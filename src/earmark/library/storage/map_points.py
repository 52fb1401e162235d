"""The stored position of each content on the map. Writing them invalidates no search cache."""

from typing import NamedTuple

import numpy as np

from earmark.array_types import Array, FloatArray, IntArray
from earmark.library.storage.database import Database


class MapPoints(NamedTuple):
    """Contents and their positions, by ascending content id."""

    #: (count,)
    content_ids: IntArray
    #: (count, 2)
    positions: FloatArray
    #: (count,), bool: whether it is one of the contents that t-SNE positioned.
    is_landmark: Array


def load_map_points(database: Database) -> MapPoints:
    """Return all stored points."""
    sql = "SELECT content_id, x, y, is_landmark FROM map_points ORDER BY content_id"
    rows = np.array(database.execute(sql), float).reshape(-1, 4)
    return MapPoints(rows[:, 0].astype(np.int64), rows[:, 1:3], rows[:, 3].astype(bool))


def get_fitted_count(database: Database) -> int:
    """Return the number of contents that the library had when the landmarks were chosen."""
    return int(database.get_setting("map_fitted_count") or 0)


def store_map_points(database: Database, points: MapPoints, *, replace_all: bool) -> None:
    """Store `points`, except for contents that were deleted meanwhile."""
    with database.write_transaction(invalidate_caches=False):
        if replace_all:
            database.execute("DELETE FROM map_points")
            sql = "INSERT OR REPLACE INTO settings (name, value) VALUES ('map_fitted_count', ?)"
            database.execute(sql, len(points.content_ids))
        columns = points.content_ids, *points.positions.round(5).T, points.is_landmark
        for content_id, x, y, is_landmark in zip(*(c.tolist() for c in columns), strict=True):
            database.execute(
                "INSERT OR REPLACE INTO map_points (content_id, x, y, is_landmark)"
                " SELECT id, ?, ?, ? FROM contents WHERE id = ?",
                *(x, y, is_landmark, content_id),
            )
