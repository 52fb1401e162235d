"""The read path, from stored results to hits and duplicates. It starts in `search.py`."""
