"""Access times on the filesystems that Apache reads."""

from __future__ import annotations

from tuner.model.change import Activation, Change, Exactly, Target
from tuner.model.finding import Finding, Severity
from tuner.model.setting import Setting
from tuner.model.system import Mount
from tuner.model.unknown import known, need
from tuner.rules.base import HEANET, Context, Results, rule

LOCAL_FILESYSTEMS = ("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "jfs", "reiserfs", "ufs")
ATIME_OPTIONS = ("atime", "noatime", "relatime", "norelatime", "strictatime", "nostrictatime")


@rule(
    "noatime",
    Severity.INFO,
    risk="Programs that go by access time stop seeing reads: mutt, tmpreaper, some cache cleaners.",
    activation="A remount.",
    sources=(HEANET,),
)
def noatime(ctx: Context) -> Results:
    """Stop writing an access time for each file served.

    With `strictatime` every read is also a write. Linux's default, `relatime`, writes at most once
    a day for each file, so there the gain is small, and matters only for very many files.

    A mistake in `/etc/fstab` can stop a boot. So `tuner generate` always writes the line to
    `fstab.snippet`, and the file itself is patched only with `--risky`.
    """
    if ctx.facts.system.container or ctx.config.windows:
        return
    for mount in need(ctx.facts.mounts):
        written = mount.fstab.options if mount.fstab else ()
        options = known(mount.options) or written
        if not mount.document_roots or mount.type not in LOCAL_FILESYSTEMS or "ro" in options:
            continue
        if "noatime" in options or _last_atime_option(written) == "noatime":
            continue
        # The kernel shows strictatime by showing neither of the others.
        live = known(mount.options) is not None and ctx.facts.system.os == "linux"
        strict = "relatime" not in options if live else "strictatime" in options
        if strict or mount.fstab:
            yield _finding(mount, strict=strict)


def _last_atime_option(options: tuple[str, ...]) -> str | None:
    return next((option for option in reversed(options) if option in ATIME_OPTIONS), None)


def _finding(mount: Mount, *, strict: bool) -> Finding:
    title = f"Serving files from {mount.target} also writes their access times"
    cost = "on every read" if strict else "up to once a day for each file (relatime): a small cost"
    why = f"{mount.document_roots[0]} is on this {mount.type} filesystem, which does so {cost}."
    severity = Severity.WARNING if strict else None
    if mount.fstab is None:
        step = f"Add noatime to the options wherever {mount.target} is mounted: it is not in fstab."
        return Finding(title, why, steps=(step,), severity=severity)
    written = ",".join(mount.fstab.options)
    wanted = ",".join([*(x for x in mount.fstab.options if x not in ATIME_OPTIONS), "noatime"])
    change = Change(
        Target("fstab", "options", mount.target),
        Exactly(wanted),
        Setting("options", written, written, mount.fstab.origin),
        "Reading a file no longer writes its access time.",
        Activation.REMOUNT,
        by_hand="the line holds credentials, so edit it yourself" if mount.fstab.redacted else "",
    )
    return Finding(title, why, (change,), severity=severity, risky=True)
