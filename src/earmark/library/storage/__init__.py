"""The library's SQLite database. All SQL lives in this package."""
