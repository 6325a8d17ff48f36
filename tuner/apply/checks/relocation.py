"""Tests a copy of a configuration whose includes are turned to lead into the copy.

This stands in for a mount namespace. Each function gives None unless it is sure that the program
read the copy and nothing else.
"""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from tuner.apply.model import Command
from tuner.apply.services.commands import CommandResult, run
from tuner.host.base import decode, encode

_INCLUDE = re.compile(r"""^([ \t]*Include(?:Optional)?[ \t]+["']?)(?=(\S))""", re.I | re.M)
_FPM_INCLUDE = re.compile(r"""^([ \t]*include[ \t]*=[ \t]*["']?)([^"';\r\n]*[^"';\s])""", re.M)
_LISTED = re.compile(r"^ +\((?:\*|\d+)\) (.*)\n|^Included configuration files:\n", re.M)


def httpd_on_a_copy(
    texts: Mapping[str, bytes], command: Command, env: Mapping[str, str], server_root: str
) -> CommandResult | None:
    """`texts` has every file that httpd would read, by the path that it opens."""

    def turned(text: str, stage: str) -> str:
        # A variable nearly always holds an absolute path. If not, the list of files shows it.
        return _INCLUDE.sub(
            lambda x: x[1] + stage + ("" if x[2] in "/$" else f"{server_root}/"), text
        )

    with _copy(texts, turned) as stage:
        words = [
            stage + word if flag == "-f" else turned(word, stage) if flag in ("-C", "-c") else word
            for flag, word in zip(("", *command), command)
        ]
        status, output = run((*words, "-D", "DUMP_INCLUDES"), env)
    read = {str(Path(path)) for path in _LISTED.findall(output) if path.startswith("/")}
    output = _LISTED.sub("", output)
    if status:  # An include that finds nothing may be a fault of the copy.
        sure = stage in output and not re.search(r"Could not open|No matches", output)
    else:
        sure = read == {str(Path(stage + path)) for path in texts}
    return CommandResult(status, output.replace(stage, "")) if sure else None


def fpm_on_a_copy(
    texts: Mapping[str, bytes], command: Command, env: Mapping[str, str], patterns: Sequence[str]
) -> CommandResult | None:
    """The command ends with the main file. `patterns` are its includes, made absolute."""
    absolute = {}
    for data in texts.values():
        for _, written in _FPM_INCLUDE.findall(decode(data)):
            found = {x for x in patterns if x == written or x.endswith(f"/{written}")}
            if len(found) != 1:
                return None
            absolute[written] = found.pop()

    def turned(text: str, stage: str) -> str:
        return _FPM_INCLUDE.sub(lambda x: x[1] + stage + absolute[x[2]], text)

    with _copy(texts, turned) as stage:
        status, output = run((*command[:-1], stage + command[-1]), env)
    return CommandResult(status, output.replace(stage, ""))


@contextmanager
def _copy(texts: Mapping[str, bytes], turned: Callable[[str, str], str]) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="tuner-stage-") as stage:
        for path, data in texts.items():
            copy = Path(stage + str(Path("/", path)))
            if ".." not in copy.parts:
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(encode(turned(decode(data), stage)))
        yield stage
