import contextlib
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import warm
from tests.support.programs import SYSTEM_PATH, unavailable
from tests.support.sandbox import Sandbox

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell's background job inherits this as ignored, and would pass that on to what tests start.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_sessionfinish():
    warm.stop()


@pytest.fixture(scope="session")
def shared():
    """The reference material that may lie beside the checkout."""
    if not (SHARED / "corpus").is_dir():
        pytest.skip("the reference corpus is not beside the checkout, in ../shared")
    return SHARED


@pytest.fixture
def sandbox():
    """Makes sandboxes that end with the test: `box = sandbox(mpm="event", php="fpm")`."""
    with contextlib.ExitStack() as boxes:
        yield lambda *args, **options: boxes.enter_context(Sandbox(*args, **options))


@pytest.fixture
def server(tmp_path_factory):
    """Makes a `tests.support.advice.Server` from configuration text."""
    from tests.support.advice import Server

    return lambda config="", **options: Server(tmp_path_factory.mktemp("host"), config, **options)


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
