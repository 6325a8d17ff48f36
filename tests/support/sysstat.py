"""sysstat's programs, unpacked and not installed, since installing the package enables timers."""

from pathlib import Path

from tests.support.debs import unpacked

PROGRAMS = ("usr/bin/sadf", "usr/lib*/sysstat/sadc")


def add_sysstat(box):
    """Puts sadf and sadc on the sandbox's PATH."""
    root = unpacked("sysstat", "sysstat")
    box.run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/usr/local/sbin")
    for program in PROGRAMS:
        inside = f"/usr/local/sbin/{Path(program).name}"
        box.write(inside, next(root.glob(program)).read_bytes())
        box.run("chmod", "755", inside)
