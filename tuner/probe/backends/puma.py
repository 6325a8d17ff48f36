"""Puma's workers and threads. It overwrites its arguments and environment: its unit has them."""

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
_POOL_THREAD = r"puma srv tp \d"  # The pool's reaper is "puma srv tp reaper".
# ENV.fetch("NAME") { 5 }, ENV.fetch("NAME", 5) and ENV["NAME"] || 5.
_VARIABLE = r"""ENV(?:\.fetch\(|(\[))["'](\w+)["'](?:\)\{|,|\]\|\|)["']?(\w+)["']?(?(1)|[})])"""


def recognises(program: AppServer) -> bool:
    return bool(re.match(r"puma \d", program.parent.title))


def read(program: AppServer) -> Backend:
    command = program.unit_command("puma")
    words, environment = command or ((), None)
    file = _file(program, words, environment or program.environment)
    text = program.text(file) if file else None
    threads, is_fixed = _in_file(text if isinstance(text, str) else "", file, environment)
    started = max(
        sum(bool(re.match(_POOL_THREAD, x.name)) for x in program.threads_of(worker))
        for worker in program.workers
    )
    if given := option_value(words, "-t", "--threads"):
        threads = count("threads", given.rpartition(":")[2])
    elif threads and is_fixed and started and started != known(threads.number):
        threads = Setting("threads", None, str(started), threads.origin)
    elif threads is None and environment is not None and not isinstance(text, Unknown):
        usual = environment.get("PUMA_MAX_THREADS") or environment.get("MAX_THREADS")
        threads = count("threads", usual) if usual else default("threads", DEFAULT_THREADS)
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


def _in_file(
    text: str, file: str, environment: Mapping[str, str] | None
) -> tuple[Setting | None, bool]:
    """The most threads, and whether it keeps that many at all times.

    The file is never run. An indented line may be under a condition, so its value is unknown.
    """
    values: dict[str, str] = {}
    found: tuple[Setting | None, bool] = None, False

    def looked_up(match: re.Match[str]) -> str:
        usual = values.get(match[3], match[3])
        return match[2] if environment is None else environment.get(match[2], usual)

    for number, line in enumerate(split_lines(text), 1):
        code = re.sub(r"\s+|\.to_i\b", "", line.partition("#")[0][:500])
        code = re.sub(r"(?:Integer)?\((\w+)\)", r"\1", re.sub(_VARIABLE, looked_up, code))
        is_certain = not line[:1].isspace()
        if assignment := re.fullmatch(r"(\w+)=(.*)", code):
            values[assignment[1]] = values.get(assignment[2], assignment[2]) if is_certain else ""
        elif re.match(r"\s*threads[ (]", line):
            pair = code.removeprefix("threads").strip("()").partition(",")[::2]
            least, most = (values.get(x, x) if is_certain else "" for x in pair)
            found = count("threads", most, Origin(file, number)), least == most != ""
    return found
