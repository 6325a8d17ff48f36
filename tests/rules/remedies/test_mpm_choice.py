from tests.support.serving import found, is_quiet

PHP = "/usr/lib/apache2/modules/mod_php.so"


class TestMpmChoice:
    RULE = "mpm-choice"

    def test_fires_when_asked_for_more(self, server):
        (item,) = server(mpm="prefork").check(self.RULE).items

        assert item.command[-2:] == ("--with", self.RULE)
        assert item.finding.price
        assert not item.decisions

    def test_quiet(self, server):
        assert is_quiet(server(), self.RULE)
        assert is_quiet(server(mpm="prefork", modules=["ruid2"]), self.RULE)
        assert is_quiet(server(mpm="prefork", php="mod_php"), self.RULE, risky=False)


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
