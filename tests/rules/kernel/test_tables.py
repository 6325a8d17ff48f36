import pytest

from tests.support.kernels import CONF, NO_PROC, contained, freebsd, is_quiet, linux

COUNT, TABLE = "net.netfilter.nf_conntrack_count", "net.netfilter.nf_conntrack_max"
FILE_MAX = "fs.file-max"


def softnet(packets, drops):
    return {"/proc/net/softnet_stat": f"{packets:08x} {drops:08x} 00000000\n" * 2}


class TestNetdevBacklog:
    RULE = "netdev-backlog"

    @pytest.mark.parametrize(("speed", "wanted"), [(-1, "4096"), (25000, "16384")])
    def test_fires_on_drops(self, server, speed, wanted):
        files = {
            "/proc/net/route": "Iface\tDestination\neth0\t00000000\t0100000A\n",
            "/sys/class/net/eth0/device/vendor": "",
            "/sys/class/net/eth0/speed": f"{speed}\n",
        }
        host = linux(server, files=files | softnet(10**6, 250))

        assert "500 found" in host.check(self.RULE).items[0].finding.why
        assert host.changes(self.RULE) == {"net.core.netdev_max_backlog": wanted}
        host.fix(self.RULE)
        assert is_quiet(host.check(self.RULE))

    @pytest.mark.parametrize("files", [{}, softnet(1000, 3), softnet(10**9, 250)])
    def test_quiet(self, server, files):
        assert is_quiet(linux(server, files=files).check(self.RULE))


class TestConntrack:
    RULE = "conntrack"

    @pytest.mark.parametrize(
        ("count", "load", "wanted"), [(60000, None, 131072), (9, 27000, 262144)]
    )
    def test_fires(self, server, count, load, wanted):
        host = linux(server, live={COUNT: count, TABLE: 65536})

        assert host.changes(self.RULE, concurrency=load) == {TABLE: str(wanted)}
        host.fix(self.RULE, concurrency=load)

    @pytest.mark.parametrize("live", [{}, {COUNT: 0, TABLE: 1024}, {COUNT: 9, TABLE: 262144}])
    def test_quiet(self, server, live):
        assert is_quiet(linux(server, live=live).check(self.RULE, concurrency=27000))


class TestFileMax:
    RULE = "file-max"

    def test_fires_when_nearly_full(self, server, tmp_path):
        host = linux(server, live={"fs.file-nr": "390000 0 400000"})
        other = freebsd(tmp_path, {"kern.openfiles": 250000})

        assert host.changes(self.RULE) == {FILE_MAX: "1048576"}
        assert other.changes(self.RULE) == {"kern.maxfiles": "524288"}
        host.fix(self.RULE)

    @pytest.mark.parametrize(
        ("written", "live", "wanted"), [(65535, 65535, "419430"), (5049800, 2**63 - 1, None)]
    )
    def test_fires_on_a_reduction(self, server, written, live, wanted):
        host = linux(server, f"{FILE_MAX}={written}\n", {FILE_MAX: live})

        assert host.changes(self.RULE) == {FILE_MAX: wanted}
        host.fix(self.RULE)

    def test_a_figure_that_may_be_a_raise_is_reported_and_left(self, server):
        (item,) = linux(server, f"{FILE_MAX}=5049800\n", NO_PROC).check(self.RULE).items

        assert not item.decisions

    @pytest.mark.parametrize("value", [400000, 2097152, 2**63 - 1])
    def test_quiet(self, server, value):
        host = linux(server, f"{FILE_MAX}={value}\n", {FILE_MAX: value})

        assert is_quiet(host.check(self.RULE, concurrency=27000))


class TestSysctlUnknownKey:
    RULE = "sysctl-unknown-key"

    @pytest.mark.parametrize(
        ("key", "live"),
        [
            ("vm/lower_zone_protection", NO_PROC),
            ("sys/net/core/rmem_max", NO_PROC),
            ("/proc/sys/vm/swappiness", NO_PROC),
            ("vm.page_cluster", {}),
            ("net.ipv4.tcp_not_here", {}),
        ],
    )
    def test_fires(self, server, key, live):
        host = linux(server, f"{key} = 200\n", live)

        host.fix(self.RULE)
        assert host.read(CONF).endswith(f"\n# {key} = 200\n")

    @pytest.mark.parametrize(
        "options",
        [
            {"conf": "net.bridge.bridge-nf-call-iptables=0\nnet.nf_conntrack_max=9\n"},
            {"conf": "-vm.newer_key=1\n"},
            {"conf": "vm.dirty_ratio=10\n", "live": NO_PROC},
            {"conf": "net.core.dev_weight=64\n", "live": {"net.core.netdev_max_backlog": None}},
            {"files": {"/usr/lib/sysctl.d/50-default.conf": "vm.newer_key=1\n"}},
        ],
    )
    def test_quiet(self, server, options):
        assert is_quiet(linux(server, **options).check(self.RULE))


class TestSysctlIgnoredLine:
    RULE = "sysctl-ignored-line"

    @pytest.mark.parametrize(
        "line", ["echo 1 > /proc/sys/vm/x", "sysctl -w vm.swappiness=1", "vm.swappiness=low"]
    )
    def test_fires(self, server, line):
        (item,) = linux(server, f"# Mine.\n{line}\n").check(self.RULE).items

        assert str(item.finding.evidence[0]) == f"{CONF}:2"

    def test_quiet(self, server):
        assert is_quiet(linux(server, "; Mine.\n\nvm.swappiness = 10\r\n").check(self.RULE))


class TestSmt:
    RULE = "smt"

    def host(self, server, state, **options):
        return server(files={"/sys/devices/system/cpu/smt/control": f"{state}\n"}, **options)

    def test_fires_as_a_report_only(self, server):
        (item,) = self.host(server, "off").check(self.RULE, concurrency=100).items

        assert not item.decisions

    def test_quiet(self, server):
        assert is_quiet(self.host(server, "off").check(self.RULE))
        for host in (self.host(server, "notsupported"), self.host(server, "off", alter=contained)):
            assert is_quiet(host.check(self.RULE, concurrency=100))
