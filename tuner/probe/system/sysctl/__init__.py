"""Kernel settings, and the files that set them at boot."""
