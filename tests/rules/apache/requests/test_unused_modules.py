import pytest

from tests.support.serving import ROOT, found, is_quiet

OVERRIDES = ROOT + "<Directory /srv/www>\nAllowOverride All\n</Directory>\n"


class TestUnusedModules:
    RULE = "unused-modules"

    def test_fires_only_when_asked(self, server):
        host = server(modules=["dav", "dav_fs", "rewrite"])

        assert found(host, self.RULE)[0].steps == ("Run `a2dismod dav_fs dav`.",)
        assert is_quiet(host, self.RULE, risky=False)

    @pytest.mark.parametrize(
        ("config", "files"),
        [
            ("CheckSpelling On\n", {}),
            ("<IfModule !mod_speling.c>\nTimeout 9\n</IfModule>\n", {}),
            (OVERRIDES, {"/srv/www/a/.htaccess": "CheckSpelling On\n"}),
            (OVERRIDES, {}),  # The tree cannot be searched.
        ],
    )
    def test_quiet(self, server, config, files):
        assert is_quiet(server(config, modules=["speling"], files=files), self.RULE)

    def test_quiet_where_another_module_may_need_it(self, server):
        assert is_quiet(server(modules=["dav", "dav_svn"]), self.RULE)
