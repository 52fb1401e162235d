"""The write path, from directories to stored results. It starts in `indexer.py`."""
