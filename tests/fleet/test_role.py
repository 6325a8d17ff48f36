"""The generated role, run by real Ansible on a sandbox's Apache."""

import re
import shutil
import sys

import pytest

from tuner.model.errors import InputError
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.workflows.patching import propose
from tuner.workflows.role import write_role

SITE = "/etc/apache2/conf-enabled/{{ site }}.conf"
TEXT = "# {{ not a template }}\nHostnameLookups On\n"
GENERATE = """
import sys
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.workflows.patching import propose
from tuner.workflows.role import write_role
write_role(propose(Selection(), Options(only=("hostname-lookups",))), sys.argv[1])
"""


@pytest.fixture
def box(sandbox, tmp_path):
    box = sandbox()
    box.write(SITE, TEXT)
    box.path(SITE).chmod(0o640)
    box.start()
    box.run(sys.executable, "-c", GENERATE, tmp_path / "out")
    return box


@pytest.fixture
def play(box, ansible_env, tmp_path):
    def run():
        local = ("-i", "here,", "-c", "local", "-e", f"ansible_python_interpreter={sys.executable}")
        more = ("-e", "tuner_backup_dir=/srv/backups", tmp_path / "out/tuner.yml")
        return box.run("ansible-playbook", *local, *more, env=ansible_env, check=False, timeout=600)

    return run


def changed(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return int(re.search(r"changed=(\d+)", done.stdout)[1])


def test_installs_once_and_refuses_an_edited_file(box, play):
    assert changed(play()) > 0
    assert box.read(SITE).startswith("# {{ not a template }}\n")
    assert box.read(SITE).endswith("HostnameLookups Off\n")
    assert box.path(SITE).stat().st_mode & 0o777 == 0o640
    assert [x.read_text() for x in box.path("/srv/backups").iterdir()] == [TEXT]
    box.wait_for(lambda: "AH00493" in box.read("/var/log/apache2/error.log"), "a reload")

    assert changed(play()) == 0

    box.write(SITE, "# Mine\n")
    assert "is not the file that the plan was made from" in play().stdout
    assert box.read(SITE) == "# Mine\n"


def test_a_failed_test_puts_the_files_back(box, play):
    box.write("/etc/apache2/conf-enabled/broken.conf", "NoSuchDirective\n")

    done = play()

    assert done.returncode
    assert "The old files are back" in done.stdout
    assert box.read(SITE) == TEXT
    assert box.get("/").status == 200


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
