"""Mount options of the filesystems that Apache reads and writes."""

from __future__ import annotations

import re
from dataclasses import replace

from tuner.model.change import Activation, Change, Exactly, Target
from tuner.model.finding import Finding, Severity
from tuner.model.mounts import FstabEntry, Mount
from tuner.model.setting import Setting
from tuner.model.unknown import known, need
from tuner.rules.base import HEANET, LINUX, Context, Results, rule
from tuner.rules.kernel.values import release_is_at_least

EXT = ("ext2", "ext3", "ext4")
LOCAL_FILESYSTEMS = (*EXT, "xfs", "btrfs", "f2fs", "jfs", "reiserfs", "ufs")
ATIME_OPTIONS = ("atime", "noatime", "relatime", "norelatime", "strictatime", "nostrictatime")
# What mke2fs and tune2fs set. As mount options they are refused.
FEATURES = ("dir_index", "has_journal", "sparse_super", "large_dir")
_FEW_LOG_BUFFERS = re.compile(r"logbufs=[2-7]")
_FIXED_WHILE_MOUNTED = ("data=", "logbufs=")


@rule(
    "noatime",
    Severity.INFO,
    risk="Programs that go by access time stop seeing reads: mutt, tmpreaper, some cache cleaners.",
    activation="A remount; under systemd, a stop and start too.",
    sources=(HEANET,),
)
def noatime(ctx: Context) -> Results:
    """Stop writing an access time for each file served.

    With `strictatime` every read is also a write. Linux's default, `relatime`, writes at most once
    a day for each file, so there the gain is small, and matters only for very many files.

    A mistake in `/etc/fstab` can stop a boot. So `tuner generate` always writes the line to
    `fstab.snippet`, and the file itself is patched only with `--risky`.
    """
    system = ctx.facts.system
    if system.container or system.os not in ("linux", "freebsd"):
        return
    linux = system.os == "linux"
    for mount in filter(_writes_atime, need(ctx.facts.mounts) if linux else _known_mounts(ctx)):
        # Linux shows strictatime by showing neither of the others.
        live = known(mount.options)
        strict = "relatime" not in live if live else "strictatime" in _written(mount)
        if not (strict or mount.fstab):
            continue
        cost = "up to once a day for each file (relatime): a small cost"
        yield _with_fix(
            ctx,
            mount,
            Finding(
                f"Serving files from {mount.target} also writes their access times",
                f"{mount.document_roots[0]} is on this {mount.type} filesystem, which does so"
                f" {'on every read' if strict or not linux else cost}.",
                severity=Severity.WARNING if strict else None,
                minor=linux and not strict,
            ),
            "Add noatime to the options",
        )


@rule(
    "mount-options",
    Severity.WARNING,
    risk="Without sync or data=journal, a power cut can lose the last seconds of writes.",
    activation="A remount; for data= and logbufs=, the next mount or boot.",
    sources=(HEANET, LINUX),
)
def mount_options(ctx: Context) -> Results:
    """Remove mount options that slow ext4 and XFS down, or that stop them from mounting.

    | Option | Why it goes |
    |---|---|
    | `sync` | Each line of a log waits for the disk |
    | `data=journal` | Everything is written twice |
    | `logbufs` below 8 | The maximum, which the HEAnet paper advises, is now XFS's default |
    | `dir_index` | It is a feature of the filesystem, on by default, and no mount option |
    | `barrier`, `nobarrier` | XFS refuses them since Linux 4.19 |

    The rule looks at the filesystems under the document roots and the logs. As with `noatime`,
    `/etc/fstab` is patched only with `--risky`, and the two rules share one new line.
    """
    if ctx.facts.system.container or ctx.facts.system.os != "linux":
        return
    for mount in _known_mounts(ctx):
        refused, slow = _refused(ctx, mount), _slow(mount)
        if refused:
            finding = Finding(
                f"{mount.target} will not mount with its fstab options",
                f"{mount.type} refuses {', '.join(refused)} as a mount option, which can stop the"
                " next boot.",
                severity=Severity.CRITICAL,
            )
            yield _with_fix(ctx, mount, finding, f"Remove {', '.join(refused)}")
        if slow:
            finding = Finding(
                f"Mount options slow down writes to {mount.target}",
                " ".join(f"With {option}, {cost}." for option, cost in slow.items()),
                severity=None if mount.logs and "sync" in slow else Severity.INFO,
            )
            yield _with_fix(ctx, mount, finding, f"Remove {', '.join(slow)}")


def _known_mounts(ctx: Context) -> tuple[Mount, ...]:
    return known(ctx.facts.mounts) or ()


def _written(mount: Mount) -> tuple[str, ...]:
    return mount.fstab.options if mount.fstab else ()


def _last_of(options: tuple[str, ...], rivals: tuple[str, ...]) -> str | None:
    return next((option for option in reversed(options) if option in rivals), None)


def _writes_atime(mount: Mount) -> bool:
    options = known(mount.options) or _written(mount)
    if not mount.document_roots or mount.type not in LOCAL_FILESYSTEMS or "ro" in options:
        return False
    return "noatime" not in options and _last_of(_written(mount), ATIME_OPTIONS) != "noatime"


def _refused(ctx: Context, mount: Mount) -> list[str]:
    refused: tuple[str, ...] = FEATURES if mount.type in (*EXT, "xfs") else ()
    if mount.type == "xfs" and release_is_at_least(ctx.facts, 4, 19):
        refused += ("barrier", "nobarrier")
    return [option for option in _written(mount) if option in refused]


def _slow(mount: Mount) -> dict[str, str]:
    """Each option with its cost. Where fstab has the line, it says what the next mount gets."""
    options = _written(mount) or known(mount.options) or ()
    if mount.type not in LOCAL_FILESYSTEMS or "ro" in options:
        return {}
    costs = {}
    if _last_of(options, ("sync", "async")) == "sync":
        costs["sync"] = "every write waits for the disk"
    if mount.type in EXT and "data=journal" in options:
        costs["data=journal"] = "all data is written twice"
    for option in filter(_FEW_LOG_BUFFERS.fullmatch, options if mount.type == "xfs" else ()):
        costs[option] = "XFS has fewer log buffers than its default of 8"
    return costs


def _with_fix(ctx: Context, mount: Mount, finding: Finding, by_hand: str) -> Finding:
    if mount.fstab is None:
        step = f"{by_hand} wherever {mount.target} is mounted: it is not in fstab."
        return replace(finding, steps=(step,))
    change = _new_line(ctx, mount, mount.fstab)
    later = change.activate is Activation.NONE
    steps = (f"It takes effect when {mount.target} is next mounted.",) if later else ()
    return replace(finding, changes=(change,), steps=steps, risky=True)


def _new_line(ctx: Context, mount: Mount, line: FstabEntry) -> Change:
    """What every running rule wants of this line, so that they all ask for the same."""
    linux = ctx.facts.system.os == "linux"
    dropped = (
        [*_refused(ctx, mount), *_slow(mount)] if linux and _runs(ctx, "mount-options") else []
    )
    options = [option for option in line.options if option not in dropped]
    reasons = [f"Without {', '.join(dropped)}."] if dropped else []
    if _runs(ctx, "noatime") and _writes_atime(mount):
        options = [*(option for option in options if option not in ATIME_OPTIONS), "noatime"]
        reasons.append("Reading a file no longer writes its access time.")
    remounts = linux and not any(option.startswith(_FIXED_WHILE_MOUNTED) for option in dropped)
    written = ",".join(line.options)
    return Change(
        Target("fstab", "options", mount.target),
        Exactly(",".join(options) or "defaults"),
        Setting("options", written, written, line.origin),
        " ".join(reasons),
        Activation.REMOUNT if remounts else Activation.NONE,
        by_hand="the line holds credentials, so edit it yourself" if line.redacted else "",
    )


def _runs(ctx: Context, rule_id: str) -> bool:
    return ctx.options.runs(rule_id, ctx.profile.skip)
