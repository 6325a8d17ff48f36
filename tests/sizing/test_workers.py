from dataclasses import replace

import pytest

from tests.support.advice import running, worker
from tuner.model.budget import APACHE
from tuner.model.evidence import Counters
from tuner.model.units import KIB, MIB


@pytest.mark.parametrize(
    ("held", "peak", "parent_lost", "kills", "size"),
    [
        (21, 25, 6, 9, 21),
        (21, 25, 6, 0, 25),  # Nothing says that pages were reclaimed.
        (21, 25, 0, 9, 25),  # It was restarted since.
        (21, 28, 6, 9, 28),
        (2, 25, 60, 9, 25),  # The page freed its memory.
    ],
)
def test_code_that_the_kernel_reclaimed_is_not_counted_for_every_worker(
    server, held, peak, parent_lost, kills, size
):
    def alter(facts):
        facts = running([worker(held, peak)] * 5)(facts)
        service = replace(facts.apache.service, parent=worker(3, 3 + parent_lost))
        evidence = replace(facts.evidence, counters=Counters(oom_kills=kills))
        return replace(facts, apache=replace(facts.apache, service=service), evidence=evidence)

    budget = server(mpm="prefork", php="mod_php", alter=alter).advise().budget

    assert budget.allocation(APACHE).consumer.worker_bytes.value == size * MIB + 300 * KIB
