import pytest

from tests.support.serving import found, is_quiet, vhost

H2 = "Protocols h2 http/1.1\n"
TLS = vhost("SSLEngine on\n", port=443)


class TestHttp2:
    RULE = "http2"

    def test_fires_under_prefork_and_names_the_remedy(self, server):
        (finding,) = found(server(H2, mpm="prefork"), self.RULE)

        move, enable = finding.steps
        assert "prefork" in finding.title
        assert "--with mpm-choice" in move
        assert "a2enmod http2" in enable

    def test_fires_without_the_module(self, server):
        assert "a2enmod http2" in found(server(H2), self.RULE)[0].steps[0]

    def test_fires_on_the_wrong_order(self, server):
        host = server("Protocols http/1.1 h2\n", modules=["http2"])

        assert "preferred" in found(host, self.RULE)[0].title

    def test_offered_for_tls_when_asked(self, server):
        host = server(TLS, modules=["http2", "ssl"])

        assert is_quiet(host, self.RULE, risky=False)
        assert host.changes(self.RULE) == {"Protocols": "h2 http/1.1"}
        host.fix(self.RULE)

    @pytest.mark.parametrize("config", ["", H2 + TLS, "Protocols http/1.1\n" + TLS])
    def test_quiet(self, server, config):
        assert is_quiet(server(config, modules=["http2", "ssl"]), self.RULE)


class TestServerPush:
    RULE = "server-push"

    @pytest.mark.parametrize("config", ["H2Push on\n", vhost("H2PushResource /a.css\n")])
    def test_fires(self, server, config):
        host = server(config, modules=["http2"])

        assert host.changes(self.RULE) == {"H2Push": "Off"}
        host.fix(self.RULE)

    def test_quiet(self, server):
        assert is_quiet(server(H2, modules=["http2"]), self.RULE)


class TestEarlyHints:
    RULE = "early-hints"

    def test_fires(self, server):
        host = server(vhost("H2PushResource /a.css\n"), modules=["http2"])

        assert host.changes(self.RULE) == {"H2EarlyHints": "On"}
        host.fix(self.RULE)

    @pytest.mark.parametrize("config", [H2, "H2EarlyHints off\n" + vhost("H2PushResource /a\n")])
    def test_quiet(self, server, config):
        assert is_quiet(server(config, modules=["http2"]), self.RULE)
