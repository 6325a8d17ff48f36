import os

import pytest

from tests.probe.machines import copied, process, running, sample
from tests.support.trees import Link
from tuner.host.base import Hardware
from tuner.host.live import LiveHost
from tuner.model.process import Limits, ProcessMemory
from tuner.model.system import Swap
from tuner.model.units import GIB, KIB
from tuner.model.unknown import Unknown
from tuner.probe.system.machine import read_system
from tuner.probe.system.processes import read_limits, read_memory, read_service, shares_root

MEMINFO = "MemTotal: 2048 kB\nSwapTotal: 100 kB\nSwapFree: 60 kB\n"


def test_this_machine():
    system = read_system(LiveHost())

    assert system.memory_bytes == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert system.cpus == os.cpu_count()
    assert system.kernel == os.uname().release


def test_a_bare_tree_asks_for_the_options(tmp_path):
    system = read_system(copied(tmp_path, {}))

    assert (system.memory_bytes.remedy, system.cpus.remedy) == ("give --memory", "give --cpus")
    assert isinstance(system.swap, Unknown)
    assert isinstance(system.systemd, Unknown)


def test_without_proc_the_host_is_asked(tmp_path):
    host = running(tmp_path, {})
    host.hardware = lambda: Hardware("freebsd", "14.1", GIB, 4, 100, 10)

    system = read_system(host)
    service = read_service(host, process(5, "httpd", rss_bytes=9), [process(6, "httpd")])

    assert (system.os, system.memory_bytes, system.cpus) == ("freebsd", GIB, 4)
    assert (service.parent.rss_bytes, len(service.children), service.cgroup) == (9, 1, None)


@pytest.mark.parametrize(
    ("files", "field", "expected"),
    [
        ({"/sys/devices/system/cpu/online": "0-3,8,10-11\n"}, "cpus", 7),
        ({"/proc/swaps": "Filename\n/dev/zram0 partition"}, "swap", Swap(102400, 40960, True)),
        ({"/sys/module/zswap/parameters/enabled": "Y\n"}, "swap", Swap(102400, 40960, True)),
        ({"/sys/module/zswap/parameters/enabled": "N\n"}, "swap", Swap(102400, 40960, False)),
        ({"/sys/kernel/mm/transparent_hugepage/enabled": "a [b] c"}, "transparent_hugepages", "b"),
        ({"/sys/devices/system/cpu/smt/control": "off\n"}, "smt", "off"),
        ({"/run/.containerenv": ""}, "container", "podman"),
        ({"/proc/1/environ": "KEY=x\0container=lxc\0"}, "container", "lxc"),
        ({"/proc/1/cgroup": "3:memory:/kubepods/x/docker-1\n"}, "container", "kubernetes"),
        ({"/proc/1/cgroup": "0::/init.scope\n"}, "container", None),
        ({"/sbin/init": Link("/lib/systemd/systemd")}, "systemd", True),
        ({"/usr/lib/os-release": "\ufeffPRETTY_NAME='A B'\r\n"}, "distribution", "A B"),
        ({"/etc/os-release": "ID=freebsd"}, "os", "freebsd"),
    ],
)
def test_one_fact(tmp_path, files, field, expected):
    system = read_system(copied(tmp_path, {"/proc/meminfo": MEMINFO, **files}))

    assert getattr(system, field) == expected


@pytest.mark.parametrize(
    ("name", "path", "field", "expected"),
    [
        ("proc/procfs-meminfo", "/proc/meminfo", "memory_bytes", 15666184 * KIB),
        ("proc/meminfo-old-kernel", "/proc/meminfo", "memory_bytes", 61641404 * KIB),
        ("proc/node-meminfo", "/proc/meminfo", "swap", Swap(4194300 * KIB, 1038940 * KIB, False)),
        ("proc/procfs-cpuinfo", "/proc/cpuinfo", "cpus", 8),
        ("proc/cpuinfo-armv7", "/proc/cpuinfo", "cpus", 2),
        ("proc/cpuinfo-quad-socket", "/proc/cpuinfo", "cpus", 48),
        ("proc/procfs-stat", "/proc/stat", "cpus", 8),
        ("proc/procfs-swaps", "/proc/swaps", "swap", Swap(102400, 40960, False)),
        ("proc/util-linux-swaps", "/proc/swaps", "swap", Swap(102400, 40960, False)),
        ("os-release/centos", "/etc/os-release", "distribution", "CentOS Linux 7 (Core)"),
        ("os-release/ubuntu", "/etc/os-release", "distribution", "Ubuntu 18.04.5 LTS"),
    ],
)
def test_samples(shared, tmp_path, name, path, field, expected):
    host = copied(tmp_path, {"/proc/meminfo": MEMINFO, path: sample(shared, name)})

    assert getattr(read_system(host), field) == expected


@pytest.mark.parametrize("maps", ["smaps_rollup", "smaps"])
def test_process_samples(shared, tmp_path, maps):
    names = ("status", "stat", "limits", maps)
    host = copied(tmp_path, {f"/proc/7/{n}": sample(shared, f"proc/procfs-pid-{n}") for n in names})

    sizes_kib = (6716, 15548 + 14396 + 1940, 29944, 8028, 2092 + 660, 128)
    assert read_memory(host, 7) == ProcessMemory(7, *(KIB * size for size in sizes_kib), 1, 17.21)
    assert read_limits(host, 7) == Limits(2048, 4096, 62898)
    service = read_service(host, process(7, "httpd"), [process(8, "httpd")])
    assert (service.cpus_allowed, service.children) == (8, ())


def test_without_smaps_the_status_figures_remain(tmp_path):
    files = {
        "/proc/7/status": "VmRSS:\t400 kB\n",
        "/proc/7/statm": "500 100 75 0 0 0 0\n",
        "/proc/7/stat": "7 (a) b) S 1 1 1 0 0 0 0 0 0 0 150 50 0\n",
    }

    memory = read_memory(copied(tmp_path, files), 7)

    assert (memory.rss_bytes, memory.anon_bytes, memory.cpu_s) == (400 * KIB, 100 * KIB, 2.0)
    assert isinstance(memory.private_bytes, Unknown)


def test_a_zombie_has_gone(tmp_path):
    host = copied(tmp_path, {"/proc/7/status": "State:\tZ\n", "/proc/self/status": "VmRSS: 1 kB"})

    assert read_memory(host, 7) is None
    assert read_service(host, process(7, "httpd"), []) is None


@pytest.mark.parametrize(
    "maps", [{}, {"/proc/7/smaps_rollup": "Pss: 20 kB\nPrivate_Dirty: 0 kB\n"}]
)
def test_a_victim_of_the_oom_killer_has_gone_before_it_exits(tmp_path, maps):
    status = "VmHWM: 35184 kB\nVmRSS: 408 kB\nRssAnon: 0 kB\nVmSwap: 0 kB\n"

    assert read_memory(copied(tmp_path, {"/proc/7/status": status, **maps}), 7) is None


def test_another_root_is_told_from_mount_tables(tmp_path):
    roots = {"self": "8:1", 7: "8:1", 8: "0:55"}
    files = {f"/proc/{p}/mountinfo": f"1 0 {d} / / rw - x x rw\n" for p, d in roots.items()}
    host = copied(tmp_path, files)

    assert (shares_root(host, 7), shares_root(host, 8)) == (True, False)
