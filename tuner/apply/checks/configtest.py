"""Has httpd and PHP-FPM test the new files before any is in place."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from tuner.apply.checks.staging import run_over
from tuner.apply.model import ApplyError, Command
from tuner.apply.services.commands import CommandResult, gist, run
from tuner.model.patch import Link

Files = Mapping[str, bytes]

# Finding an order takes a test for each file, or more. A plan with more files than this repeats
# one edit across virtual hosts, and those do not depend on each other.
MAX_ORDERED_FILES = 16

_NOT_A_WARNING = re.compile(r"Syntax OK|NOTICE: .* test is successful")
# Times, process ids and line numbers differ between two runs that say the same.
_INCIDENTAL = re.compile(r"^(\[[^\]]*\] *)+|(?<=line )\d+|(?<=:)\d+(?=[\])])")


@dataclass(frozen=True)
class ConfigTest:
    program: str
    command: Command
    env: Mapping[str, str] = field(repr=False)
    paths: frozenset[str]  # The real paths of the files that it reads.
    # Tests a relocated copy, where there is no mount namespace. None if it cannot be relocated.
    on_a_copy: Callable[[Files], CommandResult | None] = lambda _: None

    def over(self, files: Files) -> CommandResult | None:
        own = {path: data for path, data in files.items() if path in self.paths}
        if not own:
            return run(self.command, self.env)
        return run_over(own, self.command, self.env) or self.on_a_copy(own)


def check_staged(test: ConfigTest, files: Files, *, strict: bool = True) -> bool:
    """Whether it could be staged. If `strict`, a warning that is not there now is a failure."""
    staged = test.over(files)
    if staged is None:
        return False
    if not staged.status and not (strict and _warnings(staged)):
        return True
    now = test.over({})
    assert now
    if staged.status:
        when = "fails with or without the change" if now.status else "would fail"
        raise ApplyError(f"the configuration test of {test.program} {when}: {gist(staged.output)}")
    refuse_new_warnings(test, now, staged)
    return True


def refuse_new_warnings(test: ConfigTest, before: CommandResult, after: CommandResult) -> None:
    new = [text for key, text in _warnings(after).items() if key not in _warnings(before)]
    if new and not before.status:  # A test that failed did not get as far as all its warnings.
        raise ApplyError(f"{test.program} gives a new warning: {gist(chr(10).join(new))}")


def check_in_place(test: ConfigTest, before: CommandResult | None = None) -> None:
    finished = run(test.command, test.env)
    if finished.status:
        raise ApplyError(f"the configuration test of {test.program} fails: {gist(finished.output)}")
    if before:
        refuse_new_warnings(test, before, finished)


def safe_order(tests: Sequence[ConfigTest], files: Files) -> list[str]:
    """An order of writing in which the tests pass after each file. Undoing takes it backwards."""
    if any(isinstance(data, Link) for data in files.values()):
        # No order swaps two MPMs. The links go last, and the journal covers the instant between.
        return sorted(files, key=lambda path: isinstance(files[path], Link))
    if len(files) > MAX_ORDERED_FILES:
        return list(files)

    def passes(paths: list[str]) -> bool:
        for test in tests:
            # With all of its files in place, a test is the one that has passed already.
            if paths[-1] in test.paths and not test.paths.isdisjoint(files.keys() - set(paths)):
                finished = test.over({path: files[path] for path in paths})
                if finished and finished.status:
                    return False
        return True

    order: list[str] = []
    while waiting := [path for path in files if path not in order]:
        following = next((path for path in waiting if passes([*order, path])), None)
        if following is None:
            raise ApplyError(
                f"{' and '.join(waiting)} are valid only together, so a crash between them would"
                " leave a server that cannot start. Install them with `tuner diff --patch`"
            )
        order.append(following)
    return order


def _warnings(finished: CommandResult) -> dict[str, str]:
    lines = (line.strip() for line in finished.output.splitlines())
    return {_INCIDENTAL.sub("", x): x for x in lines if x and not _NOT_A_WARNING.search(x)}
