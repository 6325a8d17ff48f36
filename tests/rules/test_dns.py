import pytest

from tests.support.advice import SITE


class TestHostnameLookups:
    RULE = "hostname-lookups"

    @pytest.mark.parametrize(
        ("config", "lines"),
        [
            ("HostnameLookups On\n", [1]),
            ("HostnameLookups Off\nhostnamelookups on\n", [2]),
            (
                "<VirtualHost *>\n<Files a>\nHostnameLookups On\n</Files>\n</VirtualHost>\n",
                [3],
            ),
        ],
    )
    def test_fires_at_the_line_in_effect(self, server, config, lines):
        host = server(config)

        origins = [x.change.current.origin for x in host.check(self.RULE).decisions]
        assert [(origin.file, origin.line) for origin in origins] == [(SITE, n) for n in lines]
        host.fix(self.RULE)

    @pytest.mark.parametrize("config", ["", "HostnameLookups On\nHostnameLookups Off\n"])
    def test_quiet(self, server, config):
        assert not server(config).check(self.RULE).items

    @pytest.mark.parametrize(
        "config", ["HostnameLookups Double\n", "HostnameLookups On\nSetEnvIf Remote_Host x ok\n"]
    )
    def test_risky_where_the_name_may_decide_something(self, server, config):
        plan = server(config).check(self.RULE, risky=False)

        assert plan.items[0].finding.risky
        assert not plan.decisions

    def test_an_unresolved_value_is_unchecked(self, server):
        assert "DNS" in server("HostnameLookups ${DNS}\n").check(self.RULE).unchecked[0].reason
