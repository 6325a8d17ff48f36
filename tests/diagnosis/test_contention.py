"""Time spent waiting for a CPU, on a server that used 40% of its two."""

import pytest

from tests.diagnosis.scenes import POOL_KEY, hit, logged, traffic, with_php
from tests.support.advice import worker
from tuner.model.evidence import Effort

WORKERS = "MaxRequestWorkers 150\n"
FULL_POOL = hit("fpm-children", pool=POOL_KEY)


def with_pool(server, *hits, mpm="event", **efforts):
    logs = logged(*hits, requests=traffic(50), **efforts)
    return server(WORKERS, mpm=mpm, php="fpm", alter=with_php(logs, (worker(10),) * 5))


def test_workers_that_started_together_are_no_limit(server):
    host = with_pool(server, php=Effort(48, 480))

    assert host.advise().diagnosis.bottleneck is None


def test_nor_are_those_that_woke_together_for_clients_that_then_sat_idle(server):
    logs = logged(hit("workers"), requests=traffic(50, dynamic=False), apache=Effort(48, 480))

    assert server(WORKERS, mpm="prefork", alter=logs).advise().diagnosis.bottleneck == "keep-alive"


def test_apaches_own_waiting_does_not_keep_a_full_pool_small(server):
    calm, woken = (
        with_pool(server, FULL_POOL, mpm="prefork", apache=Effort(24, x), php=Effort(24))
        for x in (0, 480)
    )

    assert woken.advise().diagnosis.bottleneck == "php-fpm"
    assert woken.changes()["pm.max_children"] == calm.changes()["pm.max_children"]


@pytest.mark.parametrize(("waiting_s", "bottleneck"), [(30, "php-fpm"), (240, "cpu")])
def test_a_pool_that_was_full_of_workers_waiting_for_a_cpu(server, waiting_s, bottleneck):
    host = with_pool(server, FULL_POOL, php=Effort(48, waiting_s))

    assert host.advise().diagnosis.bottleneck == bottleneck
    assert ("pm.max_children" in host.changes()) is (bottleneck != "cpu")
