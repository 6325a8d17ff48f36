"""Turns a plan into files, diffs and reports."""
