"""Reads a user's own price table."""
