"""File plumbing that knows nothing of audio analysis."""
