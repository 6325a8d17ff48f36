"""How a job and its answer travel: as one word that means nothing to a shell or to Jinja."""

from __future__ import annotations

import base64
import json
import re
import zlib
from typing import Any

from tuner.model.units import MIB

MOST_ANSWER_BYTES = 256 * MIB  # As much as a snapshot may take.
_ANSWER = re.compile(r"tuner-answer ([\w=-]+) end", re.ASCII)
_REFUSAL = re.compile(r"tuner-refused (.{1,300}) end")  # From the launcher, before any job.

Json = dict[str, Any]


def encode(message: Json) -> str:
    return base64.urlsafe_b64encode(zlib.compress(json.dumps(message).encode())).decode()


def decode(word: str) -> Any:
    packed = base64.urlsafe_b64decode(word)
    return json.loads(zlib.decompressobj().decompress(packed, MOST_ANSWER_BYTES))


def answer_line(answer: Json) -> str:
    return f"\ntuner-answer {encode(answer)} end\n"


def find_answer(output: str) -> Json | None:
    """Among a login's banners and warnings."""
    found = _ANSWER.search(output)
    if not found and (refusal := _REFUSAL.search(output)):
        return {"error": refusal[1], "refused": True}
    try:
        answer = found and decode(found[1])
    except (ValueError, zlib.error, RecursionError):
        return None
    return answer if isinstance(answer, dict) else None
