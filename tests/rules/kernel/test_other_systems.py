"""Solaris, illumos and FreeBSD, on output written from their manuals."""

import re
import subprocess

import pytest

from tests.support.kernels import CONF, PASTED, freebsd, is_quiet, linux, profile, solaris
from tuner.subsystems.solaris import snippets

HASH_LINE = "set tcp:tcp_conn_hash_size=32768"


class TestSolarisListenQueue:
    RULE = "solaris-listen-queue"

    @pytest.mark.parametrize(
        ("tool", "command"),
        [
            ("ipadm", "ipadm set-prop -p _conn_req_max_q=1024 tcp"),
            ("ndd", "ndd -set /dev/tcp tcp_conn_req_max_q 1024"),
        ],
    )
    def test_fires_with_the_command_of_this_release(self, tmp_path, tool, command):
        host = solaris(tmp_path, tool)
        script = snippets(host.check(self.RULE))["tcp-settings.sh"]

        assert command in host.patch(only=(self.RULE,)).by_hand[0].reason
        assert script.startswith("#!/bin/sh\n")
        assert script.endswith(f"\n{command}\n")
        subprocess.run(["sh", "-n"], input=script, text=True, check=True)

    def test_fires_on_half_open_drops(self, tmp_path):
        host = solaris(tmp_path, half_open_drops=7, conn_req_max_q=1024)

        assert host.changes(self.RULE) == {"_conn_req_max_q0": "4096"}

    def test_without_either_tool_it_is_unchecked(self, tmp_path):
        assert solaris(tmp_path, tool=None).check(self.RULE).unchecked

    def test_quiet(self, server, tmp_path):
        assert is_quiet(solaris(tmp_path, conn_req_max_q=1024).check(self.RULE))
        assert is_quiet(linux(server).check(self.RULE))


class TestSolarisTcp:
    RULE = "solaris-tcp"

    def test_fires_on_the_old_guides_values(self, tmp_path):
        old = {"xmit_hiwat": 32768, "recv_hiwat": 32768, "slow_start_initial": 2}
        host = solaris(tmp_path, time_wait_interval=240000, **old)

        assert host.changes(self.RULE) == {
            "send_buf": "49152",
            "recv_buf": "128000",
            "_slow_start_initial": "4",
            "_time_wait_interval": "60000",
        }

    def test_fires_for_a_distant_client_within_the_cap(self, tmp_path):
        chosen = profile(tmp_path, "client_mbit_s: 1000\nclient_rtt_ms: 100")
        host = solaris(tmp_path / "host", xmit_hiwat=32768)

        assert host.changes(self.RULE, profile=chosen) == {"send_buf": "1048576"}

    @pytest.mark.parametrize("tool", ["ipadm", "ndd"])
    def test_quiet(self, tmp_path, tool):
        host = solaris(tmp_path, tool, fin_wait_2_flush_interval=675000)

        assert is_quiet(host.check(self.RULE, profile="static-mirror"))


class TestSolarisEtcSystem:
    RULE = "solaris-etc-system"

    def test_fires(self, tmp_path):
        host = solaris(tmp_path, files={"/etc/system": f"* Ours.\r\n{HASH_LINE}\r\n"})
        snippet = snippets(host.check(self.RULE))["etc-system.snippet"]

        assert "/etc/system:2" in snippet
        assert snippet.endswith(f"\n* {HASH_LINE}\n")

    def test_quiet(self, tmp_path):
        assert is_quiet(solaris(tmp_path, files={"/etc/system": f"*{HASH_LINE}"}).check(self.RULE))


class TestFreebsdListenQueue:
    RULE = "freebsd-listen-queue"

    def test_fires_in_sysctl_conf(self, tmp_path):
        (file,) = freebsd(tmp_path).patch(only=(self.RULE,), concurrency=3000).files

        assert file.path == CONF
        assert file.after.endswith(b"\nkern.ipc.soacceptqueue=4096\n")
        assert is_quiet(freebsd(tmp_path, files={CONF: file.after}).check(self.RULE))

    def test_quiet(self, tmp_path):
        assert is_quiet(freebsd(tmp_path, {"kern.ipc.soacceptqueue": 512}).check(self.RULE))


@pytest.mark.parametrize("make", [solaris, freebsd])
@pytest.mark.parametrize("options", [{}, {"profile": "static-mirror", "concurrency": 5000}])
def test_the_whole_advice_speaks_of_this_system_only(tmp_path, make, options):
    host = make(tmp_path, files={CONF: PASTED, "/etc/fstab": "/dev/ada0p2 / ufs rw 1 1\n"})
    advice = host.advise(risky=True, **options)
    plan = advice.plan
    said = [
        *(f"{x.finding.title} {x.finding.why} {x.finding.steps}" for x in plan.items),
        *(str(x) for x in advice.facts.unread),
        # Only Linux shows another process's limits, and the report says so.
        *(str(x) for x in plan.unchecked if x.rule != "open-files"),
        *(f"{x.target.kind} {x.target.name}" for x in plan.decisions),
    ]

    assert advice.facts.apache.layout.name == advice.facts.system.os == make.__name__
    assert advice.facts.apache.service
    assert not plan.conflicts
    assert "config-error" not in {item.rule.id for item in plan.items}
    assert not [x for x in said if re.search(r"/proc|cgroup|systemd|relatime|ipv4|\bvm\.", x)]
