from dataclasses import replace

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

    def test_quiet_with_room(self, server):
        plan = server(sites(100)).check(self.RULE)

        assert not plan.items
        assert not plan.unchecked
