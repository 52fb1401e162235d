"""The web app: a JSON API over the Python API, and its client in `static/`."""
