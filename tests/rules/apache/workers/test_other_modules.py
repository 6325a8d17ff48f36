import pytest

from tests.support.serving import is_quiet


class TestOtherModules:
    RULE = "other-modules"

    @pytest.mark.parametrize(
        ("module", "config", "words"),
        [
            ("perl", "", "mod_perl runs an interpreter"),
            ("jk", "", "mod_jk holds a worker"),
            ("pagespeed", "", "mod_pagespeed"),
            ("ratelimit", "SetOutputFilter RATE_LIMIT\n", "mod_ratelimit holds a worker"),
            ("homemade", "", "mod_homemade"),
        ],
    )
    def test_fires_under_could_not_check(self, server, module, config, words):
        (note,) = server(config, modules=[module]).check(self.RULE).unchecked

        assert words in note.reason

    def test_quiet(self, server):
        modules = ["ssl", "lua", "ratelimit", "systemd", "rpaf", "authnz_pam", "wsgi"]

        assert is_quiet(server(modules=modules, php="mod_php", mpm="prefork"), self.RULE)
