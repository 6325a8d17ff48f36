"""A stock server meets one peak, and tuner is then asked for its advice."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.load import Load
from benchmarks.outcome import SEEN
from benchmarks.results import progress
from benchmarks.scenario import Scenario, loads, started
from tests.support.sandbox import Sandbox

PAUSE_S = 3  # Between the end of the peak and the question.
OPTIMIZE_S = 60


@dataclass(frozen=True)
class Advice:
    peak: Load
    report: dict[str, Any]  # Of `tuner recommend`.
    files: Path  # From `tuner generate`.
    scenario: Scenario | None = None

    @property
    def of_the_backend(self) -> dict[str, str]:
        """The values that the report gives its reader to set, risky or not."""
        kind = self.scenario and self.scenario.backend_kind
        changes = (x for found in self.report["findings"] for x in found["changes"])
        return {x["name"]: x["recommended"] for x in changes if x["kind"] == kind}

    @property
    def changes(self) -> list[dict[str, Any]]:
        return [
            x for found in self.report["findings"] if found["planned"] for x in found["changes"]
        ]

    @property
    def summary(self) -> list[str]:
        values = {x["name"]: x["recommended"] for x in self.changes if x["by_hand"]}
        by_hand = (f"{name} {x}" for name, x in self.of_the_backend.items() if name not in values)
        return [*(f"{x['name']} {x['recommended']}" for x in self.changes), *by_hand]

    def install(self, box: Sandbox) -> None:
        box.install(self.files)
        if self.scenario:
            self.scenario.set_in_backend(box, self.of_the_backend)
        for change in self.changes:
            if change["kind"] == "sysctl" and change["name"].startswith("net."):
                box.run("sysctl", "-w", f"{change['name']}={change['recommended']}")

    def effect(self) -> frozenset[tuple[str, str]]:
        """Equal for two plans that differ only in their comments. Empty if nothing changes."""
        return frozenset(self.of_the_backend.items()) | frozenset(
            (str(path.relative_to(self.files)), _uncommented(path))
            for path in self.files.glob("*/**/*")
            if not path.is_dir()
        )


def _uncommented(path: Path) -> str:
    if path.is_symlink():
        return str(path.readlink())
    lines = path.read_text().splitlines()
    return "\n".join(x for x in lines if not x.lstrip().startswith(("#", ";")))


def advise(
    scenario: Scenario,
    directory: Path,
    *,
    recorded: bool = False,
    optimized: Path | None = None,
    keep: Path | None = None,
) -> Advice:
    """`optimized` gets the files of `tuner optimize`, and `keep` a copy of what tuner saw."""
    name = "recorded" if recorded else "plain"
    recording, files = directory / "recording.json", directory / name
    evidence = ["--recording", str(recording)] * recorded
    options = [*scenario.told, *evidence]
    with started(scenario) as box:
        with _watching(box, recording) if recorded else nullcontext():
            [peak] = loads(box, scenario, [SEEN], scenario.peak_s)
        time.sleep(PAUSE_S)
        report = box.tuner("recommend", "--format", "json", *options).stdout
        box.tuner("generate", "--out", files, *options)
        if keep:
            keep.mkdir(parents=True, exist_ok=True)
            box.tuner("probe", "--output", directory / f"{name}.json", *evidence)
            (keep / f"{name}-report.json").write_text(report)
            (keep / f"{name}-report.txt").write_text(box.tuner("recommend", *options).stdout)
            for path in [directory / f"{name}.json", *[recording] * recorded]:
                shutil.copy(path, keep)
            _copy_logs(box, keep / f"{name}-logs")
        if optimized:
            _optimize(box, [*scenario.optimize, *options], optimized)
    return Advice(peak, json.loads(report), files, scenario)


@contextmanager
def _watching(box: Sandbox, path: Path) -> Iterator[None]:
    command = (sys.executable, "-m", "tuner", "watch", "--interval", "0.5", "--output", path)
    script = 'echo $$; exec "$@"'  # Its process id inside the sandbox, to stop it by.
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with box.popen("sh", "-c", script, "sh", *command, **quiet) as watch:
        pid = watch.stdout.readline().strip()
        watch.stdout.readline()
        try:
            yield
        finally:
            box.run("kill", "-INT", pid)
            watch.communicate()


def _copy_logs(box: Sandbox, directory: Path) -> None:
    directory.mkdir(exist_ok=True)
    for log in box.path("/var/log").glob("**/*.log"):
        shutil.copy2(log, directory)


def _optimize(box: Sandbox, options: Sequence[str], out: Path) -> None:
    command = ("optimize", *options, "--time-limit", OPTIMIZE_S, "--out", out)
    done = box.tuner(*command, timeout=OPTIMIZE_S + 240, check=False)
    progress(done.stderr + done.stdout)
    if not out.is_dir():
        raise RuntimeError(f"tuner optimize exited {done.returncode}")
