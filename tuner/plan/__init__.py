"""Merges findings into one consistent set of changes."""
