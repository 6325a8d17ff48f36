import pytest

from tests.support.serving import found, is_quiet, vhost


class TestRequestTimeout:
    RULE = "request-timeout"

    def test_fires_as_risky(self, server):
        host = server("Timeout 3600\n")

        assert not host.check(self.RULE, risky=False).decisions
        assert host.changes(self.RULE) == {"Timeout": "300"}
        host.fix(self.RULE)

    def test_fires_on_a_unit_that_httpd_ignores(self, server):
        host = server("Timeout 5m\n")

        assert host.changes(self.RULE) == {"Timeout": "300"}
        host.fix(self.RULE)

    @pytest.mark.parametrize(
        ("config", "modules"),
        [
            ("Timeout 300\n", []),
            ("Timeout 3600\n", ["proxy"]),
            ("Timeout 3600\nProxyTimeout 9\n" + vhost("ProxyPass / ws://b/\n"), ["proxy"]),
            (vhost("Timeout 3600\n<Location />\nDav On\n</Location>\n"), ["dav"]),
        ],
    )
    def test_quiet(self, server, config, modules):
        assert is_quiet(server(config, modules=modules), self.RULE, profile="general")

    def test_quiet_for_cgi_scripts_outside_a_script_alias(self, server):
        host = server("Timeout 900\nAddHandler cgi-script .cgi\n", modules=["cgid", "mime"])

        assert is_quiet(host, self.RULE, profile="general")

    def test_quiet_for_long_requests(self, server):
        assert is_quiet(server("Timeout 900\n"), self.RULE, profile="api-gateway")


class TestSlowClients:
    RULE = "slow-clients"

    def test_fires(self, server):
        off = "RequestReadTimeout header=0\nRequestReadTimeout body=10\n"

        assert "a2enmod reqtimeout" in found(server(), self.RULE)[0].steps[0]
        assert found(server(off, modules=["reqtimeout"]), self.RULE)[0].evidence[0].line == 1

    def test_quiet(self, server):
        assert is_quiet(server(modules=["reqtimeout"]), self.RULE)
        assert is_quiet(server("RemoteIPHeader X-Forwarded-For\n"), self.RULE)
