"""File formats for results: CSV, playlists, annotations, audio exports and plots.

A writer takes a path or a binary file object. A path is written atomically, and an existing file
that Earmark did not write is overwritten only with `force`.
"""
