"""gunicorn's workers and threads: its arguments, then GUNICORN_CMD_ARGS, then its file."""

from __future__ import annotations

import ast
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tuner.model.backends import GUNICORN, Backend
from tuner.model.setting import Origin, Setting
from tuner.model.unknown import Unknown
from tuner.probe.arguments import option_value
from tuner.probe.backends.program import AppServer, after_the_program, count, default

DEFAULT_FILE, DEFAULT_BACKLOG = "gunicorn.conf.py", 2048
_OPTIONS = {
    "workers": ("-w", "--workers"),
    "threads": ("--threads",),
    "backlog": ("--backlog",),
    "worker_class": ("-k", "--worker-class"),
}
_THREADED = ("sync", "gthread", "SyncWorker", "ThreadWorker")
_COMPUTED = "?"

_Values = dict[str, tuple[str, "Origin | None"]]


def recognises(program: AppServer) -> bool:
    parent = program.parent
    is_titled = parent.title.startswith("gunicorn: master")
    return is_titled or after_the_program(parent.argv, "gunicorn") is not None


def read(program: AppServer) -> Backend:
    words = after_the_program(program.parent.argv, "gunicorn")
    # With setproctitle installed, it overwrites its arguments and its environment.
    command = program.unit_command("gunicorn") if words is None else (words, program.environment)
    values, file = (
        _values(program, *command) if command else (Unknown("its arguments are hidden"), "")
    )
    given = {} if isinstance(values, Unknown) else values

    def setting(name: str, usual: int | None) -> Setting:
        return count(name, *given[name]) if name in given else default(name, usual)

    threads, kind = setting("threads", 1), given.get("worker_class", ("sync",))[0]
    if isinstance(values, Unknown):
        threads = default("threads", values)
    elif kind == _COMPUTED:
        threads = default("threads", Unknown(f"worker_class is computed in {file}"))
    elif not kind.endswith(_THREADED):  # gevent, eventlet, tornado or uvicorn.
        threads = default("threads", None)
    if isinstance(threads.effective, Unknown) and _are_sync_workers(program):
        threads = replace(threads, value=None, effective="1")
    # Signals add and remove workers, and files often compute their number.
    workers = replace(setting("workers", None), effective=str(len(program.workers)))
    if workers.value != workers.effective:
        workers = replace(workers, value=None)
    return Backend(GUNICORN, workers, threads, setting("backlog", DEFAULT_BACKLOG), file=file)


def _are_sync_workers(program: AppServer) -> bool:
    """Every other kind keeps its first thread in an event loop."""
    waits = program.waits()
    return bool(waits) and not any(
        x in wait for wait in waits for x in ("ep_poll", "epoll", "futex")
    )


def _values(
    program: AppServer, words: Sequence[str], environment: Mapping[str, str]
) -> tuple[_Values | Unknown, str]:
    try:
        words = [*shlex.split(environment.get("GUNICORN_CMD_ARGS", "")), *words]
    except ValueError:
        return Unknown("GUNICORN_CMD_ARGS cannot be read"), ""
    named = option_value(words, "-c", "--config").removeprefix("file:")
    if named.startswith("python:"):
        named = named.removeprefix("python:").replace(".", "/") + ".py"
    file = program.path(named or DEFAULT_FILE)
    text = program.text(file)
    if isinstance(text, Unknown) or (named and text is None):
        return text if isinstance(text, Unknown) else Unknown(f"{file} was not found"), ""
    try:
        values = _assigned(ast.parse(text or ""), file, environment)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return Unknown(f"{file} is not Python that tuner can read"), file
    for name, options in _OPTIONS.items():
        if value := option_value(words, *options):
            values[name] = (value, None)
    return values, "" if text is None else file


def _assigned(module: ast.Module, file: str, environment: Mapping[str, str]) -> _Values:
    """The file is never run, so a value under a condition is not known."""
    values: _Values = {}
    for statement in module.body:
        origin = Origin(file, statement.lineno)
        if isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*":
            values.update(dict.fromkeys(_OPTIONS, (_COMPUTED, origin)))
        is_plain = isinstance(statement, (ast.Assign, ast.AnnAssign))
        value = getattr(statement, "value", None) if is_plain else None
        for node in () if isinstance(statement, ast.FunctionDef) else ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                values[node.id] = (_evaluated(value, values, environment), origin)
    return values


def _evaluated(node: ast.expr | None, values: _Values, environment: Mapping[str, str]) -> str:
    if isinstance(node, ast.Constant):
        return str(node.value)
    if isinstance(node, ast.Name):
        return values.get(node.id, (_COMPUTED,))[0]
    if isinstance(node, ast.Call):
        function = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
        owner = getattr(node.func, "value", None)
        of_environ = "environ" in (getattr(owner, "id", ""), getattr(owner, "attr", ""))
        args = [_evaluated(each, values, environment) for each in node.args]
        if function == "int" and len(args) == 1:
            return args[0]
        if len(args) == 2 and (function == "getenv" or (function == "get" and of_environ)):
            return environment.get(args[0], args[1])
    return _COMPUTED
