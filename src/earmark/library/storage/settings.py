"""The pretrained model that a library is configured with."""

from earmark.library.storage.database import Database
from earmark.pretrained.model_spec import ModelSpec

# The setting that stores each field of `ModelSpec`.
_SETTING_NAMES = {
    "name": "model",
    "revision": "model_revision",
    "architecture": "model_architecture",
}


def load_model_setting(database: Database) -> ModelSpec | None:
    """Return the model that the library was last indexed with."""
    with database.read_transaction():
        values = {field: database.get_setting(name) for field, name in _SETTING_NAMES.items()}
    return None if values["name"] is None else ModelSpec(**values)


def save_model_setting(database: Database, model: ModelSpec | None) -> None:
    """Make `model` the one that is used when none is named."""
    sql = "INSERT OR REPLACE INTO settings (name, value) VALUES (?, ?)"
    with database.write_transaction():
        for field, name in _SETTING_NAMES.items():
            database.execute(sql, name, model and getattr(model, field))
