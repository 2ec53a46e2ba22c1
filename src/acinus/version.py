"""The release, for records and for packaging."""

__version__ = "0.1.0"
