"""Search methods: arrays in, scores out. Only `api.py` opens files."""
