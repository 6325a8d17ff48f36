"""A benchmark report as text, JSON and HTML."""
