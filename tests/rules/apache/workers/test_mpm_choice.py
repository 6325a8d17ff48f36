from tests.support.serving import found, is_quiet

PHP = "/usr/lib/apache2/modules/mod_php.so"


class TestMpmChoice:
    RULE = "mpm-choice"

    def test_fires_briefly_until_asked(self, server):
        host = server("php_value memory_limit 1G\n", mpm="prefork", php="mod_php")

        assert not found(host, self.RULE, risky=False)[0].steps
        (finding,) = found(host, self.RULE)
        steps = " ".join(finding.steps)
        assert steps.index("PHP-FPM") < steps.index("SetHandler") < steps.index("mpm_event")
        assert finding.risky
        assert [origin.line for origin in finding.evidence] == [1]

    def test_quiet(self, server):
        assert is_quiet(server(), self.RULE)
        assert is_quiet(server(mpm="prefork", modules=["ruid2"]), self.RULE)
        assert is_quiet(server(mpm="worker"), self.RULE, risky=False)


class TestPhpThreadSafety:
    RULE = "php-thread-safety"

    def test_fires(self, server):
        host = server(php="mod_php", files={PHP: b"\x7fELF is not compiled to be threadsafe"})

        assert "event" in found(host, self.RULE)[0].title

    def test_a_missing_module_is_unchecked(self, server):
        assert PHP in server(php="mod_php").check(self.RULE).unchecked[0].reason

    def test_quiet(self, server):
        assert is_quiet(server(php="mod_php", files={PHP: b"\x7fELF"}), self.RULE)
        assert is_quiet(server(mpm="prefork", php="mod_php"), self.RULE)
