import pytest


@pytest.fixture
def pinning(tmp_path):
    def write(text):
        (tmp_path / "own.yaml").write_text(f"pin:\n  {text}\n")
        return {"profile": str(tmp_path / "own.yaml")}

    return write


class TestPinned:
    RULE = "pinned"

    def test_fires_with_the_values_that_depend_on_the_pin(self, server, pinning):
        host, profile = server(), pinning("apache: {MaxRequestWorkers: 1010}")

        assert host.changes(**profile)["MaxRequestWorkers"] == "1010"
        host.apply(**profile)
        assert host.subject().facts.servers.clamps() == ()
        assert not host.advise(**profile).plan.decisions

    def test_a_pinned_pool_keeps_a_valid_set(self, server, pinning):
        host, profile = server(php="fpm"), pinning("php-fpm: {www: {pm.max_children: 2}}")

        assert host.changes(**profile) == {"pm.max_children": "2", "pm.max_spare_servers": "2"}

    def test_overrules_a_rule_visibly(self, server, pinning):
        host = server(mpm="prefork")

        plan = host.advise(**pinning("apache: {KeepAliveTimeout: 5}")).plan
        assert not plan.decisions
        assert [x.overruled for x in plan.items if x.overruled] == [
            "the profile pins KeepAliveTimeout"
        ]

    def test_warns_above_the_memory_ceiling(self, server, pinning):
        host = server(mpm="prefork", php="mod_php", memory="1G")

        plan = host.check(self.RULE, **pinning("apache: {MaxRequestWorkers: 256}"))
        assert "above the memory ceiling" in plan.items[0].finding.title

    def test_quiet_when_the_pins_hold(self, server, pinning):
        assert not server().check(self.RULE, **pinning("sysctl: {vm.swappiness: 60}")).items
