from dataclasses import replace

import pytest

from tests.diagnosis.scenes import NOW, hit, logged, traffic, with_php
from tests.support import advice
from tests.support.advice import service, worker
from tuner.model.budget import Basis
from tuner.model.evidence import Effort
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


@pytest.mark.parametrize(("after_s", "basis"), [(-30, Basis.MEASURED), (300, Basis.ASSUMED)])
def test_without_a_message_the_peak_in_the_access_log_dates_it(server, after_s, basis):
    children = (started(NOW + after_s),) * 3
    alter = with_php(logged(requests=traffic(100, concurrency=50)), children)
    host = server(php="fpm", files={advice.POOL: advice.pool(mode="static")}, alter=alter)

    assert host.advise().budget.allocation(POOL).consumer.worker_bytes.basis is basis


@pytest.mark.parametrize(("growth_mib", "children"), [(0, range(20, 30)), (65, range(100, 130))])
def test_a_full_pool_whose_children_have_ended_grows_with_caution(server, growth_mib, children):
    logs = logged(
        hit("fpm-children", pool=POOL),
        requests=traffic(30),
        php=Effort(1),
        memory_growth_bytes=growth_mib << 20,
    )
    files = {advice.POOL: advice.pool(mode="ondemand")}
    host = server(php="fpm", memory="2G", files=files, alter=with_php(logs, ()))

    assert int(host.changes()["pm.max_children"]) in children


@pytest.mark.parametrize(("kills", "size_mib"), [(0, 20), (9, 48)])
def test_after_kills_the_workers_that_were_cut_short_do_not_count(server, kills, size_mib):
    def alter(facts):
        children = [worker(20)] * 30 + [worker(48)] * 2
        return advice.running(children, "512M")(logged(oom_kills=kills)(facts))

    budget = server(mpm="prefork", php="mod_php", alter=alter).advise().budget

    assert budget.allocations[0].consumer.worker_bytes.value >> 20 in range(size_mib, size_mib + 2)
