"""The shadow's cgroups, v1 or v2: where they can go, and what to write in them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tuner.bench.shadow.model import WHOLE, GroupLimits

CONTROLLERS = ("memory", "cpu", "pids")
CPU_PERIOD_US = 100_000


@dataclass(frozen=True)
class ShadowCgroups:
    parents: dict[str, str]  # By controller. One that cannot be used is left out.

    @classmethod
    def under(cls, own: Mapping[str, str | None]) -> ShadowCgroups:
        """`own` has the directory of tuner's cgroup for each controller."""
        parents = {name: _parent(name, Path(path)) for name, path in own.items() if path}
        return cls({name: str(path) for name, path in parents.items() if path})

    def settings(self, name: str, limits: Mapping[str, GroupLimits]) -> dict[str, dict[str, str]]:
        """Each directory to make, outermost first, with the files to write in it."""
        groups: dict[str, dict[str, str]] = {}
        for controller, parent in self.parents.items():
            unified = _is_unified(Path(parent))
            # A memory cgroup counts OOM kills. A needless CPU one would change the scheduling.
            if controller != "memory" and not any(
                dict(_files(controller, each, unified)) for each in limits.values()
            ):
                continue
            for program in sorted(limits):
                files = groups.setdefault(os.path.join(parent, name, program).rstrip("/"), {})
                files.update(_files(controller, limits[program], unified))
                if program == WHOLE and unified:
                    enabled = files.get("cgroup.subtree_control", "")
                    files["cgroup.subtree_control"] = f"{enabled} +{controller}".strip()
        return groups

    def oom_kills(self, name: str) -> int | None:
        """None where they are not counted."""
        if "memory" not in self.parents:
            return None
        top = Path(self.parents["memory"], name)
        # v2 counts a kill in every ancestor too, and v1 only where the victim was.
        files = [top / "memory.events"] if _is_unified(top) else top.rglob("memory.oom_control")
        lines = (line.split() for file in files for line in file.read_text().splitlines())
        counts = [int(words[1]) for words in lines if words[0] == "oom_kill"]
        return sum(counts) if counts else None


def _is_unified(directory: Path) -> bool:
    return (directory / "cgroup.controllers").exists()


def _parent(controller: str, own: Path) -> Path | None:
    if not _is_unified(own):
        return own if os.access(own, os.W_OK) else None
    # On v2 a group that holds a process cannot limit children, so the shadow goes beside it.
    for place in (own, own.parent):
        enabled = place / "cgroup.subtree_control"
        writable = enabled.exists() and os.access(place / "cgroup.procs", os.W_OK)
        if writable and controller in enabled.read_text().split():
            return place
    return None


def _files(controller: str, limits: GroupLimits, unified: bool) -> Iterator[tuple[str, str]]:
    if controller == "memory" and limits.memory_bytes:
        size = str(limits.memory_bytes)
        yield "memory.max" if unified else "memory.limit_in_bytes", size
        # Swapping would slow the real server too.
        yield ("memory.swap.max", "0") if unified else ("memory.swappiness", "0")
    elif controller == "cpu" and limits.cpus:
        yield "cpu.max" if unified else "cpu.cfs_quota_us", str(round(limits.cpus * CPU_PERIOD_US))
    elif controller == "pids" and limits.tasks:
        yield "pids.max", str(limits.tasks)
