"""The release number, in a module of its own so that no layer imports the package above it."""

__version__ = "0.2.0.dev0"
