"""Whatever a file holds, its reader gives a value or an Unknown."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.probe.machines import process, running
from tuner.model.process import Cgroup, ProcessMemory, Unit
from tuner.model.sysctl import Sysctls
from tuner.model.system import System
from tuner.model.unknown import Unknown
from tuner.probe.neighbours.scan import read_neighbours
from tuner.probe.runtimes.fpm.masters import read_fpms
from tuner.probe.system.cgroups import read_cgroup
from tuner.probe.system.machine import read_system
from tuner.probe.system.mounts import read_mounts
from tuner.probe.system.processes import read_limits, read_memory
from tuner.probe.system.sysctl.settings import read_sysctls
from tuner.probe.system.systemd.launch import Launch, read_unit_launch
from tuner.probe.system.systemd.units import read_unit

PUNCTUATION = [*"\n\n\n\r\t  =\"'\\$%{}[]()|&~!;#:,.-/*<>@\0", "\ufeff", "\u00b2", "\u0663"]
NUMBERS = ["0", "1", "-1", "1.5", "64M", "9" * 5000, "1e9", "max", "infinity", "15%", "0-3"]
SERVICES = ("mysqld", "postgres", "mongod", "redis-server", "irisdb", "nginx", "java")
ARGUMENTS = ("-f", "/f", "-D", "/", "-s/i/mgr", "@/f")
PROCESSES = [process(9 + n, name, name, *ARGUMENTS) for n, name in enumerate(SERVICES)]

# The reader, what it may return, its files, and words that lead into its branches.
READERS = {
    "system": (
        read_system,
        System,
        "/proc/meminfo /etc/os-release /proc/cpuinfo /sys/devices/system/cpu/online",
        "MemTotal: |SwapTotal: |SwapFree: | kB|PRETTY_NAME=|processor",
    ),
    "cgroup": (
        lambda host: read_cgroup(host, "self"),
        (Cgroup, Unknown, type(None)),
        "/proc/self/cgroup /proc/self/mountinfo /sys/fs/cgroup/memory.max /sys/fs/cgroup/cpu.max",
        "0::/\n|1:memory:/|..|1 0 0:1 / /sys/fs/cgroup rw - cgroup2 x rw\n",
    ),
    "process": (
        lambda host: read_memory(host, 7) or read_limits(host, 7),
        (ProcessMemory, Unknown),
        "/proc/7/status /proc/7/stat /proc/7/statm /proc/7/smaps /proc/7/limits",
        "VmRSS: 1 kB\n|Pss: | kB|Threads:|Max open files ",
    ),
    "sysctl": (
        read_sysctls,
        Sysctls,
        "/etc/sysctl.conf /etc/tuned/p/tuned.conf /proc/sys/vm/a",
        "vm.a=|\nvm.|[sysctl]\n|[main]\ninclude=|p|[variables]\n",
    ),
    "mounts": (
        lambda host: read_mounts(host, ["/a/b"], ["/a/../c"], None),
        (tuple, Unknown),
        "/etc/fstab /proc/self/mountinfo",
        "x / ext4 |/a /a none bind\n|\\040|\\000|1 1 0:1 / /a rw - x x rw\n|2 1 0:1 / / | - ",
    ),
    "unit": (
        lambda host: read_unit_launch(host, "a") and read_unit(host, "a"),
        (Unit, Launch, type(None)),
        "/etc/systemd/system/a.service /etc/systemd/system.conf /f",
        "[Service]\n|\nMemoryMax=|\nTasksMax=|\nExecStart=|\nEnvironment=|\nEnvironmentFile=/f\n|A",
    ),
    "php": (
        read_fpms,
        tuple,
        "/etc/php-fpm.conf /etc/php.ini",
        "[www]\n|\npm=dynamic\n|\npm.max_children=|\nlisten=|\ninclude=|\nmemory_limit=|$pool|on|"
        "\nphp_value[memory_limit]=|\nrequest_slowlog_timeout=|\nprefix=",
    ),
    "neighbours": (
        lambda host: read_neighbours(host, (), 1 << 30),
        tuple,
        "/etc/my.cnf /postgresql.conf /f /etc/redis.conf /i/iris.cpf /etc/nginx/nginx.conf",
        "[mysqld]\n|[config]\n|\nmax_connections=|\n!include |\ninclude |\nmaxmemory |cacheSizeGB:|"
        "\nglobals=|worker_processes |zone=a:|-Xmx|-XX:MaxRAMPercentage=",
    ),
}
FIXED = {
    "/usr/sbin/php-fpm": "",
    "/etc/tuned/active_profile": "p",
    "/etc/systemd/system/multi-user.target.wants/tuned.service": "",
}


@pytest.mark.parametrize("name", READERS)
@settings(max_examples=40)
@given(data=st.data())
def test_no_text_breaks_a_reader(tmp_path_factory, name, data):
    read, expected, paths, words = READERS[name]
    pieces = st.one_of(*(st.sampled_from(p) for p in (words.split("|"), PUNCTUATION, NUMBERS)))
    contents = st.lists(pieces.map(str.encode) | st.binary(max_size=2), max_size=30).map(b"".join)
    files = {path: data.draw(contents) for path in paths.split()}
    root = tmp_path_factory.getbasetemp() / f"fuzz-{name}"

    assert isinstance(read(running(root, {**FIXED, **files}, PROCESSES)), expected)
