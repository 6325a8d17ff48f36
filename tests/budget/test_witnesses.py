from dataclasses import replace

from tests.evidence.scenes import logged, traffic
from tests.support.advice import worker
from tuner.budget.witnesses import witnesses
from tuner.model.traffic import LimitHit

POOL = "php8.2-fpm/www"


def started(at):
    return replace(worker(0.3), started_at=at)


def test_children_forked_since_the_pool_was_full_prove_nothing(server):
    hit = LimitHit("fpm-children", "", 1, "", last_at=1000, pool=POOL, count_since_change=1)
    facts = server(php="fpm", alter=logged(hit)).subject().facts

    assert witnesses(facts, POOL, [started(990), started(1001), started(1300)]) == [
        started(990),
        started(1001),
    ]


def test_without_a_message_the_peak_in_the_access_log_dates_it(server):
    requests = traffic(100, concurrency=50)
    facts = server(php="fpm", alter=logged(requests=requests)).subject().facts
    children = [started(requests.first_at), started(requests.last_at + 300)]

    assert witnesses(facts, POOL, children) == children[:1]
