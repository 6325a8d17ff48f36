"""Read Apache's configuration as httpd does."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tuner.host.base import Host
from tuner.httpd.semantics.modules import names_of
from tuner.httpd.semantics.second_pass import second_pass
from tuner.httpd.syntax.evaluator import Evaluator
from tuner.httpd.syntax.invocation import Invocation
from tuner.httpd.syntax.state import FirstReadingResult
from tuner.model.config import Config, Problem
from tuner.model.unknown import Unknown

_NO_MPM = Unknown("no line loads an MPM, and the binary could not be asked", "give --mpm")


def read_config(host: Host, invocation: Invocation) -> Config:
    """Raise InputError where reading cannot go on; list lesser faults in `Config.problems`."""
    with _collector_paused():
        reading = Evaluator(host, invocation, FirstReadingResult())
        reading.run()
        first_reading = _hindsight(reading)
        if first_reading != FirstReadingResult():
            reading = Evaluator(host, invocation, first_reading)
            reading.run()
        config = _config(reading, invocation)
        # What could not be read may load any module.
        modules_complete = invocation.static_complete and not config.gaps
        mpm_certain = not (config.mpm_assumed or reading.state.mpm_overruled)
        problems = (
            *reading.problems,
            *_module_problems(reading, modules_complete),
            *second_pass(config, modules_complete, mpm_certain),
            *(
                Problem(f"${{{name}}} is not defined", origin, fatal=False)
                for name, origin in reading.state.variables.undefined.items()
            ),
        )
    return replace(config, problems=tuple(dict.fromkeys(problems)))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Reading keeps nearly all that it allocates, so looking for garbage only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _hindsight(reading: Evaluator) -> FirstReadingResult:
    state = reading.state
    asked = any(names_of(f"mpm_{mpm}_module") & state.modules.missed for mpm in state.possible_mpms)
    late = frozenset(name for name in reading.presumed if name in state.modules.certain)
    return FirstReadingResult(mpm_unnamed=state.mpm is None and asked, late_modules=late)


def _config(reading: Evaluator, invocation: Invocation) -> Config:
    state = reading.state
    mpm = state.mpm or state.default_mpm
    # A module that is only perhaps loaded counts, unless it is one of several possible MPMs.
    modules = [m for m, sure in state.modules.certain.items() if sure or not m.startswith("mpm_")]
    if mpm:
        modules.append(f"mpm_{mpm}_module")
    return Config(
        main_file=reading.main_file,
        server_root=state.server_root,
        version=invocation.version,
        mpm=mpm or _NO_MPM,
        modules=tuple(dict.fromkeys(modules)),
        directives=tuple(reading.tree.children),
        files=tuple(reading.files.read),
        includes=tuple(reading.includes),
        gaps=tuple(reading.gaps),
        mpm_assumed=state.mpm is None and mpm is not None,
        windows=invocation.windows,
        flattened_links=tuple(reading.files.flattened_links.items()),
    )


def _module_problems(reading: Evaluator, modules_complete: bool) -> Iterator[Problem]:
    for identifier, origin in reading.presumed.items():
        if identifier in reading.state.modules.certain:
            cause = f"httpd ignores this, because {identifier} is loaded only later"
            yield Problem(cause, origin, fatal=False)
        elif modules_complete:
            yield Problem(f"this needs {identifier}, which is not loaded", origin, fatal=True)
