"""The ordered upgrades of the library format."""

from earmark.library.storage.database import Database
from earmark.library.storage.migrations.format_2 import create_schema, migrate_to_format_2

#: The function that upgrades each earlier format to the next one.
MIGRATIONS = {1: migrate_to_format_2}
_SCHEMA_FORMAT = 2


def migrate(database: Database, stored_format: int) -> None:
    """Upgrade a database from `stored_format`, or from 0 if it is empty, to the current format.

    Call it in one write transaction, so that an interrupted migration changes nothing.
    """
    if stored_format == 0:
        create_schema(database)
        stored_format = _SCHEMA_FORMAT
    for source_format, migration in MIGRATIONS.items():
        if source_format >= stored_format:
            migration(database)
