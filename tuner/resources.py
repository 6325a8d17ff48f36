"""Finds `templates/` and `profiles/`: inside an installed package, or atop a checkout."""

from __future__ import annotations

from pathlib import Path


def data_directory(name: str) -> Path:
    package = Path(__file__).parent
    installed = package / "_data" / name
    return installed if installed.is_dir() else package.parent / name
