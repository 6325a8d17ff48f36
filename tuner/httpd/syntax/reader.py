"""Read Apache's configuration as httpd does."""

from __future__ import annotations

import gc
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tuner.host.base import Host
from tuner.httpd.semantics.modules import MPMS, mpm_of, names_of
from tuner.httpd.semantics.names import check_names
from tuner.httpd.semantics.second_pass import second_pass
from tuner.httpd.semantics.tunables import SIZING, canonical
from tuner.httpd.syntax.copies import available_mpm_file, incomplete_note, takes_packages_files
from tuner.httpd.syntax.evaluator import Evaluator
from tuner.httpd.syntax.invocation import Invocation
from tuner.httpd.syntax.state import FirstReadingResult
from tuner.model.config import Config, Gap, Problem, at_least
from tuner.model.setting import Origin
from tuner.model.unknown import Unknown

_NO_MPM = Unknown("no line loads an MPM, and the binary could not be asked", "give --mpm")


def read_config(host: Host, invocation: Invocation) -> Config:
    """Raise InputError where reading cannot go on; list lesser faults in `Config.problems`."""
    with _collector_paused():
        reading = _reading(host, invocation)
        if invocation.may_be_partial and reading.state.mpm is None and not invocation.windows:
            guessed = replace(invocation, default_mpm=_likely_mpm(host, invocation, reading))
            if guessed != invocation:
                reading = _reading(host, guessed)
        config = _config(reading, invocation)
        undefined = reading.state.variables.undefined
        if invocation.may_be_partial:
            config, undefined = _as_a_copy(host, config, reading, invocation), {}
        # What could not be read may load any module.
        modules_complete = not config.gaps and (
            invocation.static_complete
            or (invocation.may_be_partial and _lists_every_module(config, reading, invocation))
        )
        mpm_certain = not (config.mpm_assumed or reading.state.mpm_overruled)
        names = check_names(config, modules_complete, is_built=invocation.static_complete)
        found = (
            *reading.problems,
            *_module_problems(reading, modules_complete and invocation.static_complete),
            *second_pass(config, mpm_certain),
        )
        problems = (
            # A template may keep only one of its branches.
            *(problem for problem in found if problem.origin.file not in reading.templates),
            *(x for x in names.problems if x.is_likely or x.origin.file not in reading.templates),
            *(Problem(f"${{{x}}} is not defined", at, fatal=False) for x, at in undefined.items()),
        )
    return replace(
        config,
        problems=tuple(dict.fromkeys(problems)),
        names_unchecked=names.unchecked,
        may_load_more=invocation.may_be_partial and not modules_complete,
    )


def _reading(host: Host, invocation: Invocation) -> Evaluator:
    reading = Evaluator(host, invocation, FirstReadingResult())
    reading.run()
    first_reading = _hindsight(reading)
    if first_reading != FirstReadingResult():
        reading = Evaluator(host, invocation, first_reading)
        reading.run()
    return reading


def _likely_mpm(host: Host, invocation: Invocation, reading: Evaluator) -> str | None:
    """The only one that a copy sizes. Else the layout's, unless the line may be missing."""

    def sizing(each: Evaluator) -> set[tuple[str, int]]:
        return {(x.file, x.line) for x in each.tree.children if canonical(x.name) in SIZING}

    usual, modules = invocation.default_mpm, reading.state.modules
    asked = [mpm for mpm in MPMS[:3] if names_of(f"mpm_{mpm}_module") & modules.asked]
    lines = {x: sizing(_reading(host, replace(invocation, default_mpm=x))) for x in asked}
    common = sizing(_reading(host, replace(invocation, default_mpm="simple"))) if asked else set()
    if len(sized := [mpm for mpm, own in lines.items() if own - common]) == 1:
        return sized[0]
    if not sized and len(available := _available_mpms(host, reading)) == 1:
        return available[0]
    names = {x.name for x in reading.tree.children}
    if not sized and names & {"minspareservers", "maxspareservers"}:
        return "prefork"
    if usual and not modules.may_have_more:
        return usual
    if not sized and "threadsperchild" in names:
        return "event"
    return "prefork" if _config(reading, invocation).has_mod_php else None


def _available_mpms(host: Host, reading: Evaluator) -> list[str]:
    """Those whose settings a copy has, though it lacks the links that enable one."""
    lacking = (reading.state.path(x.lacks) for x in (*reading.gaps, *reading.optional_gaps))
    files = ((mpm, available_mpm_file(pattern, mpm)) for pattern in lacking for mpm in MPMS[:3])
    return [mpm for mpm, file in files if file and host.is_file(file)]


def _lists_every_module(config: Config, reading: Evaluator, invocation: Invocation) -> bool:
    """Whether a copy's LoadModule lines are all that the server has."""
    shared = [x.lacks for x in reading.optional_gaps]
    shared += (x.pattern for x in config.includes if invocation.is_overlay)
    if any(map(takes_packages_files, shared)):
        return False
    # A build that loads these has none compiled in, but the few that any build may have.
    lines = [x for x in config.directives if x.name == "loadmodule" and x.args]
    basic = "authz_core_module" if at_least(config.version, (2, 4)) else "authz_host_module"
    return any(
        x.args[0] == basic or (mpm_of(x.args[0]) and x.file == config.main_file) for x in lines
    )


def _as_a_copy(host: Host, config: Config, reading: Evaluator, invocation: Invocation) -> Config:
    """With all that it lacks in one note, which every gap gives as its reason."""
    start, gaps = Origin(config.main_file, 1), list(config.gaps)

    def name(origin: Origin) -> str:
        return posixpath.basename(origin.file)

    if invocation.is_fragment:
        gaps.insert(0, Gap("the main file is not here", start, -1, is_absent=True))
    if any(gap.is_absent for gap in gaps):
        gaps = sorted((*gaps, *reading.optional_gaps), key=lambda gap: gap.order)
    hints = [
        *(f"{name(x)} may enable more modules" for x in invocation.loads_modules[:1]),
        *(f"{name(x)} is a template" for x in list(reading.templates.values())[:1]),
    ]
    gaps += (Gap(hint, start, -1, is_absent=True, hides_settings=False) for hint in hints)
    undefined = reading.state.variables.undefined
    note = incomplete_note(gaps, undefined, is_fragment=invocation.is_fragment)
    # Naming the MPM is of use only where its numbers can then be read.
    is_sized = any(canonical(x.name) in SIZING for x in config.directives)
    is_hidden = any(gap.hides_settings for gap in gaps)
    would_help = is_sized or not is_hidden or _available_mpms(host, reading)
    no_mpm = Unknown(note, "give --mpm" if would_help else "")
    return replace(
        config,
        gaps=tuple(replace(gap, reason=note) if gap.is_absent else gap for gap in gaps),
        mpm=no_mpm if note and config.mpm is _NO_MPM else config.mpm,
        is_fragment=invocation.is_fragment,
        incomplete=note,
        may_lack_modules=reading.state.modules.may_have_more,
    )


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
