from dataclasses import replace

import pytest

from tests.support.serving import found, is_quiet, profile, vhost


class TestKeepalive:
    RULE = "keepalive"

    @pytest.mark.parametrize(("mpm", "seconds"), [("prefork", "1"), ("worker", "2")])
    def test_fires_where_idle_connections_hold_workers(self, server, mpm, seconds):
        host = server(vhost("KeepAliveTimeout 15\n") + vhost("", "b"), mpm=mpm)

        assert [x.value for x in host.check(self.RULE).decisions] == [seconds, seconds]
        host.fix(self.RULE)

    def test_fires_where_event_has_it_off(self, server):
        host = server(vhost("KeepAlive Off\n"))

        assert host.changes(self.RULE) == {"KeepAlive": "On"}
        host.fix(self.RULE)

    @pytest.mark.parametrize(
        ("mpm", "config"),
        [
            ("event", "KeepAliveTimeout 15\n"),
            ("event", "KeepAlive Off\nRemoteIPHeader X-Forwarded-For\n"),
            ("prefork", "KeepAlive Off\n"),
            ("prefork", "KeepAliveTimeout 1500ms\n"),
            ("prefork", "RemoteIPHeader X-Forwarded-For\n"),
        ],
    )
    def test_quiet(self, server, mpm, config):
        assert is_quiet(server(config, mpm=mpm), self.RULE)


class TestKeepaliveRequests:
    RULE = "keepalive-requests"

    def test_fires(self, server):
        host = server(vhost("MaxKeepAliveRequests 5\n"))

        assert host.changes(self.RULE) == {"MaxKeepAliveRequests": "100"}
        host.fix(self.RULE)

    @pytest.mark.parametrize("limit", [0, 100, 1000])
    def test_quiet(self, server, limit):
        assert is_quiet(server(f"MaxKeepAliveRequests {limit}\n"), self.RULE)


class TestBalancerTimeout:
    RULE = "balancer-timeout"
    BALANCER = "balancer_idle_timeout_s: 60\n"

    def test_fires_on_stray_502s(self, server):
        host = server("KeepAliveTimeout 5\n" + vhost("KeepAliveTimeout 60\n") + vhost("", "b"))
        own = profile(host, self.BALANCER)

        assert [x.value for x in host.check(self.RULE, profile=own).decisions] == ["65", "65"]
        assert not host.advise(profile=own).plan.conflicts
        host.fix(self.RULE, profile=own)

    @pytest.mark.parametrize(("patch", "affordable"), [(6, False), (7, True)])
    def test_old_event_cannot_afford_it_over_tls(self, server, patch, affordable):
        def versioned(facts):
            config = replace(facts.apache.config, version=(2, 4, patch))
            return replace(facts, apache=replace(facts.apache, config=config))

        host = server(vhost("SSLEngine on\n", port=443), modules=["ssl"], alter=versioned)

        assert bool(host.changes(self.RULE, profile=profile(host, self.BALANCER))) == affordable

    def test_prefork_cannot_afford_it(self, server):
        host = server(mpm="prefork")
        own = profile(host, self.BALANCER)

        assert "event" in found(host, self.RULE, profile=own)[0].steps[0]
        assert "KeepAliveTimeout" not in host.changes(profile=own)

    def test_an_undeclared_balancer_is_unchecked(self, server):
        plan = server("RemoteIPHeader X-Forwarded-For\n").check(self.RULE)

        assert "balancer_idle_timeout_s" in plan.unchecked[0].reason

    def test_quiet(self, server):
        host = server("KeepAliveTimeout 61\n")

        assert is_quiet(host, self.RULE, profile=profile(host, self.BALANCER))
        assert is_quiet(server(), self.RULE)
