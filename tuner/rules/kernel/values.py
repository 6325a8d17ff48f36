"""Reading kernel values, and undoing a harmful one wherever it stands."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace

from tuner.model.change import (
    Activation,
    AtLeast,
    AtMost,
    Change,
    Constraint,
    Exactly,
    Removed,
    Target,
)
from tuner.model.facts import Facts
from tuner.model.finding import Finding
from tuner.model.kernel import Kernel
from tuner.model.setting import Setting
from tuner.model.units import KIB
from tuner.model.unknown import Fact, known, need
from tuner.rules.base import Context
from tuner.rules.changes import is_native, set_elsewhere, sysctl, sysctl_change

PAGE_BYTES = 4 * KIB
FULL_SHARE = 0.8  # A table this full has no room for a burst.
# For large files, where the profile names no client: a fast line on another continent.
ASSUMED_MBIT_S = 100
ASSUMED_RTT_MS = 100
# Three numbers each. Rules judge the last, which is the maximum.
_TRIPLES = ("net.ipv4.tcp_rmem", "net.ipv4.tcp_wmem", "net.ipv4.tcp_mem")
# These are no ceilings, so a higher running value is not one to keep.
_MODES = ("net.ipv4.tcp_syncookies", "vm.vfs_cache_pressure")
_NUMBER = r"(0x[0-9a-fA-F]+)|(0[0-7]*)|(-?[1-9][0-9]*)"


def number(key: str, text: Fact[str | None]) -> int | None:
    """As the kernel reads it: a leading zero means octal."""
    words, index = (known(text) or "").split(), 2 if key in _TRIPLES else 0
    match = re.fullmatch(_NUMBER, words[index]) if index < len(words) else None
    return int(match[0], 16 if match[1] else 8 if match[2] else 10) if match else None


def running(facts: Facts, key: str) -> int | None:
    return number(key, facts.sysctls.running(key))


def booted(facts: Facts, key: str) -> int | None:
    """The value after the next boot, where the kernel has the key and the value is known."""
    setting = known(sysctl(facts, key))
    return number(key, setting.effective) if setting else None


def kernel_of(facts: Facts) -> Kernel:
    return known(facts.kernel) or Kernel()


def release_is_at_least(facts: Facts, major: int, minor: int) -> bool:
    match = re.match(r"([0-9]{1,4})\.([0-9]{1,4})", known(facts.system.kernel) or "")
    return match is not None and (int(match[1]), int(match[2])) >= (major, minor)


def ram_kib(ctx: Context) -> int | None:
    """The machine's own, by which the kernel sizes its defaults. A container may show less."""
    system = ctx.facts.system
    size_bytes = known(system.memory_bytes) or ctx.options.memory_bytes
    return size_bytes // KIB if size_bytes and not system.container else None


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def serves_large_files(ctx: Context) -> bool:
    """A profile that tuner picked by itself is no reason for optional tuning."""
    return bool(ctx.options.profile and ctx.profile.large_files)


def in_flight(ctx: Context) -> tuple[int, str, bool] | None:
    """One client's bandwidth x delay in bytes, the two in words, and whether either is assumed."""
    is_stated = ctx.profile.client_mbit_s or ctx.profile.client_rtt_ms
    return client_path(ctx) if is_stated or serves_large_files(ctx) else None


def client_path(ctx: Context) -> tuple[int, str, bool]:
    """As `in_flight`, on assumed figures where the profile has none."""
    speed, rtt_ms = ctx.profile.client_mbit_s, ctx.profile.client_rtt_ms
    assumed = not (speed and rtt_ms)
    speed, rtt_ms = speed or ASSUMED_MBIT_S, rtt_ms or ASSUMED_RTT_MS
    speed = min(speed, kernel_of(ctx.facts).link_mbit_s or speed)
    return int(speed * rtt_ms * 1000 / 8), f"{speed:g} Mbit/s at {rtt_ms:g} ms", assumed


def raised(facts: Facts, key: str, floor: int, reason: str) -> tuple[Change, ...]:
    """The change that lifts a key to a floor; none if it is there, or the kernel lacks it."""
    setting = need(sysctl(facts, key))
    value = number(key, need(setting.effective)) if setting else None
    if setting is None or value is None or value >= floor:
        return ()
    return (sysctl_change(facts, setting, _towards(facts, setting, value, floor), reason),)


def lowered(facts: Facts, key: str, most: int, reason: str) -> tuple[Change, ...]:
    setting = need(sysctl(facts, key))
    value = number(key, need(setting.effective)) if setting else None
    if setting is None or value is None or value <= most:
        return ()
    return (sysctl_change(facts, setting, AtMost(most), reason),)


def written_lines(facts: Facts, key: str) -> Iterator[Setting]:
    """The line that wins at boot, and one in a file that only `sysctl -p` reads."""
    if is_native(facts, key):
        yield from filter(None, (facts.sysctls.persisted.get(key), facts.sysctls.unbooted.get(key)))


def removal(facts: Facts, line: Setting, reason: str) -> Change:
    # A line that decides nothing is a target of its own, beside any change to the key itself.
    decides = line is facts.sysctls.persisted.get(line.name) and not facts.system.container
    scope = line.origin.file if line.origin and not decides else ""
    return Change(Target("sysctl", line.name, scope), Removed(), line, reason, Activation.NONE)


def undo(
    facts: Facts,
    key: str,
    harmful: Callable[[int], bool],
    safe: int,
    reason: str,
    describe: Callable[[int], Finding],
) -> Iterator[Finding]:
    """At most one finding, for a harmful value in the files or in the running kernel.

    The line gets the safe value, since commenting it out would leave the kernel as it is.
    """
    if not is_native(facts, key):
        return
    current, live = known(sysctl(facts, key)), running(facts, key)
    seen, changes = [], []
    steps: tuple[str, ...] = ()
    value = booted(facts, key)
    if current and value is not None and harmful(value):
        seen.append(value)
        changes.append(sysctl_change(facts, current, _towards(facts, current, value, safe), reason))
    elif current and live is not None and harmful(live):
        seen.append(live)
        written = current.effective
        steps = (reset_step(facts, key, written if isinstance(written, str) else str(safe)),)
    for line in written_lines(facts, key):
        value = number(key, line.effective)
        if line is not current and value is not None and harmful(value):
            seen.append(value)
            changes.append(removal(facts, line, reason))
    if seen:
        yield replace(describe(seen[0]), changes=tuple(changes), steps=steps)


def reset_step(facts: Facts, key: str, value: str) -> str:
    if elsewhere := set_elsewhere(facts, key):
        return f"The running value should be {value}; {elsewhere}."
    command = shlex.join(("sysctl", "-w", f"{key}={value}"))
    return f"Editing the file does not change the running kernel. Run: {command}"


def _towards(facts: Facts, current: Setting, value: int, wanted: int) -> Constraint:
    if current.name in _MODES:
        return Exactly(str(wanted))
    if wanted < value:
        return AtMost(wanted)
    if current.name not in _TRIPLES:
        return AtLeast(wanted)
    most = max(wanted, running(facts, current.name) or 0)
    return Exactly(" ".join([*str(current.effective).split()[:2], str(most)]))
