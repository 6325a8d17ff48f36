import pytest

from tests.support.kernels import CONF, NO_PROC, counters, freebsd, is_quiet, linux, profile
from tuner.model.finding import Severity

RECYCLE, ORPHANS = "net.ipv4.tcp_tw_recycle", "net.ipv4.tcp_max_orphans"
WMEM, RMEM, RMEM_MAX = "net.ipv4.tcp_wmem", "net.ipv4.tcp_rmem", "net.core.rmem_max"
DISTANT = "client_mbit_s: 1000\nclient_rtt_ms: 100"


class TestSynCookies:
    RULE = "syn-cookies"

    @pytest.mark.parametrize("value", [0, 2])
    def test_fires(self, server, value):
        key = "net.ipv4.tcp_syncookies"

        assert linux(server, live={key: value}).changes(self.RULE) == {key: "1"}

    def test_a_running_2_is_not_kept_as_a_higher_value(self, server):
        key = "net.ipv4.tcp_syncookies"

        assert linux(server, f"{key}=0\n", {key: 2}).changes(self.RULE) == {key: "1"}

    def test_fires_on_freebsd(self, tmp_path):
        key = "net.inet.tcp.syncookies"

        assert freebsd(tmp_path, {key: 0}).changes(self.RULE) == {key: "1"}

    def test_quiet(self, server):
        assert is_quiet(linux(server).check(self.RULE))


class TestTcpTwRecycle:
    RULE = "tcp-tw-recycle"

    @pytest.mark.parametrize(
        ("live", "severity", "value"),
        [
            ({RECYCLE: 1}, Severity.CRITICAL, "0"),
            ({RECYCLE: 0}, Severity.WARNING, "0"),
            ({}, Severity.WARNING, None),
            (NO_PROC, Severity.WARNING, None),
        ],
    )
    def test_fires_and_is_critical_only_where_it_is_on(self, server, live, severity, value):
        host = linux(server, f"{RECYCLE}=1\n", live)

        assert [item.severity for item in host.check(self.RULE).items] == [severity]
        assert host.changes(self.RULE) == {RECYCLE: value}
        host.fix(self.RULE)

    def test_removing_it_does_not_uncover_an_earlier_line(self, server):
        line = f"{RECYCLE}=1\n"

        linux(server, line * 2, files={"/etc/sysctl.d/10-a.conf": line}).fix(self.RULE)

    @pytest.mark.parametrize("live", [{}, {RECYCLE: 0}, NO_PROC])
    def test_quiet(self, server, live):
        assert is_quiet(linux(server, f"{RECYCLE}=0\n", live).check(self.RULE))


class TestTcpKeepalive:
    RULE = "tcp-keepalive"

    def test_fires_for_long_requests(self, server, tmp_path):
        options = {"profile": "reverse-proxy"}

        assert linux(server).changes(self.RULE, **options) == {"net.ipv4.tcp_keepalive_time": "300"}
        assert freebsd(tmp_path).changes(self.RULE, **options) == {
            "net.inet.tcp.keepidle": "300000"
        }

    def test_quiet(self, server):
        short = linux(server, live={"net.ipv4.tcp_keepalive_time": 600})

        assert is_quiet(linux(server).check(self.RULE))
        assert is_quiet(short.check(self.RULE, profile="reverse-proxy"))


class TestTcpOrphans:
    RULE = "tcp-orphans"

    @pytest.mark.parametrize(
        ("live", "memory", "wanted"),
        [({}, "4G", "16384"), ({ORPHANS: 65536}, "4G", "65536"), (NO_PROC, None, "16384")],
    )
    def test_fires_and_never_goes_below_the_live_value(self, server, live, memory, wanted):
        host = linux(server, f"{ORPHANS}=1000\n", live, memory=memory)

        assert host.changes(self.RULE) == {ORPHANS: wanted}
        host.fix(self.RULE)

    def test_fires_when_nearly_full(self, server):
        host = linux(server, files={"/proc/net/sockstat": "TCP: inuse 9 orphan 15000 tw 4\n"})

        assert host.changes(self.RULE) == {ORPHANS: "32768"}
        host.fix(self.RULE)

    @pytest.mark.parametrize(("memory", "value"), [("120M", 512), ("4G", 16384), ("2048G", 262144)])
    def test_quiet_with_the_kernels_default(self, server, memory, value):
        assert is_quiet(linux(server, live={ORPHANS: value}, memory=memory).check(self.RULE))


class TestFinWait2:
    RULE = "fin-wait-2"

    def test_fires(self, server, tmp_path):
        key = "net.ipv4.tcp_fin_timeout"

        assert linux(server, f"{key}=3600\n").changes(self.RULE) == {key: "60"}
        assert freebsd(tmp_path).changes(self.RULE, concurrency=5000) == {
            "net.inet.tcp.fast_finwait2_recycle": "1"
        }

    def test_quiet(self, server):
        assert is_quiet(linux(server).check(self.RULE, concurrency=5000))


class TestSlowStartAfterIdle:
    RULE = "slow-start-after-idle"

    def test_fires_for_distant_clients(self, server, tmp_path):
        linux(server).fix(self.RULE, profile=profile(tmp_path, DISTANT))

    def test_quiet(self, server):
        closing = linux(server, config="KeepAlive Off\n")

        assert is_quiet(linux(server).check(self.RULE))
        assert is_quiet(closing.check(self.RULE, profile="static-mirror"))


class TestTcpBuffers:
    RULE = "tcp-buffers"

    def test_fires_on_32_kb_and_keeps_a_higher_live_limit(self, server):
        conf = f"{WMEM} = 4096 32768 32768\n{RMEM}=4096\t32768\t32768\n"
        host = linux(server, conf, {RMEM: "4096 131072 33554432"})

        assert host.changes(self.RULE) == {WMEM: "4096 32768 4194304", RMEM: "4096 32768 33554432"}
        host.fix(self.RULE)

    def test_fires_without_window_scaling(self, server):
        linux(server, "net.ipv4.tcp_window_scaling=0\n").fix(self.RULE)

    @pytest.mark.parametrize(
        ("options", "most"),
        [
            ({}, 32 << 20),
            ({"memory": "512M"}, 16 << 20),
            ({"conf": f"{WMEM}=4096 16384 32768"}, 32 << 20),
        ],
    )
    def test_fires_for_bandwidth_times_delay(self, server, tmp_path, options, most):
        host, chosen = linux(server, **options), profile(tmp_path, DISTANT)

        assert host.changes(self.RULE, profile=chosen) == {WMEM: f"4096 16384 {most}"}
        host.fix(self.RULE, profile=chosen)

    def test_freebsd_also_needs_its_cap_raised(self, tmp_path):
        assert freebsd(tmp_path / "host").changes(
            self.RULE, profile=profile(tmp_path, DISTANT)
        ) == {
            "kern.ipc.maxsockbuf": str(64 << 20),
            "net.inet.tcp.sendbuf_max": str(32 << 20),
        }

    def test_quiet_where_the_link_is_slower_than_the_client(self, server, tmp_path):
        host = linux(server, alter=counters(link_mbit_s=100))

        assert is_quiet(host.check(self.RULE, profile=profile(tmp_path, DISTANT)))

    def test_quiet_with_the_defaults(self, server):
        assert is_quiet(linux(server).check(self.RULE, profile="static-mirror"))


class TestSocketBuffers:
    RULE = "socket-buffers"

    def test_fires_on_a_small_value(self, server):
        host = linux(server, "net.core.wmem_default=32768\n")

        assert host.changes(self.RULE) == {"net.core.wmem_default": "212992"}
        host.fix(self.RULE)

    @pytest.mark.parametrize("live", [{"kernel.osrelease": "6.18.1"}, {RMEM_MAX: 4194304}])
    def test_fires_where_262144_is_a_reduction(self, server, live):
        host = linux(server, f"{RMEM_MAX}=262144\n", live)

        assert host.changes(self.RULE) == {RMEM_MAX: "4194304"}
        host.fix(self.RULE)

    def test_elsewhere_262144_is_reported_and_left(self, server):
        (item,) = linux(server, f"{RMEM_MAX}=262144\n").check(self.RULE).items

        assert not item.decisions
        assert item.finding.evidence[0].file == CONF

    def test_quiet_with_an_older_kernels_default(self, server):
        assert is_quiet(linux(server, live={RMEM_MAX: 124928}).check(self.RULE))


@pytest.mark.parametrize(
    ("release", "memory", "mib"), [("6.12.0", "8G", 6), ("6.16.0", "8G", 32), ("6.16.0", "2G", 16)]
)
def test_a_small_receive_buffer_goes_back_to_this_kernels_default(server, release, memory, mib):
    files, small = {"/proc/sys/kernel/osrelease": release}, "4096 32768 32768"
    host = linux(server, f"{RMEM} = {small}\n", {RMEM: small}, files, memory=memory)

    assert host.changes("tcp-buffers") == {RMEM: f"4096 32768 {mib << 20}"}
