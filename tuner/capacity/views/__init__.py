"""A forecast and a ranking as text and JSON."""
