"""The release, apart from `__init__`, so that any floor may read it."""

__version__ = "0.2.0"
