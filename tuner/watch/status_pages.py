"""Adds what the status pages know to a sample, without ever waiting on a full server."""

from __future__ import annotations

from dataclasses import replace

from tuner.model.budget import APACHE
from tuner.model.evidence import Sample, Workers
from tuner.model.facts import Facts
from tuner.model.unknown import Unknown, known
from tuner.pools.fpm_routes import pool_uses
from tuner.probe.activity.pages import MOST_PAGES, ask_pool, ask_server, status_pages


class StatusPages:
    def __init__(self, facts: Facts, *, enabled: bool) -> None:
        self._pages = status_pages(facts.servers) if enabled else []
        pools = [x for x in pool_uses(facts) if known(x.pool.setting("pm.status_path").effective)]
        self._pools = {use.key: use.pool for use in pools[:MOST_PAGES]} if enabled else {}
        self._counted: dict[str, tuple[float, int]] = {}
        self._refusal = ""
        self.source = ""  # Of the last sample's worker counts, for the view.

    def added_to(self, sample: Sample) -> Sample:
        now = sample.at + sample.length_s
        pools = dict(sample.pools)
        for key, pool in self._pools.items():
            if key in pools and _has_room(pools[key]) and (found := ask_pool(pool)):
                pools[key] = replace(
                    pools[key], requests_per_s=self._rate(key, now, found.accepted)
                )
        sample = replace(sample, pools=pools)
        self.source = "/proc (mod_status is busy)" if self._pages else f"/proc{self._refusal}"
        status = ask_server(self._pages[0]) if self._pages and _has_room(sample.apache) else None
        if isinstance(status, Unknown):  # It will answer the same next time, and log an error.
            del self._pages[0]
            self._refusal = f" ({status.reason})"
            self.source = f"/proc{self._refusal}"
        if status is None or isinstance(status, Unknown):
            return sample
        self.source = "mod_status and /proc"
        board = {**status.scoreboard, "W": max(0, status.scoreboard.get("W", 0) - 1)}
        board["_"] = board.get("_", 0) + 1  # The worker that answered.
        busy = max(0, status.busy - 1)
        apache = replace(
            sample.apache,
            started=status.busy + status.idle,
            busy=busy,
            runnable=min(busy, sample.apache.runnable),
            keep_alive=min(busy, board.get("K", 0)),
            requests_per_s=self._rate(APACHE, now, status.accesses),
        )
        return replace(sample, apache=apache, scoreboard={k: v for k, v in board.items() if v})

    def _rate(self, key: str, now: float, total: int | None) -> float | None:
        if total is None:
            return None
        then, before = self._counted.get(key, (now, total))
        self._counted[key] = now, total
        if now <= then or total < before:
            return None
        return round(max(0, total - before - 1) / (now - then), 1)  # Less tuner's own.


def _has_room(workers: Workers) -> bool:
    return not workers.queued and workers.busy < workers.started
