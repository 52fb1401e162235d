"""Synthetic audio for the demo, warm-up and tests."""
