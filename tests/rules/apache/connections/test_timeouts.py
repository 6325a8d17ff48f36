import pytest

from benchmarks import sites
from tests.support.serving import found, is_quiet, vhost

TLS = "<VirtualHost *:443>\nSSLEngine on\n</VirtualHost>\n"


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

    def test_fires_for_the_tls_handshake(self, server):
        package = "Package: apache2\nStatus: install ok installed\nVersion: 2.4.{}-1\n"
        host, old = (
            server(TLS, modules=["reqtimeout", "ssl"], files={"/var/lib/dpkg/status": text})
            for text in (package.format(62), package.format(38))
        )

        assert is_quiet(old, self.RULE)
        assert not host.advise(only=(self.RULE,)).plan.decisions
        assert b"RequestReadTimeout handshake=20-40" in host.fix(self.RULE).files[0].after

    def test_quiet_where_the_handshake_has_a_limit(self, server):
        own = TLS.replace("SSLEngine", "RequestReadTimeout handshake=5\nSSLEngine")

        assert is_quiet(server(own, modules=["reqtimeout", "ssl"]), self.RULE)


@pytest.mark.slow
def test_a_real_server_lets_go_of_a_stalled_handshake(sandbox):
    box = sandbox("event")
    sites.certificate(box)
    box.write("/etc/apache2/sites-enabled/tls.conf", vhost(f"{sites.TLS}\n", port=443))
    box.start()
    box.tuner("apply", "--yes", "--risky", "--only", "slow-clients")

    with box.socket() as client:
        client.settimeout(120)  # Debian's Timeout is 300.
        client.connect(("127.0.0.1", 443))
        client.send(b"\x16")

        assert len(client.makefile("rb").read()) < 100  # At most an alert, and then the end.
