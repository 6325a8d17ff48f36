import pytest

from tests.support.kernels import CONF, NO_PROC, contained, counters, is_quiet, linux

CLUSTER, RESERVE, PRESSURE = "vm.page-cluster", "vm.min_free_kbytes", "vm.vfs_cache_pressure"


class TestPageCluster:
    RULE = "page-cluster"

    @pytest.mark.parametrize(
        "line",
        [
            "vm/page-cluster = 20\n",
            "-vm.page-cluster=20",
            "\t/vm/page-cluster\t=\t0x14\r\n",
            "vm.page-cluster = 024 # octal\n",
        ],
    )
    def test_fires_in_any_spelling(self, server, line):
        host = linux(server, line)

        assert "4 GiB" in host.check(self.RULE).items[0].finding.why
        assert host.changes(self.RULE) == {CLUSTER: "3"}
        host.fix(self.RULE)
        assert is_quiet(host.check(self.RULE))

    def test_fires_on_the_live_value_after_its_line_was_commented_out(self, server):
        host = linux(server, f"#{CLUSTER}=20\n", {CLUSTER: 20})

        assert [x.path for x in host.fix(self.RULE).files] == ["/etc/sysctl.d/zz-tuner.conf"]
        (item,) = host.check(self.RULE).items
        assert item.finding.steps[0].endswith(f"sysctl -w {CLUSTER}=3")

    def test_fires_in_a_tree_without_a_kernel(self, server):
        linux(server, f"{CLUSTER}=20\n", NO_PROC, memory=None).fix(self.RULE)

    def test_fires_in_a_file_that_only_sysctl_p_reads(self, server):
        files = {"/run/systemd/system/x": "", "/etc/sysctl.d/10-a.conf": ""}
        host = linux(server, f"{CLUSTER}=20\n", {CLUSTER: 20}, files)

        host.fix(self.RULE)
        assert host.read(CONF).endswith(f"\n# {CLUSTER}=20\n")
        assert host.read("/etc/sysctl.d/zz-tuner.conf").endswith(f"\n{CLUSTER} = 3\n")

    def test_a_container_is_told_that_the_key_is_its_hosts(self, server):
        patch = linux(server, live={CLUSTER: 20}, alter=contained).patch(only=(self.RULE,))

        assert not patch.files
        assert "container's host" in patch.by_hand[0].reason

    @pytest.mark.parametrize("live", [{}, {CLUSTER: 0}, NO_PROC])
    def test_quiet(self, server, live):
        assert is_quiet(linux(server, live=live).check(self.RULE))


class TestMinFreeKbytes:
    RULE = "min-free-kbytes"

    def test_fires_on_a_small_machine(self, server):
        host = linux(server, f"{RESERVE}=204800\n", {RESERVE: 204800}, memory="1G")

        assert host.changes(self.RULE) == {RESERVE: "52428"}
        host.fix(self.RULE)

    def test_fires_after_failed_allocations(self, server):
        host = linux(server, memory="64G", alter=counters(allocation_failures=3))

        assert host.changes(self.RULE) == {RESERVE: "262144"}
        host.fix(self.RULE)
        assert is_quiet(host.check(self.RULE))

    def test_unknown_ram_is_unchecked_until_given(self, server):
        host = linux(server, f"{RESERVE}=204800\n", NO_PROC, memory=None)

        assert host.check(self.RULE).unchecked
        assert host.changes(self.RULE, memory_bytes=1 << 30)

    @pytest.mark.parametrize("options", [{"memory": "12G"}, {"memory": "1G", "alter": contained}])
    def test_quiet_on_a_large_machine_or_a_containers_host(self, server, options):
        assert is_quiet(linux(server, live={RESERVE: 204800}, **options).check(self.RULE))


class TestCachePressure:
    RULE = "cache-pressure"

    def test_fires_at_zero(self, server):
        host = linux(server, f"{PRESSURE}=0\n")

        assert host.changes(self.RULE) == {PRESSURE: "100"}
        assert host.changes(self.RULE, profile="static-mirror") == {PRESSURE: "50"}
        host.fix(self.RULE)

    def test_fires_for_a_mirror(self, server):
        linux(server).fix(self.RULE, profile="static-mirror")

    def test_quiet(self, server):
        assert is_quiet(linux(server).check(self.RULE))


def test_cache_pressure_is_a_share_of_its_denominator(server):
    live = {f"{PRESSURE}_denom": 10000, PRESSURE: 100}
    mirror = linux(server, live=live).changes("cache-pressure", profile="static-mirror")

    assert linux(server, f"{PRESSURE} = 0\n", live).changes("cache-pressure") == {PRESSURE: "10000"}
    assert not mirror
