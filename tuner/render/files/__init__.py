"""Turns a plan into changed files: one module for each kind of file."""
