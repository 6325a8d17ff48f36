"""The generated role, run by real Ansible on a sandbox's Apache."""

import json
import re
import shutil
import sys

import pytest

from tuner.export.role.write import write_role
from tuner.model.errors import InputError
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.patch.proposal import propose

SITE = "/etc/apache2/conf-enabled/{{ site }}.conf"
TEXT = "# {{ not a template }}\nHostnameLookups On\n"
BROKEN = "/etc/apache2/conf-enabled/broken.conf"
# Apache needs a stop and start, and PHP-FPM a reload.
PROFILE = "pin: {apache: {ThreadLimit: 80}, php-fpm: {www: {pm.start_servers: 3}}}\n"
# The plan, and beside it a new file in a directory that is missing.
GENERATE = """
import sys
from dataclasses import replace
from tuner.model.options import Options
from tuner.model.patch import FileChange
from tuner.model.selection import Selection
from tuner.patch.proposal import propose
from tuner.export.role.write import write_role
proposal = propose(Selection(), Options(profile="/srv/profile.yaml"))
files = (*proposal.patch.files, FileChange("/etc/new.d/new.conf", None, b"new"))
write_role(replace(proposal, patch=replace(proposal.patch, files=files)), sys.argv[1])
"""


@pytest.fixture
def box(sandbox, tmp_path):
    box = sandbox(php="fpm")
    box.write(SITE, TEXT)
    box.write("/srv/profile.yaml", PROFILE)
    box.path(SITE).chmod(0o640)
    box.start()
    box.run(sys.executable, "-c", GENERATE, tmp_path / "out")
    return box


def changed(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return int(re.search(r"changed=(\d+)", done.stdout)[1])


@pytest.mark.slow
def test_refuses_then_restores_then_installs_once(box, ansible_env, tmp_path):
    def play(restart=True):
        given = {
            "ansible_python_interpreter": sys.executable,
            "tuner_backup_dir": "/srv/backups",
            "tuner_allow_restart": restart,
        }
        words = ("-i", "here,", "-c", "local", "-e", json.dumps(given), tmp_path / "out/tuner.yml")
        return box.run("ansible-playbook", *words, env=ansible_env, check=False, timeout=600)

    def new_files():
        return [x.name for x in box.path("/etc/new.d").glob("*")]

    first_pid = box.apache_pid
    box.write(SITE, "# Mine\n")
    assert "is not the file that the plan was made from" in play().stdout
    assert box.read(SITE) == "# Mine\n"

    box.write(SITE, TEXT)
    assert "needs a stop and start" in play(restart=False).stdout

    box.write(BROKEN, "NoSuchDirective\n")
    assert "The old files are back" in play().stdout
    assert (box.read(SITE), new_files(), box.apache_pid) == (TEXT, [], first_pid)

    box.path(BROKEN).unlink()
    assert changed(play()) > 0
    assert box.read(SITE).startswith("# {{ not a template }}\n")
    assert box.read(SITE).endswith("HostnameLookups Off\n")
    assert box.path(SITE).stat().st_mode & 0o777 == 0o640
    assert TEXT in [x.read_text() for x in box.path("/srv/backups").iterdir()]
    assert new_files() == ["new.conf"]
    box.wait_for(lambda: box.apache_pid not in (None, first_pid), "a new Apache")
    assert len(box.run("pgrep", "-f", "^php-fpm: pool").stdout.split()) == 3

    assert changed(play()) == 0


def test_passes_ansible_lint(box, ansible_env, tmp_path):
    if not shutil.which("ansible-lint", path=ansible_env["PATH"]):
        pytest.skip("ansible-lint needs a newer Python")
    arguments = ("--offline", "--strict", "--profile", "production", "tuner.yml")
    box.run("ansible-lint", *arguments, env=ansible_env, cwd=tmp_path / "out", timeout=600)


def test_replaces_its_own_role_and_no_other(server, tmp_path):
    proposal = propose(Selection(root=str(server("HostnameLookups On\n").root)), Options())
    written = write_role(proposal, str(tmp_path))
    (tmp_path / "roles/tuner/files/stale").write_text("")
    (tmp_path / "tuner.yml").write_text("mine")

    assert write_role(proposal, str(tmp_path)) == written[:-1]
    assert not (tmp_path / "roles/tuner/files/stale").exists()
    assert (tmp_path / "tuner.yml").read_text() == "mine"

    (tmp_path / "roles/tuner/vars/main.yml").write_text("mine: true\n")
    with pytest.raises(InputError, match="did not make this"):
        write_role(proposal, str(tmp_path))


@pytest.mark.parametrize(("kind", "stops"), [("ENCRYPTED PRIVATE", False), ("PRIVATE", True)])
def test_leaves_a_start_that_needs_a_passphrase_to_a_person(server, tmp_path, kind, stops):
    config = "PidFile /run/httpd.pid\nSSLCertificateKeyFile /srv/key\nListenBacklog 8\n"
    host = server(config, modules=["ssl"], files={"/srv/key": f"-----BEGIN {kind} KEY-----\n"})

    write_role(propose(Selection(root=str(host.root)), Options()), str(tmp_path))

    variables = (tmp_path / "roles/tuner/vars/main.yml").read_text()
    assert ("tuner_outage: true" in variables) == stops
    assert ("passphrase of /srv/key" in variables) != stops


# The plan's files, with steps that change the kernel and then fail.
WITH_KERNEL_STEPS = """
import sys
from dataclasses import replace
from tuner.model.options import Options
from tuner.model.plan import Action, Step
from tuner.model.selection import Selection
from tuner.patch.proposal import propose
from tuner.export.role.write import write_role
proposal = propose(Selection(), Options())
values = ("core.somaxconn=5000", "ipv4.tcp_rmem=4096 99999 9999999", "ipv4.tcp_fin_timeout=7")
meddle = ("sysctl", "-w", "net.ipv4.tcp_fin_timeout=8")
look = ("sh", "-c", "sysctl -n net.core.somaxconn >/srv/seen; findmnt /srv/disk >>/srv/seen; false")
remount = ("mount", "-o", "remount,noatime", "/srv/disk")
steps = (
    Step("Set", tuple(("sysctl", "-w", f"net.{x}") for x in values), Action.SYSCTL),
    Step("Remount", (remount,), Action.REMOUNT, "/srv/disk"),
    Step("Meddle", (meddle, ("apache2ctl", "graceful")), Action.RELOAD),
    Step("Fail", (look, ("apache2ctl", "graceful")), Action.RELOAD),
)
write_role(replace(proposal, steps=steps), sys.argv[1])
"""


@pytest.mark.slow
def test_a_failure_restores_the_kernel_too(box, ansible_env, tmp_path):
    def kernel():
        values = box.run("sysctl", "-n", "net.core.somaxconn", "net.ipv4.tcp_rmem").stdout
        return values, box.run("findmnt", "/srv/disk").stdout

    box.run("sh", "-c", "mkdir /srv/disk && mount -t tmpfs -o relatime tmpfs /srv/disk")
    box.run(sys.executable, "-c", WITH_KERNEL_STEPS, tmp_path / "out")
    first = kernel()
    given = {"ansible_python_interpreter": sys.executable, "tuner_backup_dir": "/srv/backups"}
    words = ("-i", "here,", "-c", "local", "-e", json.dumps(given), tmp_path / "out/tuner.yml")

    done = box.run("ansible-playbook", *words, env=ansible_env, check=False, timeout=600)

    assert '"The old files are back."' in done.stdout, done.stdout[-3000:]
    assert re.search(r"(?s)^5000\n.*noatime", box.read("/srv/seen"))
    assert (kernel(), box.read(SITE)) == (first, TEXT)
    assert box.run("sysctl", "-n", "net.ipv4.tcp_fin_timeout").stdout == "8\n"  # Another's.
    assert box.get("/").status == 200
