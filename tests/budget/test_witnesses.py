from dataclasses import replace

import pytest

from tests.evidence.scenes import logged, traffic
from tests.support.advice import service, worker
from tuner.budget.witnesses import witnesses
from tuner.model.budget import Basis
from tuner.model.traffic import LimitHit

POOL = "php8.2-fpm/www"


def started(at):
    return replace(worker(0.3), started_at=at)


@pytest.mark.parametrize(("at", "basis"), [(1001, Basis.MEASURED), (1300, Basis.ASSUMED)])
def test_children_forked_since_the_pool_was_full_prove_nothing(server, at, basis):
    hit = LimitHit("fpm-children", "", 1, "", last_at=1000, pool=POOL, count_since_change=1)

    def alter(facts):
        (fpm,), children = facts.fpms, (started(at),) * 3
        pools = (replace(fpm.pools[0], workers=children),)
        fpm = replace(fpm, service=service(children), pools=pools)
        return logged(hit)(replace(facts, fpms=(fpm,)))

    budget = server(php="fpm", alter=alter).advise().budget

    assert budget.allocation(POOL).consumer.worker_bytes.basis is basis


def test_without_a_message_the_peak_in_the_access_log_dates_it(server):
    requests = traffic(100, concurrency=50)
    facts = server(php="fpm", alter=logged(requests=requests)).subject().facts
    children = [started(requests.first_at), started(requests.last_at + 300)]

    assert witnesses(facts, POOL, children) == children[:1]
