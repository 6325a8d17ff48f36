"""Lines in the sysctl files that set nothing."""

from __future__ import annotations

import re

from tuner.model.facts import Facts
from tuner.model.finding import Finding, Severity
from tuner.model.setting import Setting
from tuner.model.unknown import known
from tuner.rules.base import HEANET, LINUX, Context, Results, rule
from tuner.rules.kernel.tcp import RECYCLE
from tuner.rules.kernel.values import number, removal

# Gone from every kernel that can run Apache 2.4.
LONG_GONE = ("vm.lower_zone_protection", "vm.vm_vfs_scan_ratio", "vm.bdflush", "vm.freepages")
# Groups to which no module adds keys later, each with a key that shows the listing to be whole:
# a network namespace hides the host-wide keys, and a copy may hold only a few.
_WITNESSES = {
    "vm": "vm.overcommit_memory",
    "fs": "fs.nr_open",
    "net.core": "net.core.netdev_max_backlog",
    "net.ipv4": "net.core.netdev_max_backlog",
}
_PATH_PREFIX = re.compile(r"(?:proc\.)?sys\.")


@rule(
    "sysctl-unknown-key",
    Severity.INFO,
    risk="None on this kernel. A file shared with other machines may still need the line.",
    activation="None: the line has no effect.",
    sources=(HEANET, LINUX),
)
def sysctl_unknown_key(ctx: Context) -> Results:
    """Comment out kernel settings that do not exist.

    A boot skips such a line, and `sysctl -p` fails on it. The HEAnet paper has four:
    `lower_zone_protection` and `vm_vfs_scan_ratio` are long gone, and two names start with `sys/`,
    which is no part of a key. tuner does not correct a spelling, since that would switch on a value
    that has never been in effect.

    Other keys are compared with the running kernel. Those of a module that may load later, those in
    a package's files, and those written as `-key = value` are left alone.
    """
    facts = ctx.facts
    if facts.system.os != "linux":
        return
    for line in (*facts.sysctls.persisted.values(), *facts.sysctls.unbooted.values()):
        own = line.origin is not None and line.origin.file.startswith("/etc/")
        if own and line.name not in facts.sysctls.optional and (why := _why_not(facts, line)):
            change = removal(facts, line, "The kernel has no such key.")
            yield Finding("A kernel setting does not exist", why, (change,))


def _why_not(facts: Facts, line: Setting) -> str:
    key, live = line.name, known(facts.sysctls.live) or {}
    if key in live or (key == RECYCLE and number(key, line.effective)):
        return ""
    if _PATH_PREFIX.match(key):
        return "Names start below /proc/sys, so one that starts with sys has never had any effect."
    if key in LONG_GONE or _WITNESSES.get(key.rpartition(".")[0]) in live:
        return "This kernel has no such key. A boot skips the line, and `sysctl -p` fails on it."
    return ""


@rule(
    "sysctl-ignored-line",
    Severity.WARNING,
    risk="Once mended, the line takes effect: check its value first.",
    activation="By hand.",
    sources=(LINUX,),
)
def sysctl_ignored_line(ctx: Context) -> Results:
    """Report lines in the sysctl files that a boot ignores.

    These are lines that are not `name = value`, such as a pasted shell command; words where the
    kernel takes numbers; a first line behind a byte-order mark; and all of `/etc/sysctl.conf` where
    systemd does not read it. tuner cannot know what was meant, so it changes nothing.
    """
    if ctx.facts.system.os not in ("linux", "freebsd") or ctx.facts.system.container:
        return
    for problem in ctx.facts.sysctls.problems:
        why = f"It is not in effect after a boot: {problem.cause}."
        step = "Write it as `name = value` in a file under /etc/sysctl.d, or remove it."
        if ctx.facts.system.os == "freebsd":
            step = "Write it as `name=value` in /etc/sysctl.conf, or remove it."
        title = "A kernel setting is ignored at boot"
        yield Finding(title, why, evidence=(problem.origin,), steps=(step,))
