"""Whether the files can be loaded, and whether what runs is what they say."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.model.apache import State
from tuner.model.config import Problem
from tuner.model.finding import Finding, Severity
from tuner.model.setting import Origin
from tuner.model.unknown import Unknown, known
from tuner.rules.base import HTTPD, PHP, Context, Results, rule

# The keys whose live value is compared with the persisted one.
_WATCHED_SYSCTLS = ("net.core.somaxconn", "net.ipv4.tcp_", "vm.swappiness", "fs.file-max")
_STOP_AND_START = "Stop and start Apache: a reload changes neither ServerLimit nor ThreadLimit."
_RELOAD = "If the files are right, reload Apache. If that changes nothing, stop and start it."


@rule(
    "config-error",
    Severity.CRITICAL,
    risk="None: it changes nothing.",
    activation="Nothing to activate.",
    sources=(HTTPD, PHP),
)
def config_error(ctx: Context) -> Results:
    """Report lines that httpd or PHP-FPM would refuse or warn about.

    A running server keeps its old configuration, so such a line can wait unnoticed until log
    rotation reloads the server at night and stops it. In a copy or a checkout it is only a
    warning, and what the copy lacks is one note under "Could not check".

    A directive that no module defines, or whose module is not loaded, is reported where tuner
    knows every module. Elsewhere it reports a name that is one slip away from a known one, and
    says what it could not check. It checks the number of arguments of httpd's own directives,
    each On or Off, and the values of the common ones.
    """
    apache = ctx.facts.apache
    copied = apache.state is State.COPIED
    programs = [("httpd", apache.config.problems), *((x.name, x.problems) for x in ctx.facts.fpms)]
    for program, problems in (*programs, ("PHP-FPM", ctx.facts.loose_pool_problems)):
        for problem in problems:
            yield _problem(program, problem, copied=copied)
    config = apache.config
    yield from (Unknown(f"{x.origin}: {x.reason}") for x in config.gaps if not x.is_absent)
    # A server that runs has accepted its modules' own directives.
    names = "" if apache.state is State.RUNNING else config.names_unchecked
    yield from map(Unknown, filter(None, (config.incomplete, names)))


def _problem(program: str, problem: Problem, *, copied: bool) -> Finding:
    verb = "would refuse" if problem.fatal else "may not do what you expect with"
    severity = (Severity.WARNING if copied else None) if problem.fatal else Severity.INFO
    if problem.is_likely:
        verb, severity = "would probably refuse", Severity.WARNING
    cause = problem.cause.rstrip(".")
    why = f"The cause: {cause}" + "." * (not cause.endswith("?"))
    step = "Correct the line" + (
        f": {program} cannot start or reload until then." if problem.fatal else "."
    )
    title = f"{program} {verb} this line"
    return Finding(title, why, evidence=(problem.origin,), steps=(step,), severity=severity)


@rule(
    "restart-pending",
    Severity.WARNING,
    risk="None: it changes nothing.",
    activation="A reload, or a stop and start, as the finding says.",
    sources=(HTTPD,),
)
def restart_pending(ctx: Context) -> Results:
    """Say where the running server differs from its files.

    Advice is about the files. Where they have changed since the server last read them, or where
    the live server or kernel shows another value, the next restart changes more than you expect,
    and today's measurements describe the old settings.

    A reload keeps the ServerLimit and ThreadLimit of the last full start, and cuts the workers to
    fit. The error log shows that. Without a log, the rule says where it may have happened.
    """
    apache = ctx.facts.apache
    differences = list(_differences(ctx))
    if differences:
        why = "; ".join(text for text, _ in differences) + "."
        places = tuple(origin for _, origin in differences if origin)
        fixed = any(text.startswith(("ServerLimit", "ThreadLimit")) for text, _ in differences)
        title = "Restart pending: Apache runs with other values"
        yield Finding(title, why, evidence=places, steps=(_STOP_AND_START if fixed else _RELOAD,))
    if apache.limits_in_doubt:
        yield Finding(
            "A stop and start may be pending",
            f"{apache.limits_in_doubt[0]} changed after Apache started, and no log shows whether"
            " its ServerLimit or ThreadLimit did. A reload changes neither.",
            steps=("If you changed either, stop and start Apache at a quiet time.",),
            severity=Severity.INFO,
        )
    newer = tuple(x for x in apache.changed_since_start if x not in apache.limits_in_doubt)
    changed = [("Apache", () if differences else newer)]
    changed += [(fpm.name, fpm.changed_since_start) for fpm in ctx.facts.fpms]
    for program, files in changed:
        if files:
            more = f" and {len(files) - 1} more" if len(files) > 1 else ""
            why = f"{files[0]}{more} changed after {program} last read its configuration."
            step = f"Check that the change is meant, then reload {program}."
            title = f"Restart pending: {program} has newer files"
            yield Finding(title, why, steps=(step,), severity=Severity.INFO)
    for key, persisted in ctx.facts.sysctls.persisted.items():
        live, boot = known(ctx.facts.sysctls.running(key)), known(persisted.effective)
        watched = key.startswith(_WATCHED_SYSCTLS) and not ctx.facts.system.container
        if watched and live and boot and live != boot and persisted.origin:
            why = f"{key} is {live} now, and will be {boot} after a boot or `sysctl --system`."
            title = "A kernel setting differs from its file"
            step = f"To keep {live}, write it in the file. For {boot}, run `sysctl --system`."
            places = (persisted.origin,)
            yield Finding(title, why, evidence=places, steps=(step,), severity=Severity.INFO)


def _differences(ctx: Context) -> Iterator[tuple[str, Origin | None]]:
    apache = ctx.facts.apache
    for name, running in apache.running.items():
        setting = ctx.servers.main.setting(name)
        written = known(apache.config.mpm if name == "MPM" else setting.effective)
        if name == "ListenBacklog" and running == known(
            ctx.facts.sysctls.running("net.core.somaxconn")
        ):
            continue  # The kernel cut it, which is another rule's business.
        if written is not None and written != running:
            yield f"{name} is {written} in the files and {running} in the server", setting.origin
    limits = apache.service and known(apache.service.limits)
    source = known(apache.open_files)
    if limits and source and source.setting.origin:
        written = known(source.setting.effective)
        if written and written.isdigit() and limits.open_files not in (None, int(written)):
            text = f"the open-file limit is {written} in the files and {limits.open_files} now"
            yield text, source.setting.origin
