import pytest

from tests.diagnosis.scenes import hit, logged, recorded, sample, traffic
from tuner.model.finding import Severity
from tuner.model.traffic import PathStat

SLOW = (PathStat("/report.php", 100, True, 2.5, 4.0), PathStat("/big.iso", 50, False, 30.0, 90.0))


class TestCpuBound:
    RULE = "cpu-bound"

    def test_fires_when_requests_queue_for_full_cpus(self, server):
        busy = sample((400, 400, 20), apache_cpus=1.9)

        assert server(alter=recorded(busy, busy)).check(self.RULE).items

    @pytest.mark.parametrize(
        ("used", "stolen", "step"),
        [(1.9, 0, "pages cheaper"), (0.5, 0, "what else uses"), (0.5, 0.6, "the provider")],
    )
    def test_the_step_is_for_whoever_had_the_cpus(self, server, used, stolen, step):
        figures = {"php_cpus": used, "steal_share": stolen, "machine_busy_share": 1}
        busy = sample((400, 30, 0), (20, 20, 10), runnable=20, **figures)

        (item,) = server(php="fpm", alter=recorded(busy, busy)).check(self.RULE).items

        assert step in item.finding.steps[0]

    def test_quiet_when_nobody_waits(self, server):
        busy = sample((400, 2, 0), apache_cpus=1.9)

        assert not server(alter=recorded(busy, busy)).check(self.RULE).items


class TestOutOfMemory:
    RULE = "out-of-memory"

    def test_fires_on_a_kill_that_the_limits_do_not_explain(self, server):
        (item,) = server(alter=recorded(sample(oom_kills=2))).check(self.RULE).items

        assert item.severity is Severity.CRITICAL
        assert "killed 2 processes" in item.finding.why

    def test_fires_on_killed_children(self, server):
        assert server(alter=logged(hit("fpm-killed"))).check(self.RULE).items

    def test_quiet_where_sizing_lowers_the_limit(self, server):
        alter = recorded(sample(oom_kills=2))
        host = server(mpm="prefork", php="mod_php", memory="1G", alter=alter)

        assert not host.check(self.RULE).items
        assert "MaxRequestWorkers" in host.changes("mpm-sizing")


class TestSlowPages:
    RULE = "slow-pages"

    def test_fires_and_names_the_dynamic_ones(self, server):
        host = server(alter=logged(requests=traffic(5, concurrency=12, slowest=SLOW)))

        diagnosis = host.advise().diagnosis
        assert diagnosis.bottleneck == "application"
        assert "/report.php took 2.5 s" in diagnosis.sentence
        assert "big.iso" not in host.check(self.RULE).items[0].finding.why

    def test_quiet_when_they_waited_for_a_pool(self, server):
        alter = logged(requests=traffic(5, concurrency=12, slowest=SLOW))

        assert not server(php="fpm", alter=alter).check(self.RULE).items

    def test_quiet_for_one_rare_export(self, server):
        alter = logged(requests=traffic(500, concurrency=12, slowest=SLOW))

        assert not server(alter=alter).check(self.RULE).items
