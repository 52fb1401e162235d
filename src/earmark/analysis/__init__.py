"""One decode of a file, shared by separately versioned analyzers."""
