"""Whether the running system shows the new values, as far as it shows any."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from tuner.apply.checks.health import fetch
from tuner.apply.checks.requests import Request
from tuner.apply.services.activation import live_sysctl
from tuner.model.change import Activation
from tuner.model.facts import Facts
from tuner.model.plan import Effect
from tuner.model.process import Service
from tuner.model.unknown import known

_ATIME_OPTIONS = ("noatime", "relatime")


def not_in_effect(facts: Facts, effects: Sequence[Effect], pages: Sequence[Request]) -> list[str]:
    live = (x for x in effects if x.value is not None and x.activate is not Activation.NONE)
    shown = ((x, _shown(x, facts, pages)) for x in live)
    return [
        f"{effect.name} runs as {value}, not {effect.value}"
        for effect, value in shown
        if value is not None and value.split() != (effect.value or "").split()
    ]


def atime_option(options: Collection[str]) -> str:
    return next((option for option in _ATIME_OPTIONS if option in options), "strictatime")


def _shown(effect: Effect, facts: Facts, pages: Sequence[Request]) -> str | None:
    """None where nothing shows it, or what shows agrees with it."""
    apache, wanted = facts.apache, effect.value or ""
    if effect.kind == "sysctl":
        return live_sysctl(effect.name)
    if effect.kind == "fstab" and "noatime" in wanted:
        mounts = (x for x in known(facts.mounts) or () if x.target == effect.scope)
        live = next((known(mount.options) for mount in mounts), None)
        return atime_option(live) if live and "noatime" not in live else None
    if effect.kind == "envvars" or (apache.unit and effect.scope == apache.unit.name):
        return _limit(effect.name, apache.service) if wanted.isdecimal() else None
    if effect.kind != "apache" or effect.scope or apache.service is None:
        return None
    if effect.name == "MaxRequestWorkers" and wanted.isdecimal():
        slots = _scoreboard_slots(facts, pages)  # Children that are finishing add to them.
        # The error log says so too, where the ServerLimit of the last start cuts the workers.
        logged = int(apache.running.get(effect.name, 0))
        return next((str(x) for x in (slots, logged) if x and x < int(wanted)), None)
    # After a reload, old children with another number of threads are still about.
    return None if effect.name == "ThreadsPerChild" else apache.running.get(effect.name)


def _limit(name: str, service: Service | None) -> str | None:
    limits, cgroup = (known(service.limits), known(service.cgroup)) if service else (None, None)
    value = None
    if name in ("APACHE_ULIMIT_MAX_FILES", "LimitNOFILE") and limits:
        value = limits.open_files
    elif name == "LimitNPROC" and limits:
        value = limits.processes
    elif name == "TasksMax" and cgroup and cgroup.tasks and cgroup.tasks.path == cgroup.path:
        value = cgroup.tasks.value
    return str(value) if value else None


def _scoreboard_slots(facts: Facts, pages: Sequence[Request]) -> int | None:
    for line, server, sections in facts.servers.find("SetHandler"):
        located = sections and sections[-1].name == "location" and server is facts.servers.main
        if line.text == "server-status" and located and pages:
            fetched = fetch(replace(pages[0], path=f"{sections[-1].text}?auto", is_file=True))
            board = fetched and re.search(rb"^Scoreboard: (\S+)\n", fetched[1], re.M)
            # A virtual host that proxies everything would show its backend's.
            return len(board[1]) if board and not facts.servers.find("ProxyPass") else None
    return None
