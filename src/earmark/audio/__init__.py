"""Decoding, encoding and tags: the only package that parses or writes audio files."""
