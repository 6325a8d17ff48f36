from dataclasses import replace

import pytest

from tests.diagnosis.scenes import hit, logged, traffic
from tests.rules.runtimes.scenes import application, peak
from tests.support.advice import SITE, worker
from tuner.model.finding import Severity
from tuner.model.units import MIB

LIMITS = "MaxRequestWorkers 150\n"
WRAPPER = "FcgidWrapper /usr/bin/php-cgi .php\n"
QUEUE = hit("passenger-queue", "Request queue full")


def sites(count, own=""):
    return "".join(
        f"<VirtualHost *:80>\nDocumentRoot /srv/{n}/public\n{WRAPPER}{own}</VirtualHost>\n"
        for n in range(count)
    )


class TestFcgidSizing:
    RULE = "fcgid-sizing"

    def test_fires(self, server):
        config = LIMITS + WRAPPER + "DefaultMaxClassProcessCount 8\n"
        host = server(config, modules=["fcgid"], alter=peak(application("fcgid", 8, mib=10)))

        assert host.advise().diagnosis.bottleneck == "fcgid"
        assert host.changes(self.RULE, risky=False) == {
            "FcgidMaxProcessesPerClass": "150",
            "FcgidSpawnScoreUpLimit": "150",
        }
        host.fix(self.RULE)

    def test_quiet(self, server):
        host = server(LIMITS + WRAPPER, modules=["fcgid"], alter=peak(application("fcgid", 3, 10)))

        assert not host.check(self.RULE).items

    def test_pages_that_hang_get_no_more_processes(self, server):
        alter = peak(application("fcgid", 8, mib=10), hits=[hit("fcgid-timeout"), hit("workers")])
        config = LIMITS + WRAPPER + "FcgidMaxProcessesPerClass 8\n"
        host = server(config, modules=["fcgid"], alter=alter)

        assert host.advise().diagnosis.bottleneck == "backend"
        assert not {"FcgidMaxProcessesPerClass", "MaxRequestWorkers"} & set(host.changes())

    def test_a_burst_that_outran_the_start_of_processes(self, server):
        alter = peak(application("fcgid", 20, mib=10), hits=[hit("workers")])
        host = server(LIMITS + WRAPPER, modules=["fcgid"], alter=alter)

        assert "the 20 processes (of 100, started too slowly)" in host.advise().diagnosis.sentence
        assert int(host.changes(self.RULE)["FcgidSpawnScoreUpLimit"]) >= 100

    def test_all_sites_together_must_fit(self, server):
        alter = peak(application("fcgid", 6, mib=60))
        host = server(sites(3), modules=["fcgid"], memory="2G", alter=alter)
        changes = host.changes(self.RULE, risky=False)

        assert list(changes) == ["FcgidMaxProcesses"]
        assert 20 <= int(changes["FcgidMaxProcesses"]) < 2048 / 60
        host.fix(self.RULE)

    def test_one_sites_limit_is_not_taken_for_the_pools(self, server):
        alter = peak(application("fcgid", 5, mib=10), hits=[hit("fcgid-processes"), hit("workers")])
        config = LIMITS + sites(60, "FcgidMaxProcessesPerClass 4\n")
        host = server(config, modules=["fcgid"], memory="8G", alter=alter)

        assert host.advise().diagnosis.bottleneck == "backend"
        assert "MaxRequestWorkers" not in host.changes()
        assert "mod_fcgid ran out" in host.check("backend-failures").items[0].finding.title


class TestOneSiteAmongSeveral:
    OWN = "FcgidMaxProcessesPerClass 4\n"
    SECOND = ((0, 1), *[(0, 2)] * 4)  # The main server is number 0.

    def test_only_its_own_line_rises_and_the_total_holds_memory(self, server):
        alter = peak(application("fcgid", 5, mib=40, owners=self.SECOND))
        host = server(LIMITS + sites(3, self.OWN), modules=["fcgid"], memory="2G", alter=alter)
        changes = host.changes("fcgid-sizing", risky=False)
        total, own = int(changes["FcgidMaxProcesses"]), int(changes["FcgidMaxProcessesPerClass"])

        assert "all 4 processes that one site may have" in host.advise().diagnosis.sentence
        assert 30 <= total < 2048 / 40
        assert own == int(total * 0.75)
        host.apply(only=("fcgid-sizing",))
        first, second, third = host.read(SITE).split("<VirtualHost")[1:]
        assert self.OWN in first
        assert self.OWN in third
        assert f"FcgidMaxProcessesPerClass {own}\n" in second

    def test_it_is_known_by_its_error_log(self, server):
        config = sites(3, self.OWN).replace("/1/public\n", "/1/public\nErrorLog /srv/1/error.log\n")
        refused = replace(hit("fcgid-processes"), file="/srv/1/error.log.1")
        alter = peak(application("fcgid", 3, mib=10), hits=[refused])
        host = server(LIMITS + config, modules=["fcgid"], alter=alter)
        host.apply(only=("fcgid-sizing",))

        assert host.read(SITE).count(self.OWN) == 2
        assert "FcgidMaxProcessesPerClass 112\n" in host.read(SITE).split("<VirtualHost")[2]

    def test_sites_under_their_limits_get_no_raise(self, server):
        alter = peak(application("fcgid", 5, mib=10, owners=((0, 1),) * 3 + ((0, 2),) * 2))

        assert not server(LIMITS + sites(3, self.OWN), modules=["fcgid"], alter=alter).changes()

    def test_no_gain_is_predicted_where_its_limit_stays(self, server):
        alter = logged(hit("fcgid-processes"), requests=traffic(40))
        advice = server(LIMITS + self.OWN + sites(5), modules=["fcgid"], alter=alter).advise()

        assert advice.diagnosis.bottleneck == "fcgid"
        assert not [x for x in advice.plan.decisions if x.target.name.startswith("Fcgid")]
        assert advice.prediction.recommended_per_s == advice.prediction.current_per_s

    def test_a_full_cpu_stops_it(self, server):
        alter = peak(application("fcgid", 5, mib=10, cpus=1.9, owners=self.SECOND))
        host = server(LIMITS + sites(3, self.OWN), modules=["fcgid"], alter=alter)

        assert not host.changes("fcgid-sizing")

    @pytest.mark.parametrize(
        ("hits", "owners"), [([QUEUE], ()), ([], ((0, -1), *[(1, -1)] * 3))], ids=["log", "count"]
    )
    def test_passenger(self, server, hits, owners):
        config = LIMITS + "PassengerMaxPoolSize 12\nPassengerMaxInstancesPerApp 3\n"
        alter = peak(application("passenger", 4, mib=20, programs=2, owners=owners), hits=hits)
        host = server(config, modules=["passenger"], memory="8G", alter=alter)

        assert host.changes("passenger-sizing", risky=False) == {
            "PassengerMaxInstancesPerApp": "112",
            "PassengerMaxPoolSize": "150",
        }


class TestProcessesThatProveNoPeak:
    def test_those_that_only_started_neither_fill_the_pool_nor_give_its_size(self, server):
        started = application("passenger", 6, mib=20, wake_ups=(12_000, *[20] * 5))
        large = replace(worker(200), pid=10, started_at=1)
        alter = peak(replace(started, processes=(large, *started.processes[1:])))
        advice = server(LIMITS, modules=["passenger"], alter=alter).advise()

        assert advice.diagnosis.bottleneck is None
        assert advice.budget.allocation("passenger").consumer.worker_bytes.value >= 200 * MIB

    @pytest.mark.parametrize("count", [1, 6])
    def test_one_for_each_application(self, server, count):
        alter = peak(application("passenger", count, programs=count))
        host = server(f"PassengerMaxPoolSize {count}\n", modules=["passenger"], alter=alter)

        assert not host.changes("passenger-sizing")


def test_options_for_one_program_are_named_as_unchecked(server):
    config = WRAPPER + "FcgidCmdOptions /usr/bin/php-cgi MaxProcesses 4\n"
    (unchecked,) = server(config, modules=["fcgid"], memory="64G").check("fcgid-sizing").unchecked

    assert f"FcgidCmdOptions ({SITE}:2)" in unchecked.reason


class TestPassengerSizing:
    RULE = "passenger-sizing"

    def test_fires(self, server):
        """A field report: the host swaps, since a Rails process is nearer 250 MB than 32."""
        host = server("PassengerMaxPoolSize 30\n", modules=["passenger"], memory="2G")
        (item,) = host.check(self.RULE).items

        assert item.severity is Severity.WARNING
        assert "250 MiB (assumed" in item.finding.why
        assert host.changes(self.RULE) == {"PassengerMaxPoolSize": "6"}
        host.fix(self.RULE)

    def test_quiet(self, server):
        host = server("PassengerMaxPoolSize 6\n", modules=["passenger"], memory="4G")

        assert not host.check(self.RULE).items

    def test_a_raise_leaves_processes_for_the_other_application(self, server):
        alter = peak(application("passenger", 6, mib=20, programs=2), hits=[QUEUE])
        host = server(LIMITS, modules=["passenger"], memory="8G", alter=alter)

        assert host.changes(self.RULE, risky=False) == {
            "PassengerMaxPoolSize": "150",
            "PassengerMaxInstancesPerApp": "112",
        }

    def test_idle_processes_of_another_application_fill_the_pool_too(self, server):
        owners, wake_ups = ((0, -1),) * 2 + ((1, -1),) * 4, (30,) * 2 + (3000,) * 4
        alter = peak(application("passenger", 6, programs=2, owners=owners, wake_ups=wake_ups))
        host = server(LIMITS, modules=["passenger"], alter=alter)

        assert int(host.changes(self.RULE)["PassengerMaxPoolSize"]) > 6

    def test_node_gets_no_process_for_each_request(self, server):
        alter = peak(application("passenger", 6, is_asynchronous=True), hits=[hit("workers")])

        assert not server(LIMITS, modules=["passenger"], alter=alter).changes(self.RULE)

    def test_an_application_is_found_beside_the_document_root(self, server):
        files = {"/srv/shop/config.ru": "", "/srv/shop/public/index.html": ""}
        host = server("DocumentRoot /srv/shop/public\n", modules=["passenger"], files=files)

        assert host.advise().budget.allocation("passenger").workers == 6


class TestTenantLimits:
    RULE = "tenant-limits"

    def host(self, server, programs):
        alter = peak(application("passenger", 6, mib=250, programs=programs), hits=[QUEUE])
        return server(LIMITS, modules=["passenger"], memory="2G", alter=alter)

    def test_fires(self, server):
        host = self.host(server, 2)

        assert host.changes(self.RULE) == {"PassengerMaxInstancesPerApp": "4"}
        assert not host.changes(self.RULE, risky=False)
        host.fix(self.RULE)

    def test_quiet(self, server):
        assert not self.host(server, 1).check(self.RULE).items
