"""Whether a host is about to make the changes that the operator said yes to."""

from __future__ import annotations

import hashlib
import math

from tuner.apply.model import Preview
from tuner.fleet.transport.wire import Json

# Each host plans afresh when its turn comes, and a measured worker size moves a little meanwhile.
TOLERANCE = 0.1


def fingerprint(preview: Preview) -> Json:
    """The numbers to be set, and a hash of all the rest."""
    numbers, rest = [], []
    for effect in preview.effects:
        value = effect.value or ""
        is_number = value.isascii() and value.isdigit()
        numbers += [int(value)] if is_number else []
        rest.append((effect.kind, effect.name, effect.scope, effect.was, is_number or effect.value))
    steps = [(step.action.value, step.subject) for step in preview.steps]
    whole = ascii((rest, steps, [file.path for file in preview.files]))
    return {"hash": hashlib.sha256(whole.encode()).hexdigest(), "numbers": numbers}


def is_as_shown(preview: Preview, shown: Json) -> bool:
    now = fingerprint(preview)
    pairs = zip(now["numbers"], shown["numbers"])
    close = all(math.isclose(one, other, rel_tol=TOLERANCE) for one, other in pairs)
    return now["hash"] == shown["hash"] and close
