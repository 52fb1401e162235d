"""Music structure analysis: arrays in, segments out. No file, database or terminal access."""
