import pytest

from tests.support.advice import SITE
from tests.support.serving import ROOT
from tuner.advice.advise import advise
from tuner.formats.snapshot.store import dump_snapshot, load_snapshot
from tuner.model.options import Options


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
        "config",
        [
            "HostnameLookups Double\n",
            "HostnameLookups On\nSetEnvIf Remote_Host x ok\n",
            "HostnameLookups On\nRewriteCond %{REMOTE_HOST} bot$\nRewriteRule ^ - [F]\n",
            "HostnameLookups On\n<Files a>\nRequire expr %{REMOTE_HOST} == 'x'\n</Files>\n",
            "HostnameLookups On\n<If \"%{REMOTE_HOST} == 'x'\">\nRequire all denied\n</If>\n",
        ],
    )
    def test_risky_where_the_name_may_decide_something(self, server, config, tmp_path):
        facts = server(config, modules=["rewrite", "setenvif"]).subject().facts
        (tmp_path / "snapshot").write_text(dump_snapshot(facts))

        for each in (facts, load_snapshot(tmp_path / "snapshot")):
            plan = advise(each, Options(only=(self.RULE,))).plan
            assert plan.items[0].finding.risky
            assert not plan.decisions

    @pytest.mark.parametrize(("variable", "risky"), [("HOST", True), ("ADDR", False)])
    def test_an_htaccess_file_may_test_the_name(self, server, variable, risky):
        config = f"HostnameLookups On\n{ROOT}<Directory /srv>\nAllowOverride All\n</Directory>\n"
        files = {"/srv/www/.htaccess": f"RewriteCond %{{REMOTE_{variable}}} x\n"}

        assert server(config, files=files).check(self.RULE).items[0].finding.risky == risky

    def test_an_unresolved_value_is_unchecked(self, server):
        assert "DNS" in server("HostnameLookups ${DNS}\n").check(self.RULE).unchecked[0].reason
