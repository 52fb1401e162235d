"""A file's format facts, level, kind, tempo, key and root note."""
