"""What docs/safety.md promises, held against the system calls of real runs."""

import re
import sys
from pathlib import Path

import pytest

from tests.manual.pages import CHECKOUT, text
from tests.support.programs import require
from tests.support.sandbox import Sandbox

PAGE = text(CHECKOUT / "docs/safety.md")
PASSWORD = "correct-horse-battery"
SITE = f"HostnameLookups On\nSetEnv DB_PASSWORD {PASSWORD}\n"
SITE_FILE = "/etc/apache2/conf-enabled/site.conf"
PRIVATE_FILES = ("/var/www/html/wp-config.php", "/etc/apache2/site.key", "/etc/apache2/htpasswd")
NAMING_THEM = f"""\
<IfModule ssl_module>
    SSLCertificateKeyFile {PRIVATE_FILES[1]}
</IfModule>
<Location /staff>
    AuthUserFile {PRIVATE_FILES[2]}
</Location>
"""
CHANGING = re.compile(
    r"(creat|link|symlink|unlink|rename|mkdir|rmdir|mknod|truncate|[fl]?ch(mod|own)|f?utime"
    r"|[fl]?(set|remove)xattr)\w*\(|open\w*\(.*O_(WRONLY|RDWR|CREAT|TRUNC)"
)


class Trace:
    """The calls of tuner and, with `follow`, of the programs that it starts."""

    def __init__(self, box, *args, follow=True):
        # -B: Python's own cache of compiled modules is not tuner's doing.
        strace = [require("strace"), "-qq", "-y", "-s4096", "-o/srv/trace", "-esignal=none"]
        strace += [
            "-etrace=%file,%network,%process",
            "-f",
            "--seccomp-bpf" if follow else "-bexecve",
        ]
        self.done = box.run(*strace, sys.executable, "-B", "-m", "tuner", *args, check=False)
        assert self.done.returncode in (0, 1), self.done.stderr
        self.calls = [re.sub(r"^\d+ +", "", x) for x in box.read("/srv/trace").splitlines()][1:]

    def named(self, *names):
        return [call for call in self.calls if call.startswith(tuple(f"{x}(" for x in names))]

    @property
    def changed(self):
        """Every path that a call wrote to, or tried to."""
        paths = set()
        for call in filter(CHANGING.match, self.calls):
            for directory, name in re.findall(r'(?:<([^>]*)>, )?"([^"]*)"', call):
                paths.add(str(Path(directory or "/", name)))
        return paths - {"/dev/null"}

    @property
    def programs(self):
        return {Path(call.split('"')[1]).name for call in self.named("execve")}

    @property
    def peers(self):
        """Not the kernel's netlink, nor nscd, which the C library asks for a user's name."""
        calls = [x for x in self.named("connect", "sendto", "sendmsg") if "sa_family=" in x]
        calls = [x for x in calls if "AF_NETLINK" not in x and "/nscd/" not in x]
        return {re.search(r'sa_family=[^"]*"([^"]*)"', call)[1] for call in calls}

    @property
    def signals(self):
        return self.named("kill", "tkill", "tgkill", "pidfd_send_signal")


def programs_listed_for(command):
    row = next(x for x in PAGE.partition("## What it runs")[2].splitlines() if command in x)
    return {name.split()[0] for name in re.findall(r"`([^`]+)`", row.split("|")[2])}


@pytest.fixture(scope="module")
def box():
    with Sandbox(php="fpm") as host:
        host.enable("ssl", "socache_shmcb")
        host.write(SITE_FILE, SITE + NAMING_THEM)
        for path in PRIVATE_FILES:
            host.write(path, PASSWORD)
        host.start()
        host.get("/")
        yield host


@pytest.mark.parametrize(
    "command",
    [
        "recommend --risky",
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in ("diff --patch --risky", "probe", "check", "logs", "capacity", "history")
        ),
    ],
)
def test_reading_changes_nothing_and_contacts_nothing(box, command):
    trace = Trace(box, *command.split())

    assert trace.changed == set()
    assert trace.peers == set()
    assert trace.signals + trace.named("mount", "umount2") == []
    assert trace.programs <= programs_listed_for("Every command that reads")
    assert [path for path in PRIVATE_FILES if any(path in x for x in trace.named("openat"))] == []
    assert command == "history" or any(SITE_FILE in call for call in trace.named("openat"))


def test_a_snapshot_is_the_only_file_written_and_holds_no_password(box):
    box.path("/srv/out").mkdir()
    trace = Trace(box, "probe", "--output", "/srv/out/host.json")

    assert {str(Path(path).parent) for path in trace.changed} == {"/srv/out"}
    assert [(x.name, x.stat().st_mode & 0o777) for x in box.path("/srv/out").iterdir()] == [
        ("host.json", 0o600)
    ]
    assert '"setenv"' in box.read("/srv/out/host.json").lower()
    assert PASSWORD not in box.read("/srv/out/host.json")


def test_watch_asks_only_loopback(box):
    trace = Trace(box, "watch", "--duration", "0.3", "--interval", "0.1")

    assert trace.peers
    assert trace.peers <= {"127.0.0.1", "::1"}
    assert (trace.changed, trace.signals) == (set(), [])


@pytest.mark.slow
def test_apply_writes_the_plan_and_the_journal_and_asks_only_loopback(box):
    trace = Trace(box, "apply", "--yes", "--only", "hostname-lookups", follow=False)
    box.tuner("rollback", "--yes")

    assert SITE_FILE in trace.changed
    places = ("/etc/apache2/", "/var/lib/tuner", "/tmp")
    assert [path for path in trace.changed if not path.startswith(places)] == []
    assert trace.peers
    assert trace.peers <= {"127.0.0.1", "::1"}
    assert box.path("/var/lib/tuner/journal").stat().st_mode & 0o077 == 0
