"""Prefork and mod_php in 1 GiB; 400 browsers fetch five static files, then read for 2 to 8 s."""

from __future__ import annotations

from dataclasses import replace

from benchmarks import idle_browsers
from benchmarks.scenario import prestarted, setting
from tests.support.sandbox import Sandbox

SCENARIO = replace(
    idle_browsers.SCENARIO,
    title="400 browsers on prefork with mod_php",
    server=lambda: Sandbox("prefork", "mod_php", memory_bytes=1 << 30),
    by_hand=setting({"KeepAlive": "Off", **prestarted(50)}),
    by_hand_means="`KeepAlive Off`, and 50 workers, which leaves each room to run PHP",
    own_targets=lambda _: (),
)
