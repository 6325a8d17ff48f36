"""A limit that was reached before its cause was mended says nothing of today."""

import os

import pytest

from tests.support.advice import MAIN, SITE
from tuner.probe.logs.read import read_logs

NOON = 1_700_049_600
MEND = "/etc/apache2/conf-enabled/mend.conf"
LOG = """\
[Wed Nov 15 12:00:00.000001 2023] [mpm_prefork:error] [pid 1] AH00161: server reached \
MaxRequestWorkers setting, consider raising the MaxRequestWorkers setting
[Sat Nov 18 12:00:00.000001 2023] [mpm_prefork:notice] [pid 1] AH00163: Apache configured -- \
resuming normal operations
"""


@pytest.mark.parametrize(
    ("line", "count"),
    [("KeepAliveTimeout 1", 0), ("KeepAlive Off", 0), ("EnableSendfile On", 0), ("Timeout 9", 1)],
)
def test_a_change_that_frees_workers_makes_history_of_their_limit(server, line, count):
    files = {MEND: f"{line}\n", "/var/log/apache2/error.log": LOG}
    host = server("MaxRequestWorkers 100\n", mpm="prefork", files=files)
    for path, days in ((MAIN, -2), (SITE, -2), (MEND, 2)):
        os.utime(host.root / path[1:], (0, NOON + days * 86400))
    subject = host.subject()

    assert [x.count_since_change for x in read_logs(subject.host, subject.facts).hits] == [count]
