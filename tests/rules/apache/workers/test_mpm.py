from dataclasses import replace

import pytest

from tests.support.advice import SITE, running, worker
from tuner.model.finding import Severity
from tuner.model.neighbours import Neighbour
from tuner.model.setting import Setting

STOCK = "StartServers 5\nMinSpareServers 5\nMaxSpareServers 10\nMaxRequestWorkers 150\n"
THREADED = "StartServers 2\nMinSpareThreads 25\nMaxSpareThreads 75\nMaxRequestWorkers 150\n"


def php_host(server, children, limit="512M", config=STOCK, **options):
    alter = running(children, limit)
    return server(config, mpm="prefork", php="mod_php", memory="24G", alter=alter, **options)


class TestMpmSizing:
    RULE = "mpm-sizing"

    def test_fires_when_busy_workers_outgrow_the_cgroup(self, server):
        host = php_host(server, [worker(21.7)] * 10)

        (item,) = host.check(self.RULE).items
        assert item.severity is Severity.CRITICAL
        assert not item.finding.estimate
        assert host.changes(self.RULE)["MaxRequestWorkers"] == "20"
        host.fix(self.RULE)

    def test_sizes_from_the_peak_of_workers_that_have_shrunk(self, server):
        host = php_host(server, [worker(2.1, peak_mib=21.7)] * 10)

        assert host.changes(self.RULE)["MaxRequestWorkers"] == "20"

    def test_one_outlier_does_not_shrink_the_pool(self, server):
        host = php_host(server, [worker(21.7)] * 3 + [worker(140)] + [worker(0.2)] * 6)

        assert host.changes(self.RULE)["MaxRequestWorkers"] == "20"

    def test_fresh_workers_give_a_labelled_estimate(self, server):
        (item,) = php_host(server, [worker(0.2)] * 5).check(self.RULE).items

        assert item.finding.estimate
        assert not item.finding.risky  # No traffic yet, and the limit is the package's.
        assert item.severity is Severity.WARNING
        assert "32 MiB (assumed" in item.finding.why

    def test_a_restart_does_not_undo_measured_advice(self, server):
        host = php_host(server, [worker(6)] * 10)
        host.fix(self.RULE)

        host.alter = running([worker(0.2)] * 5, "512M")
        assert not host.check(self.RULE).items

    @pytest.mark.parametrize("mpm", ["prefork", "worker", "event"])
    def test_quiet_with_memory_to_spare(self, server, mpm):
        host = server(STOCK if mpm == "prefork" else THREADED, mpm=mpm, memory="256G", cpus=64)

        assert not host.check(self.RULE).items

    def test_raises_the_whole_set_for_a_stated_need(self, server):
        host = server(THREADED, memory="16G")

        changes = host.changes(self.RULE, concurrency=5000)
        assert (changes["MaxRequestWorkers"], changes["ThreadsPerChild"]) == ("5120", "256")
        assert int(changes["ServerLimit"]) * 256 >= 2 * 5120
        host.fix(self.RULE, concurrency=5000)
        assert host.subject().facts.servers.clamps() == ()

    def test_a_need_never_passes_the_memory_ceiling(self, server):
        host = php_host(server, [worker(21.7)] * 10, limit="8G")

        (item,) = host.check(self.RULE, concurrency=5000).items
        assert 300 < int(item.decisions[0].value) < 8192 / 22
        assert "more memory or another machine" in item.finding.why

    def test_unknown_memory_is_not_guessed(self, server):
        plan = server(STOCK, mpm="prefork", memory=None).check(self.RULE)

        assert not plan.items
        assert "--memory" in plan.unchecked[0].reason

    def test_an_unresolved_limit_is_not_guessed(self, server):
        plan = server("MaxRequestWorkers ${WORKERS}\n").check(self.RULE)

        assert not plan.items
        assert "WORKERS" in plan.unchecked[0].reason

    def test_mod_php_stays_under_the_database_s_connections(self, server):
        database = Neighbour("DB", "mysql", 1, 1, "", Setting("max_connections", "40", "40"))
        host = server(
            "MaxRequestWorkers 20\n",
            mpm="prefork",
            php="mod_php",
            alter=lambda facts: replace(facts, neighbours=(database,)),
        )

        assert host.changes(self.RULE, concurrency=200)["MaxRequestWorkers"] == "30"

    @pytest.mark.parametrize(
        ("config", "module", "cause"),
        [("", "fcgid", "mod_fcgid"), ("AddHandler cgi-script .pl\n", "cgid", "CGI")],
    )
    def test_nothing_is_raised_beside_unbudgeted_processes(self, server, config, module, cause):
        plan = server(THREADED + config, modules=[module]).check(self.RULE, concurrency=1000)

        assert "MaxRequestWorkers" not in [x.target.name for x in plan.decisions]
        assert cause in plan.unchecked[0].reason
        assert "could not be budgeted" in plan.items[0].finding.why


class TestMpmClamped:
    RULE = "mpm-clamped"

    def test_fires_for_a_limit_above_server_limit(self, server):
        host = server("MaxRequestWorkers 300\n", mpm="prefork")

        (item,) = host.check(self.RULE).items
        assert "300 runs as 256" in item.finding.why
        assert [(x.target.name, x.value, x.change.activate.value) for x in item.decisions] == [
            ("MaxRequestWorkers", "300", "reload"),
            ("ServerLimit", "300", "restart"),
        ]
        host.fix(self.RULE)
        assert "ServerLimit 300\n" in host.read(SITE)

    @pytest.mark.parametrize(
        ("config", "expected"),
        [
            (THREADED + "ThreadsPerChild 16\n", {"MaxRequestWorkers": "144"}),
            ("ThreadsPerChild 64\n", {"MaxRequestWorkers": "384"}),
            (THREADED + "MaxSpareThreads 30\n", {"MaxSpareThreads": "51"}),
            ("ThreadsPerChild 100\nMaxRequestWorkers 400\n", {"ThreadLimit": "100"}),
        ],
    )
    def test_writes_values_that_httpd_takes_as_they_are(self, server, config, expected):
        host = server(config)

        assert expected.items() <= host.changes(self.RULE).items()
        host.fix(self.RULE)
        assert not host.check(self.RULE).items

    def test_questions_a_thread_for_each_process(self, server):
        host = server("ThreadsPerChild 1\nMaxRequestWorkers 150\n", mpm="worker")

        (item,) = host.check(self.RULE).items
        assert item.finding.risky
        assert "ThreadsPerChild 1" in item.finding.why
        assert host.changes(self.RULE)["ThreadsPerChild"] == "25"
        assert "ServerLimit" not in host.changes()
        host.fix(self.RULE)

    def test_keeps_the_limit_in_effect_where_memory_is_unknown(self, server):
        host = server("MaxRequestWorkers 1010\n", memory=None)

        assert host.changes(self.RULE) == {"MaxRequestWorkers": "400"}

    @pytest.mark.parametrize("config", ["", THREADED, "MaxRequestWorkers 7\n" + THREADED])
    def test_quiet_when_nothing_is_corrected(self, server, config):
        assert not server(config).check(self.RULE).items


class TestMemoryExhausted:
    RULE = "memory-exhausted"

    def test_fires_instead_of_a_limit_below_one(self, server):
        host = server(STOCK, mpm="prefork", php="mod_php", memory="96M")

        assert host.check(self.RULE).items[0].severity is Severity.CRITICAL
        assert "MaxRequestWorkers" not in host.changes()

    def test_quiet_with_room_for_a_worker(self, server):
        assert not server(STOCK, mpm="prefork", php="mod_php", memory="256M").check(self.RULE).items
