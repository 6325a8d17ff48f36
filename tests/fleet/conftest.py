import os
import shutil
import sys

import pytest

from tests.support.programs import SYSTEM_PATH, unavailable


@pytest.fixture
def ansible_env(tmp_path):
    """An Ansible with its own home, for use inside a sandbox."""
    path = os.pathsep.join([os.path.dirname(sys.executable), SYSTEM_PATH])
    if not shutil.which("ansible-playbook", path=path):
        unavailable("ansible-core is not installed; scripts/test installs it")
    home = tmp_path / "home"
    home.mkdir()
    (home / "ansible.cfg").write_text(
        f"[defaults]\nremote_tmp = {tmp_path}/remote\ninternal_poll_interval = 0.005\n"
        "[connection]\npipelining = true\n"
    )
    return {"PATH": path, "HOME": str(home), "ANSIBLE_CONFIG": str(home / "ansible.cfg")}
