from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from tuner.model.budget import Basis, Consumer, Figure, Limit
from tuner.model.units import MIB
from tuner.sizing.share import is_exhausted, share


def limit(key, mib):
    return Limit(key, key, Figure(mib * MIB, Basis.MEASURED, ""), (), mib * MIB // 20)


def consumer(key, mib, current, wanted=0, limits=("ram",), step=1):
    size = Figure(int(mib * MIB), Basis.MEASURED, "")
    return Consumer(key, key, size, current, frozenset(limits), step == 1, wanted=wanted, step=step)


@st.composite
def hosts(draw):
    limits = [limit("ram", draw(st.integers(64, 65536))), limit("cg", draw(st.integers(64, 4096)))]
    consumers = [
        consumer(
            str(n),
            draw(st.floats(0.1, 200)),
            draw(st.integers(1, 600)),
            draw(st.integers(0, 6000)),
            draw(st.sampled_from([("ram",), ("ram", "cg")])),
            draw(st.sampled_from([1, 25, 64])),
        )
        for n in range(draw(st.integers(1, 5)))
    ]
    return limits, consumers


def counts(limits, consumers):
    return [allocation.workers for allocation in share(limits, consumers)]


@given(hosts())
def test_the_result_fits_every_limit_that_has_room_for_anyone(host):
    limits, consumers = host
    allocations = share(limits, consumers)

    for each in limits:
        used = sum(x.size_bytes for x in allocations if each.key in x.consumer.limits)
        assert is_exhausted(each, consumers) or used <= each.total_bytes.value
    assert all(1 <= x.workers <= max(x.consumer.current, x.consumer.wanted) for x in allocations)


@given(hosts())
def test_a_second_run_changes_nothing(host):
    limits, consumers = host
    first = counts(limits, consumers)

    assert counts(limits, [replace(x, current=n) for x, n in zip(consumers, first)]) == first


def test_noise_in_the_measurement_moves_nothing():
    for size in (21.5, 22, 22.5, 23):
        assert counts([limit("ram", 480)], [consumer("a", size, 20, wanted=150)]) == [20]


def test_a_small_pool_keeps_its_size_when_a_large_one_is_cut():
    assert counts([limit("ram", 1000)], [consumer("a", 10, 5), consumer("b", 10, 500)]) == [5, 90]


def test_a_cgroup_binds_only_its_own_members():
    consumers = [consumer("a", 10, 100, limits=("ram", "cg")), consumer("b", 10, 100)]

    assert counts([limit("ram", 8000), limit("cg", 200)], consumers) == [19, 100]
