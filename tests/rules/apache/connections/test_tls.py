import pytest

from tests.support.serving import found, is_quiet, vhost

MODULES = ["ssl", "socache_shmcb"]
TLS = vhost("SSLEngine on\n", port=443)
CACHE = "SSLSessionCache shmcb:/run/ssl(512000)\nSSLSessionTickets off\n"


class TestTlsSessionCache:
    RULE = "tls-session-cache"

    @pytest.mark.parametrize("line", ["", "SSLSessionCache none\n", "SSLSessionCache dbm:/a\n"])
    def test_fires(self, server, line):
        host = server(line + TLS, modules=MODULES)

        assert host.changes(self.RULE) == {"SSLSessionCache": "shmcb:ssl_scache(512000)"}
        host.fix(self.RULE)

    def test_fires_on_a_cache_too_small(self, server):
        host = server(CACHE + TLS, modules=MODULES)

        assert host.changes(self.RULE, concurrency=5000) == {
            "SSLSessionCache": "shmcb:/run/ssl(2097152)"
        }
        assert all(x.minor for x in found(host, self.RULE, concurrency=5000))
        host.fix(self.RULE, concurrency=5000)

    @pytest.mark.parametrize("header", ["", "# Managed by Puppet\n"])
    def test_keeps_a_variable(self, server, header):
        config = header + "Define RUN /run\n" + CACHE.replace("/run", "${RUN}") + TLS
        host = server(config, modules=MODULES)

        (file,) = host.fix(self.RULE, concurrency=5000).files

        assert "SSLSessionCache shmcb:${RUN}/ssl(2097152)\n" in host.read(file.path)
        assert host.subject().facts.servers.main.setting("SSLSessionCache").value == (
            "shmcb:/run/ssl(2097152)"
        )

    def test_changes_nothing_without_the_module(self, server):
        (finding,) = found(server(TLS, modules=["ssl"]), self.RULE)

        assert not finding.changes
        assert "socache_shmcb" in finding.steps[0]

    @pytest.mark.parametrize("config", ["", CACHE + TLS, CACHE + "SSLSessionCache none\n" + TLS])
    def test_quiet(self, server, config):
        assert is_quiet(server(config, modules=MODULES), self.RULE)


class TestTlsSessionTimeout:
    RULE = "tls-session-timeout"

    @pytest.mark.parametrize(("seconds", "wanted"), [(5, "300"), (604800, "86400")])
    def test_fires(self, server, seconds, wanted):
        host = server(f"SSLSessionCacheTimeout {seconds}\n" + TLS, modules=MODULES)

        assert host.changes(self.RULE) == {"SSLSessionCacheTimeout": wanted}

    def test_quiet(self, server):
        assert is_quiet(server("SSLSessionCacheTimeout 300\n" + TLS, modules=MODULES), self.RULE)


class TestOcspStapling:
    RULE = "ocsp-stapling"

    def test_fires_without_its_cache(self, server):
        host = server("SSLUseStapling on\n" + TLS, modules=MODULES)

        assert host.check(self.RULE, risky=False).items[0].severity == "critical"
        assert b"SSLStaplingCache shmcb:" in host.fix(self.RULE).files[0].after

    def test_quiet_where_the_certificate_names_no_responder(self, server):
        files = {"/a.pem": "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"}
        config = vhost("SSLEngine on\nSSLCertificateFile /a.pem\n", port=443)

        assert is_quiet(server(config, modules=MODULES, files=files), self.RULE)
