import pytest

from tests.diagnosis.scenes import logged, recorded, sample, traffic
from tests.support.serving import ROOT, found, is_quiet, vhost

OWNER_MATCH = ROOT + "<Directory /srv/www>\nOptions SymLinksIfOwnerMatch\n</Directory>\n"


def within(line):
    return f"<Location />\n{line}\n</Location>\n"


class TestSymlinkChecks:
    RULE = "symlink-checks"

    def test_fires_and_edits_nothing(self, server):
        (finding,) = found(server(OWNER_MATCH), self.RULE)

        assert (finding.risky, finding.changes, finding.evidence[0].line) == (True, (), 3)

    def test_quiet(self, server):
        tenants = OWNER_MATCH + vhost("") + vhost("DocumentRoot /srv/www/b\n", "b")

        assert is_quiet(server(ROOT), self.RULE)
        assert is_quiet(server(tenants), self.RULE)
        assert is_quiet(server(OWNER_MATCH), self.RULE, risky=False)
        assert is_quiet(server(OWNER_MATCH), self.RULE, profile="shared-hosting")


class TestHiddenDns:
    RULE = "hidden-dns"

    @pytest.mark.parametrize(
        "line",
        [
            "Require host a.test",
            "Require forward-dns a.test",
            "Deny from 10.1 .test",
            "Allow from localhost",
        ],
    )
    def test_fires(self, server, line):
        assert found(server(within(line)), self.RULE)[0].evidence[0].line == 2

    @pytest.mark.parametrize(("override", "count"), [("All", 1), ("None", 0)])
    def test_an_htaccess_file_counts_only_if_read(self, server, override, count):
        config = ROOT + f"<Directory /srv/www>\nAllowOverride {override}\n</Directory>\n"
        host = server(config, files={"/srv/www/a/.htaccess": "Require host a.test\n"})

        assert len(found(host, self.RULE)) == count

    @pytest.mark.parametrize(
        "line", ["Require local", "Require user host", "Allow from all env=x 10.0.0.0/8 ::1"]
    )
    def test_quiet(self, server, line):
        assert is_quiet(server(within(line)), self.RULE)


class TestLogLevel:
    RULE = "log-level"

    @pytest.mark.parametrize(
        ("level", "wanted"), [("debug", "warn"), ("info core:trace3", "info core:warn")]
    )
    def test_fires(self, server, level, wanted):
        host = server(f"LogLevel {level}\n")

        assert host.changes(self.RULE) == {"LogLevel": wanted}
        host.fix(self.RULE)

    def test_a_module_level_does_not_undo_an_earlier_line(self, server):
        host = server("LogLevel debug\nLogLevel core:warn\n")

        assert found(host, self.RULE)[0].evidence[0].line == 1

    @pytest.mark.parametrize("config", ["LogLevel info\n", "LogLevel core:debug\nLogLevel warn\n"])
    def test_quiet(self, server, config):
        assert is_quiet(server(config), self.RULE)


class TestAccessLogs:
    RULE = "access-logs"
    MANY = "".join(vhost(f"CustomLog /var/log/{n}.log common\n", n) for n in range(200))

    def test_fires_on_hundreds(self, server):
        assert "200" in found(server(self.MANY), self.RULE)[0].why

    def test_fires_on_a_network_filesystem(self, server):
        files = {"/etc/fstab": "nas:/logs /logs nfs defaults 0 0\n"}

        assert "nfs" in found(server("CustomLog /logs/a common\n", files=files), self.RULE)[0].why

    def test_quiet(self, server):
        assert is_quiet(server("CustomLog /var/log/a common\n"), self.RULE)
        assert is_quiet(server(self.MANY), self.RULE, profile="shared-hosting")


class TestBufferedLogs:
    RULE = "buffered-logs"
    FULL = sample((400, 400, 20), apache_cpus=1.9)

    def serving(self, rate, seen=FULL):
        with_log = logged(requests=traffic(rate, dynamic=False))
        with_recording = recorded(seen, seen)
        return lambda facts: with_recording(with_log(facts))

    def test_fires_and_is_risky(self, server):
        host = server(modules=["log_config"], alter=self.serving(10_000))

        assert host.changes(self.RULE) == {"BufferedLogs": "On"}
        assert "BufferedLogs" not in host.changes()
        host.fix(self.RULE)

    def test_quiet(self, server):
        idle = sample((400, 2, 0), apache_cpus=0.5)

        assert is_quiet(server(alter=self.serving(9_000)), self.RULE)
        assert is_quiet(server(alter=self.serving(10_000, idle)), self.RULE)
        assert is_quiet(server("BufferedLogs Off\n", alter=self.serving(10_000)), self.RULE)
