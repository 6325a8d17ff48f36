import os

import pytest

from tests.support.booted import Booted
from tests.support.serving import is_quiet
from tuner.subsystems.activation import activation_steps

UNIT = "/usr/lib/systemd/system/php8.2-fpm.service"
DEBIANS = {UNIT: "[Service]\nType=notify\nExecStart=/usr/sbin/php-fpm8.2 --nodaemonize\n"}
LIBRARY = "/usr/lib/x86_64-linux-gnu/systemd/libsystemd-shared-{}.so"


class TestOomPolicy:
    RULE = "oom-policy"

    @pytest.mark.parametrize("files", [{}, {LIBRARY.format(252): ""}])
    def test_fires_and_restarts_nothing(self, server, files):
        host = server(php="fpm", files=DEBIANS | files)
        advice = host.advise(only=(self.RULE,))
        steps = activation_steps(advice.plan.decisions, advice.facts)

        assert [step.commands for step in steps] == [(("systemctl", "daemon-reload"),)]
        (file,) = host.fix(self.RULE).files
        assert file.path == "/etc/systemd/system/php8.2-fpm.service.d/zz-tuner.conf"
        assert file.after.endswith(b"OOMPolicy=continue\n")

    @pytest.mark.parametrize(
        "files",
        [
            {UNIT: "[Service]\nOOMPolicy=kill\n"},
            {UNIT: "[Service]\nDelegate=yes\n"},
            {"/etc/systemd/system.conf": "[Manager]\nDefaultOOMPolicy=continue\n"},
            {LIBRARY.format(239): ""},
            {"/usr/lib/systemd/systemd": ""},
        ],
    )
    def test_quiet(self, server, files):
        assert is_quiet(server(php="fpm", files=DEBIANS | files), self.RULE)


@pytest.mark.slow
@pytest.mark.skipif(os.path.isdir("/sys/fs/cgroup/memory"), reason="the rule needs cgroup v2")
def test_real_systemd_takes_it_without_a_restart():
    with Booted() as box:
        box.run(
            "sh", "-c", "a2enmod proxy_fcgi && a2enconf 'php*-fpm' && systemctl restart apache2"
        )
        master = box.show("php8.2-fpm", "MainPID")
        assert box.show("php8.2-fpm", "OOMPolicy") == "stop"

        box.tuner("apply", "--yes", "--only", "oom-policy")

        assert box.show("php8.2-fpm", "OOMPolicy") == "continue"
        assert box.show("php8.2-fpm", "MainPID") == master
        box.tuner("rollback", "--yes")
        assert box.show("php8.2-fpm", "OOMPolicy") == "stop"
