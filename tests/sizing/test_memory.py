from dataclasses import replace

import pytest

from tests.support.advice import running, worker
from tuner.model.budget import APACHE, Basis
from tuner.model.neighbours import Neighbour
from tuner.model.process import Cgroup, CgroupLimit, Unit
from tuner.model.setting import Setting
from tuner.model.units import GIB, MIB


def beside(*neighbours):
    return lambda facts: replace(facts, neighbours=neighbours)


def ceiling(host, **options):
    return host.advise(**options).budget.allocation(APACHE).ceiling


def test_the_host_is_the_least_of_machine_cgroup_and_options(server):
    host = server(memory="126G", cpus=8, alter=running([], "1G"))

    assert host.advise().capacity.memory_bytes.value == GIB
    assert host.advise(memory_bytes=8 * GIB, cpus=64).capacity.memory_bytes.value == GIB
    assert host.advise(memory_bytes=512 * MIB).capacity.memory_bytes.value == 512 * MIB
    assert host.advise(cpus=64).capacity.cpus == 8


@pytest.mark.parametrize(("version", "size_bytes"), [(1, 4 * GIB), (2, GIB)])
def test_memory_high_binds_only_under_cgroup_v2(server, version, size_bytes):
    unit = Unit("apache2.service", (), {"MemoryHigh": Setting("MemoryHigh", "1G", str(GIB))})

    def alter(facts):
        apache = replace(facts.apache, unit=unit, starting_cgroup=Cgroup(version, "/"))
        return replace(facts, apache=apache)

    assert server(memory="4G", alter=alter).advise().capacity.memory_bytes.value == size_bytes


def test_a_neighbour_is_reserved_at_what_it_may_grow_to(server):
    database = Neighbour("MariaDB", "mysql", 100 * MIB, GIB, "innodb_buffer_pool_size")
    alone, shared = (
        server(mpm="prefork", php="mod_php", alter=alter) for alter in (None, beside(database))
    )

    assert ceiling(alone) - ceiling(shared) == 1024 // 32


def reserved(host, label):
    return next(x.size_bytes for x in host.advise().budget.limits[0].reserves if x.label == label)


def test_a_neighbour_without_a_known_limit_gets_room_to_grow(server):
    size = reserved(server(alter=beside(Neighbour("Redis", "redis", 300 * MIB))), "Redis")

    assert (size.value, size.basis) == (600 * MIB, Basis.ASSUMED)


def test_a_neighbour_cannot_outgrow_its_own_cgroup(server):
    java = Neighbour("Java", "java", MIB, 8 * GIB, memory_limits=(CgroupLimit("/java", GIB),))

    assert reserved(server(alter=beside(java)), "Java").value == GIB


def test_an_unrelated_process_does_not_eat_the_memory_option(server):
    builder = Neighbour("cc1plus", "other", 2 * GIB)
    alone, shared = (server(memory="16G", alter=alter) for alter in (None, beside(builder)))

    assert ceiling(alone, memory_bytes=GIB) == ceiling(shared, memory_bytes=GIB)
    assert ceiling(alone) > ceiling(shared)


def test_a_small_container_shows_the_typical_and_the_worst_worker(server):
    children = [worker(20)] * 6 + [worker(3, peak_mib=140)]
    host = server(mpm="prefork", php="mod_php", alter=running(children, "256M"))

    consumer = host.advise().budget.allocation(APACHE).consumer
    assert consumer.worker_bytes.value // MIB == 20
    assert consumer.worst_bytes.value == 140 * MIB


def test_a_heavy_minority_lifts_the_typical_size(server):
    children = [worker(10)] * 16 + [worker(100)] * 4
    host = server(mpm="prefork", php="mod_php", alter=running(children))

    assert host.advise().budget.allocation(APACHE).consumer.worker_bytes.value // MIB == 24


def test_small_workers_that_have_really_worked_are_a_measurement(server):
    host = server(mpm="prefork", php="mod_php", alter=running([worker(2, cpu_s=30)] * 5))

    assert host.advise().budget.allocation(APACHE).consumer.worker_bytes.basis is Basis.MEASURED
