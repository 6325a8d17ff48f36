"""Run the named benchmarks, or all of them. Exits 1 if a target is missed."""

from __future__ import annotations

import argparse
import compileall
import importlib
import pkgutil
import sys
import time
from pathlib import Path

import pytest

import benchmarks
from benchmarks import outcome, random_hosts
from benchmarks.contest import Choices, contest
from benchmarks.results import Result, machine, progress, render
from tests.support.namespace import CHECKOUT

_NAMES = [x.name for x in pkgutil.iter_modules(benchmarks.__path__) if x.name != "__main__"]
_MODULES = {name: importlib.import_module(f"benchmarks.{name}") for name in _NAMES}
# A benchmark is a module with a `SCENARIO` or `run(repeats) -> Result`; its docstring describes it.
CONTESTS = [name for name, module in _MODULES.items() if hasattr(module, "SCENARIO")]
OTHERS = [name for name, module in _MODULES.items() if hasattr(module, "run")]
ALL = [*CONTESTS, *OTHERS, "random_hosts"]
ENTRANTS = (*outcome.USUAL, *outcome.OPT_IN)


def shares(text: str) -> list[float]:
    found = list(dict.fromkeys(map(float, text.split(","))))
    if not all(0.1 <= share <= 10 for share in found):
        raise argparse.ArgumentTypeError("each load must be from 0.1 to 10")
    return found


def numbers(text: str) -> list[int]:
    return [int(each) for each in text.split(",")]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=", ".join(ALL))
    add("--repeats", type=int, default=3, help="default: %(default)s")
    add = parser.add_argument_group("contests", ", ".join(CONTESTS)).add_argument
    add("--contests", action="store_true", help="run all of these")
    add(
        "--entrants",
        type=lambda text: text.split(","),
        default=outcome.USUAL,
        help=f"default: {','.join(outcome.USUAL)}; there are also {','.join(outcome.OPT_IN)}",
    )
    add("--loads", type=shares, default=(), help="shares of the clients; default: 0.7,1,1.3")
    add("--keep", type=Path, metavar="DIR", help="copy what tuner saw and said to DIR/NAME")
    add("--save", type=Path, metavar="FILE", help="put the figures in this JSON file")
    add = parser.add_argument_group("random_hosts").add_argument
    add("--seed", type=int, default=1, help="default: %(default)s")
    add("--hosts", type=numbers, default=range(random_hosts.HOSTS), help="only these, such as 0,7")
    options = parser.parse_args()
    for kind, given, known in (
        ("benchmark", options.names, ALL),
        ("entrant", options.entrants, ENTRANTS),
    ):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"no {kind} {unknown[0]!r}; choose from {', '.join(known)}")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    return options


def measure(name: str, options: argparse.Namespace) -> Result:
    module = _MODULES[name]
    if module is random_hosts:
        return random_hosts.run_hosts(options.seed, options.hosts)
    if name in OTHERS:
        result: Result = module.run(options.repeats)
        return result
    keep = options.keep and options.keep / name
    choices = Choices(options.repeats, options.entrants, options.loads, keep)
    measured, result = contest(module.SCENARIO, str(module.__doc__).strip(), choices)
    if options.save:
        outcome.save(options.save, name, measured)
    return result


def main() -> int:
    options = parse()
    # As an installation would have done. A sandbox cannot write bytecode into the checkout.
    compileall.compile_dir(CHECKOUT / "tuner", quiet=2)
    print(f"{machine()}\nCells are the median (range) of {options.repeats} interleaved runs.")
    missed = False
    for name in dict.fromkeys([*options.names, *CONTESTS * options.contests] or ALL):
        print(f"\n## {name}\n\n{_MODULES[name].__doc__}\n", flush=True)
        began = time.monotonic()
        result = measure(name, options)
        print(render(result), flush=True)
        progress(f"{name} took {time.monotonic() - began:.0f} s")
        missed |= not all(target.holds for target in result.targets)
    return int(missed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (pytest.skip.Exception, pytest.fail.Exception) as lacking:
        print(f"Cannot run here: {lacking}", file=sys.stderr)
        sys.exit(2)
