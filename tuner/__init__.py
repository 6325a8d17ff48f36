"""Apache and OS tuning advisor and configuration generator."""

__version__ = "0.1.0"
