"""Puma's workers and threads. It overwrites its arguments, so they come from its unit."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from tuner.model.backends import PUMA, Backend
from tuner.model.setting import Origin, Setting
from tuner.model.unknown import Unknown, known
from tuner.probe.arguments import option_value
from tuner.probe.backends.program import AppServer, count, default
from tuner.probe.textfiles import split_lines

DEFAULT_THREADS = 5  # On the usual Ruby.
_POOL_THREAD = r"puma (?:srv tp|threadpool)"
# ENV.fetch("NAME") { 5 }, ENV.fetch("NAME", 5) and ENV["NAME"] || 5.
_VARIABLE = r"""ENV(?:\.fetch\(|\[)["'](\w+)["'](?:\)\{|,|\]\|\|)["']?(\w+)["']?[})]?"""


def recognises(program: AppServer) -> bool:
    return bool(re.match(r"puma \d", program.parent.title))


def read(program: AppServer) -> Backend:
    command = program.unit_command("puma")
    words, environment = command or ((), program.environment)
    file = _file(program, words, environment)
    text = program.text(file) if file else None
    threads = _in_file(text, file, environment) if isinstance(text, str) else None
    if given := option_value(words, "-t", "--threads"):
        threads = count("threads", given.rpartition(":")[2])
    elif threads is None and command and not isinstance(text, Unknown):
        usual = environment.get("PUMA_MAX_THREADS") or environment.get("MAX_THREADS")
        threads = count("threads", usual) if usual else default("threads", DEFAULT_THREADS)
    started = max(
        sum(bool(re.match(_POOL_THREAD, x.name)) for x in program.threads_of(worker))
        for worker in program.workers
    )
    if threads is None or started > (known(threads.number) or started):
        threads = default("threads", Unknown("it hides its arguments, and no file has its threads"))
    workers = default("workers", len(program.workers))
    return Backend(PUMA, workers, threads, Setting(""), file=file)


def _file(program: AppServer, words: Sequence[str], environment: Mapping[str, str]) -> str:
    stages = (environment.get(x) for x in ("APP_ENV", "RACK_ENV", "RAILS_ENV"))
    stage = option_value(words, "-e", "--environment") or next(filter(None, stages), "development")
    named = option_value(words, "-C", "--config")
    names = [named] if named else [f"config/puma/{stage}.rb", "config/puma.rb"]
    return next(filter(program.files.is_file, map(program.path, names)), "")


def _in_file(text: str, file: str, environment: Mapping[str, str]) -> Setting | None:
    """The file is never run. An indented line may be under a condition, so its value is unknown."""
    values: dict[str, str] = {}
    found = None

    def evaluated(code: str) -> str:
        return values.get(code, code)

    for number, line in enumerate(split_lines(text), 1):
        code = re.sub(r"\s+|\.to_i\b", "", line.partition("#")[0][:500])
        code = re.sub(_VARIABLE, lambda x: environment.get(x[1], evaluated(x[2])), code)
        code = re.sub(r"(?:Integer)?\((\w+)\)", r"\1", code)
        is_certain = not line[:1].isspace()
        if assignment := re.fullmatch(r"(\w+)=(.*)", code):
            values[assignment[1]] = evaluated(assignment[2]) if is_certain else ""
        elif re.match(r"\s*threads[ (]", line):
            most = evaluated(code.rstrip(")").rpartition(",")[2]) if is_certain else ""
            found = count("threads", most, Origin(file, number))
    return found
