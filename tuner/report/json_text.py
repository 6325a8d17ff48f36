"""JSON, as every command prints it."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]


def dumps(data: object, keys_of: Callable[[Any], Json] | None = None) -> str:
    """`keys_of` gives the JSON object for a value that is not plain data."""
    return json.dumps(data, indent=2, default=keys_of) + "\n"
