"""Run the named scenarios, or all of them. Exits 1 if a target is missed."""

from __future__ import annotations

import argparse
import compileall
import importlib
import os
import pkgutil
import platform
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import benchmarks
from benchmarks.results import render
from tests.support.namespace import CHECKOUT
from tests.support.programs import require

_NAMES = [x.name for x in pkgutil.iter_modules(benchmarks.__path__) if x.name != "__main__"]
_MODULES = {name: importlib.import_module(f"benchmarks.{name}") for name in _NAMES}
# A scenario is a module with `run(repeats) -> Result`; its docstring describes it.
SCENARIOS = {name: module for name, module in _MODULES.items() if hasattr(module, "run")}
REPEATS = 5


def machine() -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    apache = subprocess.check_output([require("apache2"), "-v"], text=True).split()[2]
    return (
        f"{os.cpu_count()} CPUs ({model[1] if model else platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Linux {platform.release()}, "
        f"{apache}, Python {platform.python_version()}; "
        f"load average {os.getloadavg()[0]:.1f} at the start"
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SCENARIOS))
    parser.add_argument("--repeats", type=int, default=REPEATS, help="default: %(default)s")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in SCENARIOS]:
        parser.error(f"no scenario {unknown[0]!r}; choose from {', '.join(SCENARIOS)}")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")

    # As an installation would have done. A sandbox cannot write bytecode into the checkout.
    compileall.compile_dir(CHECKOUT / "tuner", quiet=2)
    print(f"{machine()}\nCells are the median (range) of {options.repeats} interleaved runs.")
    missed = False
    for name in options.names or SCENARIOS:
        scenario = SCENARIOS[name]
        print(f"\n## {name}\n\n{scenario.__doc__}", flush=True)
        result = scenario.run(options.repeats)
        print(render(result))
        missed |= not all(target.holds for target in result.targets)
    return int(missed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (pytest.skip.Exception, pytest.fail.Exception) as lacking:
        print(f"Cannot run here: {lacking}", file=sys.stderr)
        sys.exit(2)
