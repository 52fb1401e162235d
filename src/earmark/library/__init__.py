"""The library: `indexing` writes `storage`, `retrieval` reads it, `Library` is the API."""
