"""Finds the peaks and incidents of a week without reading all of its logs."""
