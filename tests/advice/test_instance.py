from dataclasses import replace

import pytest

from tests.support.advice import running, worker
from tuner.advice.advise import advise
from tuner.advice.instance import instance_sentence, on_instance
from tuner.model.errors import InputError
from tuner.model.neighbours import Neighbour
from tuner.model.options import Options
from tuner.model.process import CgroupLimit
from tuner.model.units import GIB, MIB


@pytest.fixture
def facts(server):
    confined = running([worker(40)] * 5, memory_limit="512M")
    found = server(mpm="prefork", php="mod_php", memory="1G", cpus=1, swap="1G", alter=confined)
    database = Neighbour("MariaDB", "mysql", 200 * MIB, memory_limits=(CgroupLimit("/db", GIB),))
    return replace(found.subject().facts, neighbours=(database, Neighbour("make", "other", GIB)))


def test_a_larger_type_escapes_this_machine_and_its_cgroup(facts):
    here, there = (advise(x, Options()) for x in (facts, on_instance(facts, "M5.xlarge")))
    assert (there.capacity.memory_bytes.value, there.capacity.cpus) == (16 * GIB, 4)
    assert there.facts.system.swap.total_bytes == 0
    before, after = (x.budget.allocation("apache") for x in (here, there))
    assert after.consumer.worker_bytes == before.consumer.worker_bytes
    assert after.ceiling > 10 * before.ceiling
    labels = {reserve.label for reserve in after.limit.reserves}
    assert "MariaDB" in labels
    assert "make" not in labels


def test_an_unknown_type_gets_a_suggestion(facts):
    with pytest.raises(InputError, match=r"did you mean t3\.small"):
        on_instance(facts, "t3.smal")


def test_the_sentence_gives_a_baseline_only_where_there_is_one():
    assert "baseline of 0.4 vCPUs" in instance_sentence("t3.small")
    assert "baseline" not in instance_sentence("c5.large")
