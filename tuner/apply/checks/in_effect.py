"""Whether the running system shows the new values, as far as it shows any."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from tuner.apply.checks.health import fetch
from tuner.apply.checks.requests import Request
from tuner.apply.services.activation import this_system
from tuner.model.change import Activation
from tuner.model.facts import Facts
from tuner.model.plan import Effect
from tuner.subsystems.registry import subsystem


def not_in_effect(facts: Facts, effects: Sequence[Effect], pages: Sequence[Request]) -> list[str]:
    live = (x for x in effects if x.value is not None and x.activate is not Activation.NONE)
    system = replace(this_system(), scoreboard_slots=lambda: _scoreboard_slots(facts, pages))
    shown = ((x, subsystem(x.kind).confirm(x, facts, system)) for x in live)
    return [
        f"{effect.name} runs as {value}, not {effect.value}"
        for effect, value in shown
        if value is not None and value.split() != (effect.value or "").split()
    ]


def _scoreboard_slots(facts: Facts, pages: Sequence[Request]) -> int | None:
    for line, server, sections in facts.servers.find("SetHandler"):
        located = sections and sections[-1].name == "location" and server is facts.servers.main
        if line.text == "server-status" and located and pages:
            fetched = fetch(replace(pages[0], path=f"{sections[-1].text}?auto", is_file=True))
            board = fetched and re.search(rb"^Scoreboard: (\S+)\n", fetched[1], re.M)
            # A virtual host that proxies everything would show its backend's.
            return len(board[1]) if board and not facts.servers.find("ProxyPass") else None
    return None
