import pytest

from tests.probe.machines import copied, running, sample
from tuner.model.process import Cgroup, CgroupLimit
from tuner.model.unknown import Unknown
from tuner.probe.system.cgroups import controller_directory, read_cgroup

V2_MOUNT = "30 1 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"


def machine(root, membership, mounts, files):
    inside = {f"/sys/fs/cgroup/{name}": text for name, text in files.items()}
    proc = {"/proc/7/cgroup": membership, "/proc/self/mountinfo": mounts}
    return running(root, {**proc, "/sys/devices/system/cpu/online": "0-7\n", **inside})


def test_v2_takes_every_ancestor(tmp_path):
    files = {
        "a/memory.max": "1000\n",
        "a/pids.max": "50\n",
        "a/cpu.max": "150000 100000\n",
        "a/b/memory.max": "max\n",
        "a/b/c/memory.max": "3000\n",
        "a/b/c/memory.high": "2000\n",
        "a/b/c/pids.max": "4915\n",
        "a/b/c/cpuset.cpus.effective": "0-1\n",
    }
    host = machine(tmp_path, "0::/a/b/c\n", V2_MOUNT, files)

    limits = (CgroupLimit("/a/b/c", 2000), CgroupLimit("/a", 1000))
    assert read_cgroup(host, 7) == Cgroup(2, "/a/b/c", limits, 1.5, CgroupLimit("/a", 50))
    assert controller_directory(host, 7, "cpu") == "/sys/fs/cgroup/a/b/c"


def test_the_root_of_a_namespace_has_limits(tmp_path):
    host = machine(
        tmp_path, "0::/\n", V2_MOUNT, {"memory.max": "512", "cpuset.cpus.effective": "0-7"}
    )

    assert read_cgroup(host, 7) == Cgroup(2, "/", (CgroupLimit("/", 512),), cpus=None)


def test_a_cgroup_outside_the_namespace_is_unknown(tmp_path):
    host = machine(tmp_path, "0::/../other\n", V2_MOUNT, {"memory.max": "512\n"})

    assert isinstance(read_cgroup(host, 7), Unknown)
    assert controller_directory(host, 7, "memory") is None


@pytest.mark.parametrize(
    ("parent", "in_force", "expected"),
    [
        pytest.param(900, 700, [("/d/c", 900), ("/d/..", 700)], id="hidden ancestor"),
        pytest.param(900, 900, [("/d/c", 900)], id="own"),
        pytest.param(100, 900, [("/d/c", 900)], id="no hierarchy"),
    ],
)
def test_v1_hierarchical_limit(tmp_path, parent, in_force, expected):
    files = {
        "memory/memory.limit_in_bytes": "100" if parent == 100 else str(2**63 - 4096),
        "memory/c/memory.limit_in_bytes": "900",
        "memory/c/memory.stat": f"cache 1\nhierarchical_memory_limit {in_force}\n",
    }
    mounts = "8 5 0:7 /d /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"

    cgroup = read_cgroup(machine(tmp_path, "3:memory:/d/c\n", mounts, files), 7)

    assert cgroup == Cgroup(1, "/d/c", tuple(CgroupLimit(*limit) for limit in expected))


def test_absent_is_not_unknown(tmp_path):
    assert read_cgroup(running(tmp_path, {}), "self") is None
    assert isinstance(read_cgroup(copied(tmp_path, {}), "self"), Unknown)


def test_a_partial_copy_is_read_from_the_usual_place(tmp_path):
    host = copied(tmp_path, {"/sys/fs/cgroup/memory.max": "512\r\n"})

    assert read_cgroup(host, "self").memory_limits == (CgroupLimit("/", 512),)


@pytest.mark.parametrize(("quota", "cpus"), [("v2-cpu.max", 2.5), ("v2-unlimited-cpu.max", None)])
def test_v2_samples(shared, tmp_path, quota, cpus):
    names = {"cpu.max": quota, "memory.max": "docker-v2-memory.max"}
    names["memory.high"] = "docker-v2-memory.high"
    files = {f"Example/{to}": sample(shared, f"cgroup/{name}") for to, name in names.items()}
    proc = (sample(shared, f"cgroup/v2-{name}") for name in ("self-cgroup", "mountinfo"))

    assert read_cgroup(machine(tmp_path, *proc, files), 7) == Cgroup(2, "/Example", (), cpus)


@pytest.mark.parametrize(
    ("table", "below", "quota", "cpuset", "cpus"),
    [
        ("v1", "", "v1", False, 6.0),
        ("v1", "", "v1", True, 4.0),
        ("hybrid", "/docker", "v1", False, 6.0),
        ("hybrid", "/docker", "v1-unlimited", False, None),
    ],
)
def test_v1_samples(shared, tmp_path, table, below, quota, cpuset, cpus):
    names = {
        f"cpu,cpuacct{below}/cpu.cfs_quota_us": f"{quota}-cpu.cfs_quota_us",
        f"cpu,cpuacct{below}/cpu.cfs_period_us": "v1-cpu.cfs_period_us",
        f"memory{below}/large/memory.limit_in_bytes": "docker-v1-memory.limit_in_bytes",
        f"memory{below}/large/memory.stat": "docker-v1-memory.stat",
        **({"cpuset/cpuset.cpus": "docker-v1-cpuset.cpus"} if cpuset else {}),
    }
    files = {to: sample(shared, f"cgroup/{name}") for to, name in names.items()}
    membership = sample(shared, "cgroup/v1-self-cgroup") + b"0::/\n"
    host = machine(tmp_path, membership, sample(shared, f"cgroup/{table}-mountinfo"), files)

    assert read_cgroup(host, 7) == Cgroup(1, "/docker/large", (), cpus)
    assert controller_directory(host, 7, "memory") == f"/sys/fs/cgroup/memory{below}/large"
