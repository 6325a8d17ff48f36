"""The diagnosis and the sizes that follow from given evidence."""

from dataclasses import replace

import pytest

from tests.diagnosis.scenes import NOW, POOL_KEY, hit, logged, recorded, sample, traffic, with_php
from tests.support.advice import POOL, pool, worker
from tuner.diagnosis.recorder import MOST_STRETCHES
from tuner.formats.recording import RECORDING
from tuner.model.evidence import Effort
from tuner.model.traffic import BusyMinute
from tuner.model.units import GIB, MIB

WORKERS, CHILDREN = "MaxRequestWorkers", "pm.max_children"
EVENT = "MaxRequestWorkers 150\n"
FULL_POOL = sample((150, 150, 50), (5, 5, 145), php_cpus=0.02)


def test_a_full_pool_is_sized_for_those_who_waited_and_apache_feeds_it(server):
    host = server(EVENT, php="fpm", alter=recorded(*[FULL_POOL] * 5, sizes={POOL_KEY: 4 * MIB}))

    assert host.advise().diagnosis.bottleneck == "php-fpm"
    assert (host.changes()[CHILDREN], host.changes()[WORKERS]) == ("300", "300")
    host.apply()
    assert not host.changes()
    assert "from before" in host.advise().diagnosis.sentence


def test_apache_does_not_grow_for_a_pool_that_memory_keeps_small(server):
    host = server(EVENT, php="fpm", alter=recorded(*[FULL_POOL] * 5, sizes={POOL_KEY: 80 * MIB}))

    assert 20 < int(host.changes()[CHILDREN]) < 50
    assert WORKERS not in host.changes()


def test_memory_is_the_limit_where_a_full_pool_cannot_grow(server):
    alter = recorded(*[FULL_POOL] * 5, sizes={POOL_KEY: 135 * MIB})
    host = server(EVENT, php="fpm", memory="1G", alter=alter)

    assert host.advise().diagnosis.bottleneck == "memory"


def test_a_pool_that_will_be_cpu_bound_grows_only_until_it_is(server):
    busy = sample((150, 150, 50), (5, 5, 145), php_cpus=1.0, runnable=1)  # A fifth of each request.
    host = server(EVENT, php="fpm", alter=recorded(*[busy] * 5))

    assert host.changes()[CHILDREN] == "20"
    assert WORKERS not in host.changes()


@pytest.mark.parametrize(
    ("briefly_idle", "workers"),
    [
        pytest.param(90, "360", id="three fifths of 400, with headroom"),
        pytest.param(None, "360", id="no ages recorded: 3 s of 5"),
        pytest.param(30, None, id="the timeout frees enough"),
    ],
)
def test_idle_clients_get_the_workers_that_a_short_timeout_leaves_them(
    server, briefly_idle, workers
):
    held = sample((150, 150, 250), keep_alive=150, briefly_idle=briefly_idle)
    host = server("MaxRequestWorkers 150\n", mpm="prefork", alter=recorded(*[held] * 5))

    assert host.changes()["KeepAliveTimeout"] == "1"
    assert host.changes().get(WORKERS) == workers
    host.apply()
    assert not host.changes()


@pytest.mark.parametrize(
    ("config", "active", "threads"),
    [
        pytest.param(EVENT, (32, 32), "50", id="fits a larger child"),
        pytest.param(EVENT, (32, 3), None, id="only once"),
        pytest.param(EVENT, (20, 20), None, id="fits already"),
        pytest.param(EVENT, (55, 55), None, id="no child within ThreadLimit would hold them"),
        pytest.param("MaxRequestWorkers 50\n", (32, 32), None, id="it would be the only child"),
        pytest.param(f"{EVENT}KeepAlive Off\n", (32, 32), None, id="nothing is kept open"),
    ],
)
def test_event_threads_are_regrouped_for_the_active_connections(server, config, active, threads):
    host = server(config, alter=recorded(*(sample(active=count) for count in active)))

    assert host.changes("mpm-sizing").get("ThreadsPerChild") == threads
    assert WORKERS not in host.changes()
    if threads:
        host.fix("mpm-sizing")


def test_an_overflow_proves_the_limit_and_the_queue_and_no_more(server):
    crowd = sample((150, 150, 500), dropped=10_000)
    recording = recorded(*[crowd] * 5)
    logs = logged(hit("workers"), requests=traffic(50), apache=Effort(1), backlog=511, dropped=3105)

    for alter in (recording, logs):
        advice = server(EVENT, alter=alter).advise()
        assert "at least 511 requests waited" in advice.diagnosis.sentence
        assert {"ListenBacklog": "4096", WORKERS: "2048"}.items() <= planned(advice).items()


def planned(advice):
    return {decision.target.name: decision.value for decision in advice.plan.decisions}


@pytest.mark.parametrize(("low", "is_full"), [(10, False), (2, True)])
def test_a_pool_logs_its_limit_as_soon_as_it_lacks_spares(server, low, is_full):
    logs = logged(hit("fpm-children", pool=POOL_KEY, limit=20), requests=traffic(50), php=Effort(3))
    alter = with_php(logs, (worker(10),) * 5)
    host = server(EVENT, php="fpm", files={POOL: pool(20, 10, low, 15)}, alter=alter)

    assert (host.advise().diagnosis.bottleneck == "php-fpm") is is_full
    assert (CHILDREN in host.changes()) is is_full


def test_a_static_pool_logs_nothing_but_fills_apache(server):
    logs = logged(hit("workers"), requests=traffic(50), php=Effort(3), backlog=511)
    alter = with_php(logs, (worker(10),) * 5)
    host = server(EVENT, php="fpm", files={POOL: pool(mode="static")}, alter=alter)

    assert host.advise().diagnosis.bottleneck == "php-fpm"
    assert int(host.changes()[CHILDREN]) >= 150


@pytest.mark.parametrize(("earlier_per_s", "is_ready"), [(0, True), (40, False)])
def test_children_are_started_early_only_where_the_peak_came_suddenly(
    server, earlier_per_s, is_ready
):
    minute = BusyMinute(NOW - 60, (120, *[50] * 59), (120, *[50] * 59), earlier_per_s)
    logs = logged(hit("fpm-children", pool=POOL_KEY), requests=traffic(50), php=Effort(3))

    def alter(facts):
        facts = with_php(logs, (worker(10),) * 5)(facts)
        peaked = replace(facts.evidence.logs, peak=minute)
        return replace(facts, evidence=replace(facts.evidence, logs=peaked))

    changes = server(EVENT, php="fpm", alter=alter).changes()

    assert changes[CHILDREN] == "150"
    assert (int(changes["pm.start_servers"]) >= 100) is is_ready


def test_the_prediction_follows_from_the_holding_time(server):
    """Five children at 50 a second hold a request for 0.1 s, and 100 clients were waiting."""
    logs = logged(
        hit("fpm-children", pool=POOL_KEY), requests=traffic(50, concurrency=100), php=Effort(1.5)
    )

    found = server(EVENT, php="fpm", alter=with_php(logs, (worker(10),) * 5)).advise().prediction

    assert (found.current_per_s, found.recommended_per_s) == pytest.approx((50, 1000))
    assert (found.most_per_s, found.next_bottleneck) == (pytest.approx(1500), "php-fpm")
    assert server(EVENT).advise().prediction is None


@pytest.mark.parametrize(("hits", "opening"), [(0, "Too little traffic"), (1, "Could not check")])
def test_a_silent_log_proves_nothing_after_a_reload(server, hits, opening):
    alter = logged(*[hit("workers", since_change=0)] * hits, requests=traffic(5))

    assert server(EVENT, alter=alter).advise().diagnosis.sentence.startswith(opening)


def test_a_cpu_limit_blocks_every_raise_even_once_it_is_history(server):
    busy = sample((150, 150, 50), (5, 5, 145), php_cpus=1.9, runnable=5)
    host = server(EVENT, php="fpm", sysctls={"net.core.somaxconn": 128}, alter=recorded(busy, busy))

    assert not {WORKERS, CHILDREN} & set(host.changes(concurrency=1000))
    host.apply(concurrency=1000)
    assert host.advise().diagnosis.bottleneck is None
    assert not host.changes(concurrency=1000)


@pytest.mark.parametrize(
    ("figures", "bottleneck"),
    [
        ({"swapped_in_bytes": 50 * MIB, "memory_bytes": 3600 * MIB}, "memory"),
        ({"swapped_in_bytes": 50 * MIB}, None),
        ({"pressure": {"memory": 0.4}, "memory_bytes": 3600 * MIB}, "memory"),
        ({"oom_kills": 1}, "memory"),
        ({"descriptor_share": 0.99}, "descriptors"),
        ({"database_cpus": 1.8, "machine_busy_share": 1.0}, "database"),
        ({"machine_busy_share": 1.0}, None),
    ],
)
def test_counters_name_their_limit(server, figures, bottleneck):
    host = server(alter=recorded(*[sample((400, 10, 0), **figures)] * 3))

    assert host.advise().diagnosis.bottleneck == bottleneck


def test_one_bad_second_is_no_bottleneck(server):
    host = server(alter=recorded(sample((400, 400, 90)), *[sample((400, 3, 0))] * 100))

    diagnosis = host.advise().diagnosis
    assert (diagnosis.bottleneck, diagnosis.confidence) == (None, "medium")


def test_a_quiet_night_shrinks_nothing(server):
    quiet = recorded(*[sample((400, 1, 0), (40, 1, 0))] * 30)
    host = server(php="fpm", files={POOL: pool(40, 10, 5, 20)}, alter=quiet)

    assert host.advise().diagnosis.confidence == "low"
    assert not host.changes()


def test_a_long_recording_keeps_its_size_its_peak_and_its_sums(server):
    samples = [sample((400, 3, 0), dropped=1)] * (4 * MOST_STRETCHES)
    samples[100] = sample((400, 333, 0), dropped=1, memory_bytes=2 * GIB)

    recording = server(alter=recorded(*samples)).subject().facts.evidence.recording

    assert len(recording.timeline) == MOST_STRETCHES
    assert max(each.length_s for each in recording.timeline) <= 8
    assert max(each.apache.busy for each in recording.timeline) == 333
    assert sum(each.dropped for each in recording.timeline) == len(samples) == recording.seconds
    assert len(RECORDING.dumps(recording)) < 300_000


def test_the_workers_message_alone_justifies_no_more_workers(server):
    host = server(EVENT, alter=logged(hit("workers", "AH00484")))

    diagnosis = host.advise().diagnosis
    assert (diagnosis.bottleneck, diagnosis.confidence) == ("workers", "low")
    assert WORKERS not in host.changes()


def test_workers_that_waited_on_a_failing_backend_are_not_raised(server):
    def host(*more):
        hits = hit("workers", "AH00484"), *more
        return server(EVENT, alter=logged(*hits, requests=traffic(50), apache=Effort(1.0)))

    assert int(host().changes()[WORKERS]) > 150 + 511
    assert host(hit("backend-timeout")).advise().diagnosis.bottleneck == "backend"
    assert WORKERS not in host(hit("backend-timeout")).changes()


def test_proxy_timeouts_behind_a_full_pool_are_the_pools(server):
    hits = hit("workers"), hit("backend-timeout"), hit("fpm-children", pool=POOL_KEY, limit=5)
    logs = logged(*hits, requests=traffic(50), php=Effort(30))
    host = server(EVENT, php="fpm", alter=with_php(logs, (worker(10),) * 5))

    assert host.advise().diagnosis.bottleneck == "php-fpm"
    assert host.changes()[CHILDREN] == "40"
    assert WORKERS not in host.changes()


@pytest.mark.parametrize(
    "old",
    [hit("workers", since_change=0), hit("fpm-children", pool=POOL_KEY, limit=2)],
)
def test_a_hit_from_before_the_last_change_is_history(server, old):
    assert server(EVENT, php="fpm", alter=logged(old)).advise().diagnosis.bottleneck is None


def test_a_logged_peak_near_the_limit_gets_headroom_unless_it_is_history(server):
    near = traffic(100, concurrency=140)

    assert server(EVENT, alter=logged(requests=near, apache=Effort(1))).changes()[WORKERS] == "225"
    assert not server(
        EVENT, alter=logged(requests=near, apache=Effort(1), changed_at=NOW)
    ).changes()


@pytest.mark.parametrize(
    ("counters", "backlog"),
    [
        ({"dropped": 4174, "accepted": 3000}, "4096"),
        ({"dropped": 40, "accepted": 5_000_000}, None),
        # Restarted since: the listener's count is of its 600 connections, or of more than those.
        ({"listener_drops": 600, "overflows": 9000}, None),
        ({"listener_drops": 2600, "overflows": 9000}, "4096"),
    ],
)
def test_overflows_lengthen_the_queue_if_they_are_recent_and_many(server, counters, backlog):
    host = server(alter=logged(requests=traffic(10, dynamic=False), backlog=511, **counters))

    assert host.changes().get("ListenBacklog") == backlog
