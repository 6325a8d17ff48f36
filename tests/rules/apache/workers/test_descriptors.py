from dataclasses import replace

import pytest

from tests.support.advice import Server
from tuner.model.finding import Severity


def sites(count):
    return "".join(
        f"<VirtualHost *:80>\nErrorLog /l/{n}.err\nCustomLog /l/{n}.log common\n</VirtualHost>\n"
        for n in range(count)
    )


class TestOpenFiles:
    RULE = "open-files"

    def test_fires_in_envvars_on_debian(self, server):
        host = server(sites(4200))

        assert host.check(self.RULE).items[0].severity is Severity.CRITICAL
        host.fix(self.RULE)
        assert host.read("/etc/apache2/envvars").endswith(
            "\nAPACHE_ULIMIT_MAX_FILES='ulimit -n 32768'\n"
        )

    def test_fires_in_a_unit_drop_in_where_systemd_starts_httpd(self, tmp_path):
        files = {
            "/etc/httpd/conf/httpd.conf": "LoadModule mpm_event_module m.so\n" + sites(500),
            "/usr/lib/systemd/system/httpd.service": "[Service]\nExecStart=/usr/sbin/httpd\n",
        }
        host = Server(tmp_path, files=files)
        for path in (tmp_path / "etc/apache2").iterdir():
            path.unlink()

        (file,) = host.fix(self.RULE).files
        assert file.path == "/etc/systemd/system/httpd.service.d/zz-tuner.conf"
        assert file.after.endswith(b"\nLimitNOFILE=4096\n")

    def test_asks_for_no_more_than_a_hard_limit_that_cannot_be_raised(self, server):
        def contained(facts):
            source = replace(facts.apache.open_files, ceiling=9000)
            return replace(facts, apache=replace(facts.apache, open_files=source))

        (item,) = server(sites(4600), alter=contained).check(self.RULE).items
        assert item.decisions[0].value == "9000"
        assert "raise it to 32768 from outside" in item.finding.steps[0]

    @pytest.mark.parametrize(
        ("mpm", "config", "wanted"),
        [
            ("event", "Protocols h2 http/1.1", ["8192"]),
            ("event", "Protocols h2\nH2MaxSessionStreams 10", []),
            (
                "event",
                "Protocols h2\n<VirtualHost *>\nH2MaxSessionStreams 200\n</VirtualHost>",
                ["16384"],
            ),
            ("event", "Protocols http/1.1", []),
            ("prefork", "Protocols h2", []),
        ],
    )
    def test_fires_for_the_streams_of_http2(self, server, mpm, config, wanted):
        files = {"/etc/apache2/envvars": "APACHE_ULIMIT_MAX_FILES='ulimit -n 1024'\n"}
        host = server(f"{config}\n", mpm=mpm, modules=["http2"], files=files)

        assert list(host.changes(self.RULE).values()) == wanted

    def test_quiet_with_http2_and_the_limit_of_debian(self, server):
        assert not server("Protocols h2\n", modules=["http2"]).check(self.RULE).items

    def test_quiet_with_room(self, server):
        plan = server(sites(100)).check(self.RULE)

        assert not plan.items
        assert not plan.unchecked
