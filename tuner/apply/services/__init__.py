"""Reloads, stops and starts the servers."""
