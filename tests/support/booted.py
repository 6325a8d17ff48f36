"""A Debian root with real systemd as process 1 of private namespaces, running Apache and PHP-FPM.

The first use runs debootstrap, which takes minutes and apt's mirror. So it is for slow tests.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.namespace import CHECKOUT, NAMESPACES, STORES, Namespace
from tests.support.programs import require, unavailable

SUITE = "bookworm"
PACKAGES = "systemd-sysv,dbus,apache2,php-fpm,python3,procps,iproute2"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tuner-booted", SUITE)
BOOT_S = 120


class Booted(Namespace):
    """Everything may be written, and is gone afterwards. No directory is shared."""

    def __enter__(self):
        if not self._real_root:
            unavailable("booting systemd needs root")
        root, visible = _debian_root(), {CHECKOUT, Path(sys.prefix), Path(sys.base_prefix)}
        with contextlib.ExitStack() as cleanup:
            store = cleanup.enter_context(tempfile.TemporaryDirectory(dir=STORES))
            cgroup = Path(tempfile.mkdtemp(prefix="tuner-booted-", dir=_own_cgroup()))
            cleanup.callback(_remove_cgroups, cgroup)
            init = ("sh", Path(__file__).with_name("booted_init.sh"), root, store, cgroup)
            # Should this process be killed, the kernel ends unshare, and that ends systemd.
            command = ("setpriv", "--pdeathsig", "KILL", "unshare", *NAMESPACES, "--kill-child")
            machine = cleanup.enter_context(
                subprocess.Popen([*command, *init, *sorted(visible)], stdout=subprocess.PIPE)
            )
            self.init_pid = int(machine.stdout.readline() or 0)
            if not self.init_pid:
                unavailable("booting systemd needs namespaces and overlayfs")
            cleanup.callback(psutil.Process(self.init_pid).kill)
            self._prepare()
            self._cleanup = cleanup.pop_all()
        return self

    def _prepare(self):
        deadline = time.monotonic() + BOOT_S
        while self.run("systemctl", "is-active", "multi-user.target", check=False).returncode:
            assert time.monotonic() < deadline, "systemd did not finish booting"
            time.sleep(0.2)
        # It stands in for a machine, and in a container tuner would leave the sysctls alone.
        self.run("sh", "-c", "rm /run/systemd/container && mount --bind /dev/null /proc/1/environ")

    def popen(self, *argv, **options):
        return super().popen("nsenter", "--target=1", "--cgroup", *argv, **options)

    def tuner(self, *args, **options):
        return self.run(sys.executable, "-m", "tuner", *args, **options)

    def show(self, unit, name):
        return self.run("systemctl", "show", "--value", "--property", name, unit).stdout.strip()


def _debian_root():
    if not CACHE.is_dir():
        question = ("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
        mirror = subprocess.check_output(question, text=True).split()[:1]
        fresh = CACHE.with_suffix(".new")
        shutil.rmtree(fresh, ignore_errors=True)
        fresh.mkdir(parents=True)
        alone = ("unshare", "--mount", "--pid", "--kill-child", require("debootstrap"))
        options = ("--variant=minbase", f"--include={PACKAGES}", SUITE, fresh, *mirror)
        subprocess.run([*alone, *options], check=True)
        fresh.rename(CACHE)
    return CACHE


def _own_cgroup():
    """In the v2 hierarchy, which on a hybrid machine has no controllers."""
    mounts = (x.mountpoint for x in psutil.disk_partitions(all=True) if x.fstype == "cgroup2")
    mount = next(mounts, None) or unavailable("booting systemd needs cgroup v2 mounted")
    return mount + Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()


def _remove_cgroups(top):
    for directory, _, _ in os.walk(top, topdown=False):
        os.rmdir(directory)
