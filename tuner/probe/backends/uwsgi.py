"""uWSGI's processes and threads: its environment, then its arguments with their ini files."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from tuner.model.backends import UWSGI, Backend
from tuner.model.setting import Origin, Setting
from tuner.model.unknown import CannotCheckError, Unknown, known, need
from tuner.probe.backends.program import AppServer, count, default
from tuner.probe.textfiles import split_lines

DEFAULT_LISTEN = 100
_ALIASES = {"p": "processes", "workers": "processes", "l": "listen"}
_EVENT_LOOPS = ("async", "gevent", "asyncio", "tornado")
_OTHER_FILES = ("xml", "xmlconfig", "x", "yaml", "yml", "y", "json", "js", "j")
_FILE = r"\.(ini|xml|ya?ml|json)(:\w+)?$"
_MOST_FILES = 20

_Option = tuple[str, str, "Origin | None"]


def recognises(program: AppServer) -> bool:
    return program.binary.startswith("uwsgi")


def read(program: AppServer) -> Backend:
    files: list[str] = []
    try:
        options = {_ALIASES.get(x[0], x[0]): x for x in _options(program, files)}
    except CannotCheckError:
        options = None
    given = options or {}

    def setting(name: str, usual: int | None) -> Setting:
        return count(name, *given[name][1:]) if name in given else default(name, usual)

    processes, threads = setting("processes", 1), setting("threads", 1)
    if options is None or known(processes.number) is None:
        processes = replace(processes, value=None, effective=str(len(program.workers)))
    if options is None or known(threads.number) is None:  # It starts them all at once.
        started = max(1, len(program.threads_of(program.workers[-1])))
        threads = replace(threads, value=None, effective=str(started))
    if any(name in given for name in _EVENT_LOOPS):
        threads = default("threads", None)
    queue = setting("listen", None if options is None else DEFAULT_LISTEN)
    return Backend(UWSGI, processes, threads, queue, file="".join(files[-1:]))


def _options(program: AppServer, files: list[str]) -> Iterator[_Option]:
    """In the order that it applies them. Raises CannotCheckError unless all can be read."""
    words = program.parent.argv[1:]
    if not any(word.startswith("-") or re.search(_FILE, word) for word in words):
        raise CannotCheckError(Unknown("it has overwritten its arguments"))
    for name, value in program.environment.items():
        if name.startswith("UWSGI_"):
            yield from _expanded(program, (name[6:].lower().replace("_", "-"), value, None), files)
    for before, word, following in zip(("", *words), words, (*words[1:], "")):
        if option := re.fullmatch(r"--([\w-]+)(?:=(.*))?|-(\w)(.+)?", word, re.S):
            value = option[2] or option[4] or following
            yield from _expanded(program, (option[1] or option[3], value, None), files)
        elif not re.fullmatch(r"--ini|--inherit|--include|-\w", before) and (
            found := re.search(_FILE, word)
        ):
            yield from _expanded(program, (found[1], word, None), files)


def _expanded(program: AppServer, option: _Option, files: list[str]) -> Iterator[_Option]:
    name, value, _ = option
    if name in _OTHER_FILES or len(files) > _MOST_FILES:
        raise CannotCheckError(Unknown("tuner reads only its ini files"))
    if name not in ("ini", "include", "inherit"):
        yield option
        return
    path, _, section = value.partition(":")
    # It may have left the directory that it started in.
    start = posixpath.join(program.environment.get("PWD", program.directory), path)
    path = start if program.files.is_file(start) else program.path(path)
    text = need(program.text(path))
    if text is None:
        raise CannotCheckError(Unknown(f"{path} was not found"))
    files.append(path)
    inside, in_logic = False, False
    for number, line in enumerate(map(str.strip, split_lines(text)), 1):
        key, _, value = (part.strip() for part in line.partition("="))
        if line.startswith("["):
            inside = line == f"[{section or 'uwsgi'}]"
        elif key.startswith(("if-", "for-")) or key in ("for", "endif", "endfor"):
            in_logic = not key.startswith("end")
        elif inside and key and key[0] not in "#;":
            yield from _expanded(
                program, (key, "?" if in_logic else value, Origin(path, number)), files
            )
