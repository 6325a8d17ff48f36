from tests.diagnosis.scenes import hit
from tests.rules.runtimes.scenes import application, peak
from tuner.model.finding import Severity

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
