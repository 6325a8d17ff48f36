import re
from pathlib import Path

import pytest

from tests.probe.machines import copied, running, sample
from tests.support.trees import Link
from tuner.host.live import LiveHost
from tuner.model.unknown import Unknown
from tuner.probe.system.sysctl.keys import proc_path
from tuner.probe.system.sysctl.settings import read_sysctls

KEY = "vm.swappiness"
FREEBSD = {"/etc/os-release": "ID=freebsd\n"}
OWN_PROFILE = "/etc/tuned/guest/tuned.conf"
TUNED = {
    "/etc/tuned/active_profile": "guest\n",
    "/usr/lib/tuned/base/tuned.conf": f"[sysctl]\n{KEY} = 10\nnet.core.somaxconn=>2048\n",
    "/usr/lib/tuned/guest/tuned.conf": f"[main]\ninclude=base\n[sysctl]\n{KEY} = 30 # why\n",
}


def setting(value):
    return f"{KEY} = {value}\n"


@pytest.mark.parametrize(
    ("files", "value", "shadows"),
    [
        ({"/etc/sysctl.d/1.conf": setting(1), "/usr/lib/sysctl.d/2.conf": setting(2)}, "2", ["1"]),
        ({"/etc/sysctl.d/1.conf": setting(1), "/run/sysctl.d/1.conf": setting(2)}, "1", []),
        ({"/etc/sysctl.d/100.conf": setting(1), "/etc/sysctl.d/99.conf": setting(2)}, "2", ["1"]),
        ({"/etc/sysctl.d/a.conf": setting(1), "/etc/sysctl.d/b.conf.bak": setting(2)}, "1", []),
        ({"/etc/sysctl.d/z.conf": setting(1), "/etc/sysctl.conf": setting(2)}, "2", ["1"]),
        ({"/etc/sysctl.conf": "-vm/swappiness\t=\t5"}, "5", []),
        ({"/etc/sysctl.conf": b"\xef\xbb\xbf# caf\xe9\r\n; x\r\nvm.swappiness=5\r\n"}, "5", []),
        (
            {"/etc/sysctl.conf": setting("5 # was 60"), "/etc/sysctl.conf.local": setting(6)},
            "5",
            [],
        ),
        (
            {
                **FREEBSD,
                "/etc/sysctl.conf": setting("5#x"),
                "/etc/sysctl.conf.local": setting('"6"'),
            },
            "6",
            ["5"],
        ),
        ({**TUNED, "/usr/lib/sysctl.d/z.conf": setting(1)}, "30", ["1", "10"]),
        ({**TUNED, "/etc/sysctl.d/a.conf": setting(1)}, "1", ["10", "30"]),
        (
            {
                **TUNED,
                "/etc/sysctl.conf": setting(1),
                "/etc/tuned/tuned-main.conf": "reapply_sysctl = 0",
            },
            "30",
            ["1", "10"],
        ),
        (
            {
                **TUNED,
                OWN_PROFILE: f"[main]\ninclude=guest\n[sysctl]\nreplace=1\n{KEY}=4",
            },
            "4",
            [],
        ),
        (
            {
                **TUNED,
                OWN_PROFILE: f"[variables]\nn=4\n[x]\ntype=sysctl\n{KEY}=${{n}}",
            },
            "4",
            [],
        ),
    ],
)
def test_precedence(tmp_path, files, value, shadows):
    found = read_sysctls(copied(tmp_path, files)).persisted[KEY]

    assert (found.effective, [lost.value for lost in found.shadows]) == (value, shadows)


def test_a_link_to_dev_null_masks(tmp_path):
    files = {"/etc/sysctl.d/a.conf": Link("/dev/null"), "/usr/lib/sysctl.d/a.conf": setting(1)}

    sysctls = read_sysctls(copied(tmp_path, files))

    assert (sysctls.persisted, sysctls.unread) == ({}, ())


def test_systemd_reads_sysctl_conf_only_through_its_link(tmp_path):
    files = {
        "/run/systemd/system/x": "",
        "/etc/sysctl.conf": setting(1),
        "/etc/sysctl.d/z.conf": setting(2),
    }
    link = {"/etc/sysctl.d/99-sysctl.conf": Link("../sysctl.conf")}

    linked = read_sysctls(copied(tmp_path / "a", {**files, **link}))
    unlinked = read_sysctls(copied(tmp_path / "b", files))

    assert str(linked.persisted[KEY].shadows[0].origin) == "/etc/sysctl.d/99-sysctl.conf:1"
    assert (linked.persisted[KEY].value, linked.problems) == ("2", ())
    assert unlinked.persisted[KEY].shadows == ()
    assert [str(problem.origin) for problem in unlinked.problems] == ["/etc/sysctl.conf:1"]


@pytest.mark.parametrize(
    "text", ["vm.swappiness 5", "\ufeffvm.swappiness=5", 'vm.swappiness = "5"']
)
def test_a_line_that_a_boot_ignores_is_a_problem(tmp_path, text):
    sysctls = read_sysctls(copied(tmp_path, {"/etc/sysctl.conf": text}))

    assert (sysctls.persisted, [p.origin.line for p in sysctls.problems]) == ({}, [1])


def test_bare_carriage_returns_are_named(tmp_path):
    sysctls = read_sysctls(copied(tmp_path, {"/etc/sysctl.conf": "# note\rvm.swappiness=5\r"}))

    assert "carriage returns" in sysctls.unread[0].reason


def test_globs_yield_to_explicit_and_excluded_keys(tmp_path):
    files = {f"/proc/sys/vm/dirty_{name}": "0\n" for name in "abc"}
    files["/etc/sysctl.conf"] = "vm.dirty_a = 1\nvm.dirty_* = 2\n-vm.dirty_b\n"

    persisted = read_sysctls(copied(tmp_path, files)).persisted

    assert {key: s.value for key, s in persisted.items()} == {"vm.dirty_a": "1", "vm.dirty_c": "2"}


@pytest.mark.parametrize(("before", "expected"), [("128", "2048"), ("4096", "4096")])
def test_tuned_only_raises_to_its_floor(tmp_path, before, expected):
    files = {**TUNED, "/usr/lib/sysctl.d/a.conf": f"net.core.somaxconn={before}"}

    assert (
        read_sysctls(copied(tmp_path, files)).persisted["net.core.somaxconn"].effective == expected
    )


MAIN = "/etc/tuned/tuned-main.conf"
LATE = {"/opt/late/tuned.conf": f"[sysctl]\n{KEY} = 7\n"}


@pytest.mark.parametrize(
    ("files", "value"),
    [
        (
            {
                **LATE,
                "/etc/tuned/post_loaded_profile": "late\n",
                MAIN: "profile_dirs = /usr/lib/tuned, /opt\n",
            },
            "7",
        ),
        ({"/etc/sysctl.d/a.conf": setting(1), MAIN: "reapply_sysctl_exclude = fs.*; vm.*"}, "30"),
        ({"/etc/sysctl.d/a.conf": setting(1), "/run/sysctl.d/a.conf": setting(2)}, "2"),
        (
            {
                "/usr/lib/sysctl.d/a.conf": setting(1),
                OWN_PROFILE: f"[main]\ninclude=base\n[sysctl]\n{KEY}=>5\n",
            },
            "5",
        ),
        (
            {
                "/etc/sysctl.d/a.conf": setting(1),
                "/usr/lib/sysctl.d/b.conf": setting(2),
                OWN_PROFILE: "[cpu]\ngovernor=performance\n",
            },
            "2",
        ),
    ],
    ids=["post-loaded", "excluded", "run-first", "bound-replaces", "no-sysctl-section"],
)
def test_tuned_leaves_what_its_daemon_would(tmp_path, files, value):
    assert read_sysctls(copied(tmp_path, {**TUNED, **files})).persisted[KEY].effective == value


def test_a_stopped_and_disabled_tuned_sets_nothing(tmp_path):
    assert read_sysctls(running(tmp_path, TUNED)).persisted == {}


def test_secrets_and_names_are_left_out(tmp_path):
    secrets = {
        "net.ipv4.tcp_fastopen_key": "73571",
        "net.ipv6.conf.all.stable_secret": "73571::1",
        "kernel.hostname": "73571",
        "kernel.core_pattern": "|/bin/send 73571",
        "kernel.modprobe": "/73571",
    }
    files = {proc_path(key): value for key, value in secrets.items()}
    files["/etc/sysctl.conf"] = "".join(f"{key}={value}\n" for key, value in secrets.items())

    assert "73571" not in repr(read_sysctls(copied(tmp_path, files)))


def test_this_kernel_is_read_without_side_effects():
    opened = []

    class Watched(LiveHost):
        def read_bytes(self, path, **options):
            opened.append(path)
            return super().read_bytes(path, **options)

    sysctls = read_sysctls(Watched())

    assert (
        sysctls.running("net.ipv4.tcp_rmem").split(" ")
        == Path("/proc/sys/net/ipv4/tcp_rmem").read_text().split()
    )
    assert sysctls.running("vm.lower_zone_protection") is None
    assert [path for path in opened if re.search("stat_refresh|_key$|binfmt|/conf/", path)] == []


@pytest.mark.parametrize(
    ("name", "count", "key", "value"),
    [
        ("augeas", 5, "net.ipv4.conf.default.rp_filter", "1"),
        ("casjay", 20, "kernel.printk", "3 4 1 3"),
        ("fastpress", 1, "net.core.somaxconn", "4096"),
    ],
)
def test_file_samples(shared, tmp_path, name, count, key, value):
    files = {"/etc/sysctl.conf": sample(shared, f"sysctl/{name}-sysctl.conf")}

    sysctls = read_sysctls(copied(tmp_path, files))

    assert (len(sysctls.persisted), sysctls.persisted[key].value) == (count, value)
    assert sysctls.problems == ()
    assert isinstance(sysctls.live, Unknown)


@pytest.mark.parametrize("name", ["centos7", "ubuntu18"])
def test_kernel_samples(shared, tmp_path, name):
    listing = sample(shared, f"sysctl/{name}-sysctl-a.txt").decode()
    values = dict(re.findall(r"^(\S+) = ?(.*)", listing, re.M))

    live = read_sysctls(copied(tmp_path, {proc_path(k): v for k, v in values.items()})).live

    for key in (KEY, "fs.file-nr", "kernel.pid_max", "net.ipv4.tcp_congestion_control"):
        assert live[key].split() == values[key].split()
    assert not any(re.search(r"\.(conf|neigh|route)\.|_key$", key) for key in live)
