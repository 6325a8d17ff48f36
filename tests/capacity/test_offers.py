import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tuner.advice.ec2 import shipped_prices
from tuner.capacity.model import exactly
from tuner.capacity.offers import PLANNED_CPU_SHARE, MachineNeed, make_offers
from tuner.model.machine_types import Price, PriceTable
from tuner.model.units import GIB

TABLE = shipped_prices()
QUICK = settings(max_examples=60, derandomize=True, deadline=None)


def offers(cpus, worker_bytes=0, table=TABLE, **options):
    need = MachineNeed(cpus and exactly(cpus), exactly(worker_bytes), lambda x: x.memory_bytes // 2)
    return make_offers(table, table.types.values(), need, **options)


@QUICK
@given(st.floats(0.001, 300), st.integers(0, 200 * GIB), st.sampled_from([None, 1, 3, 50]))
def test_a_load_above_the_baseline_always_pays_for_its_credits(cpus, worker_bytes, most):
    for offer in offers(cpus, worker_bytes, max_machines=most):
        found, count = offer.type, offer.count.value
        assert count * found.vcpus * PLANNED_CPU_SHARE >= cpus * 0.999999
        assert count * found.memory_bytes / 2 >= worker_bytes
        assert count <= (most or math.inf)
        excess = max(0, cpus - count * found.vcpus * (found.baseline_share or 1))
        credits = excess * (0.04 if found.family == "t4g" else 0.05) * 730
        assert offer.credits_monthly == pytest.approx(credits)
        assert offer.monthly.value == pytest.approx(count * offer.price.hourly * 730 + credits)
        assert offer.monthly.low <= offer.monthly.value <= offer.monthly.high


@QUICK
@given(st.floats(0.001, 10))
def test_no_other_count_is_cheaper(cpus):
    for offer in offers(cpus, max_machines=12):
        found = offer.type
        for count in range(math.ceil(cpus / found.vcpus / PLANNED_CPU_SHARE), 13):
            credits = max(0, cpus - count * found.steady_cpus) * (found.surplus_usd or 0)
            assert offer.monthly.value <= (count * offer.price.hourly + credits) * 730 + 1e-6


@QUICK
@given(st.floats(0.001, 10))
def test_without_a_price_for_credits_a_type_stays_under_its_baseline(cpus):
    table = PriceTable(TABLE.types, {"t3.small": Price(0.02)}, "EUR")
    (offer,) = offers(cpus, table=table, max_machines=100)
    assert offer.count.value * 0.4 >= cpus


def test_an_unknown_cpu_need_gets_no_burstable_type():
    found = offers(None, GIB)
    assert found
    assert not any(offer.type.burstable for offer in found)


def test_a_type_without_a_price_is_not_offered():
    table = shipped_prices("us-east-2")
    assert "t3.nano" in table.types
    assert "t3.nano" not in {offer.type.name for offer in offers(0.01, table=table)}


def test_credits_last_as_the_balance_says():
    # 144 credits, spent at 60 an hour and earned at 6.
    assert TABLE.types["t2.micro"].credit_hours(1) == pytest.approx(144 / 54)
    assert TABLE.types["t2.micro"].credit_hours(0.1) is None


def test_ranges_grow_with_the_distance_from_this_host():
    by_name = {x.type.name: x for x in offers(10, current=TABLE.types["c5.large"], max_machines=99)}
    highs = [by_name[name].count.high for name in ("c5.large", "c6i.large", "c7g.large")]
    assert highs == [8, 11, 15]
