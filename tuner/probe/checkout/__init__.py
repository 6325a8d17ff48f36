"""Reads a file that is meant for another machine, with what lies around it."""
