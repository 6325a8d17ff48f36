from dataclasses import replace

import pytest

from tests.support.advice import POOL, SITE, pool, running
from tests.support.probing import facts_inside
from tuner.model.finding import Severity


class TestConfigError:
    RULE = "config-error"

    def test_fires_with_the_line(self, server):
        (item,) = server("\nKeepAliveTimeout 1m\n", alter=running([])).check(self.RULE).items

        assert item.severity is Severity.CRITICAL
        assert str(item.finding.evidence[0]) == f"{SITE}:2"

    def test_a_file_missing_from_a_copy_is_no_error(self, server):
        plan = server("Include /not/copied.conf\n").check(self.RULE)

        assert not plan.items
        (note,) = plan.unchecked
        assert note.reason.startswith("this copy is incomplete: it lacks /not/copied.conf")

    def test_a_file_missing_beside_the_program_is_a_warning(self, server):
        files = {"/usr/sbin/apache2": "ap_server_argv0 Apache/2.4.62"}
        (item,) = server("Include /not/there.conf\n", files=files).check(self.RULE).items

        assert item.severity is Severity.WARNING
        assert "/not/there.conf" in item.finding.why

    def test_names_line_ends_that_httpd_does_not_know(self, server):
        (item,) = server("# mine\rKeepAlive Off\r").check(self.RULE).items

        assert "carriage return alone" in item.finding.why

    def test_covers_php_fpm(self, server):
        (item,) = server(php="fpm", files={POOL: pool(2)}).check(self.RULE).items

        assert "fpm would refuse" in item.finding.title

    def test_quiet(self, server):
        assert not server(php="fpm").check(self.RULE).items


class TestRestartPending:
    RULE = "restart-pending"

    def test_fires_when_a_reload_ignored_a_change(self, sandbox):
        box = sandbox(mpm="event")
        box.start()
        box.write("/etc/apache2/conf-enabled/queue.conf", "ListenBacklog 1000\n")
        box.run("apache2ctl", "graceful")

        report = " ".join(box.tuner("recommend", "--only", self.RULE).stdout.split())
        assert "ListenBacklog is 1000 in the files and 511 in the server" in report

    @pytest.mark.parametrize(
        ("mpm", "lines", "running_values"),
        [
            (
                "prefork",
                "ServerLimit 400\nMaxRequestWorkers 400\n",
                {"ServerLimit": "256", "MaxRequestWorkers": "256"},
            ),
            (
                "event",
                "ServerLimit 20\nThreadLimit 80\nThreadsPerChild 80\nMaxRequestWorkers 1600\n",
                {"ServerLimit": "16", "ThreadLimit": "64", "MaxRequestWorkers": "1024"},
            ),
        ],
    )
    def test_fires_when_a_reload_kept_the_limits(self, sandbox, mpm, lines, running_values):
        box = sandbox(mpm=mpm)
        box.start()
        path = "/etc/apache2/conf-enabled/limits.conf"
        box.write(path, lines)
        box.run("apache2ctl", "graceful")
        reloaded = "until [ $(grep -c resuming /var/log/apache2/error.log) = 2 ]; do sleep .1; done"
        box.run("timeout", "20", "sh", "-c", reloaded)

        assert facts_inside(box).apache.running.items() >= running_values.items()
        report = " ".join(box.tuner("recommend", "--only", self.RULE).stdout.split())
        assert f"and {running_values['MaxRequestWorkers']} in the server" in report
        assert "Stop and start" in report

        box.run("touch", "-d", "1 minute", path)
        assert not facts_inside(box).apache.limits_in_doubt
        report = box.tuner("recommend", "--only", self.RULE, "--no-logs").stdout
        assert "A stop and start may be pending" in report

    def test_fires_for_a_sysctl_that_is_written_but_not_loaded(self, server):
        host = server(files={"/etc/sysctl.d/a.conf": "vm.swappiness = 10\n"})

        assert "60 now, and will be 10" in host.check(self.RULE).items[0].finding.why

    def test_quiet_when_the_server_matches(self, server):
        def live(facts):
            values = {"MPM": "event", "ThreadsPerChild": "25"}
            return replace(facts, apache=replace(facts.apache, running=values))

        assert not server(alter=live).check(self.RULE).items
