"""Files in each released format, which must keep working. Never regenerate them."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.advice import SITE
from tests.support.command import tuner
from tuner.apply.storage.saved_plan import load_plan
from tuner.formats.recording import RECORDING
from tuner.host.live import LiveHost
from tuner.probe.history.recorded_days import read_store

HERE = Path(__file__).parent


@pytest.mark.skipif(os.geteuid() != 0, reason="its file belongs to root")
def test_a_journal_of_format_1_rolls_back(server):
    host = server((HERE / "journal-1/0.after").read_text())
    entry = host.root / "var/lib/tuner/journal/000001"
    shutil.copytree(HERE / "journal-1", entry)
    for path in (entry, entry.parent, entry.parent.parent):
        path.chmod(0o700)

    done = tuner("rollback", "--root", host.root, "--yes")
    assert done.returncode == 0, done.stderr
    assert host.read(SITE) == "HostnameLookups On\n"


def test_a_plan_of_format_1_opens():
    (file,) = load_plan(str(HERE / "plan-1.json")).files

    assert (file.path, file.before) == (SITE, b"HostnameLookups On\n")
    assert file.after.endswith(b"\nHostnameLookups Off\n")


def test_a_recording_of_format_1_opens():
    recording = RECORDING.load(str(HERE / "recording-1.json"))

    assert recording.strains[0].worst.pools["php8.2-fpm/www"].queued == 145
    assert recording.worker_bytes == {"php8.2-fpm/www": 3 << 20}


def test_a_recorders_store_of_format_1_opens():
    (recording,), unread = read_store(
        LiveHost(), str(HERE / "store-1"), "0123456789abcdef", 1_100_000
    )

    (strain,) = recording.strains
    assert (unread, recording.unattended, recording.seconds) == ((), True, 8)
    assert (strain.longest_run_s, strain.total.pools["php8.2-fpm/www"].queued) == (8, 145)
    assert recording.worker_bytes == {"php8.2-fpm/www": 3 << 20}
