"""Clients that a full prefork server lets in by waves, as its access log has them."""

from dataclasses import replace

import pytest

from tests.diagnosis.scenes import NOW, hit, logged, traffic
from tuner.model.evidence import Effort
from tuner.model.traffic import BusyMinute


def bottleneck(server, seconds):
    """Each request is for a small file, on a connection of its own. A monitor asked once."""
    total = sum(seconds)
    requests = replace(traffic(total, 1), dynamic_requests=1)
    counters = {"backlog": 511, "accepted": total, "listener_drops": total, "apache": Effort(0.02)}

    def alter(facts):
        facts = logged(hit("workers"), requests=requests, **counters)(facts)
        minute = BusyMinute(NOW - len(seconds), seconds, (*[0] * len(seconds[1:]), 1))
        logs = replace(facts.evidence.logs, peak=minute)
        return replace(facts, evidence=replace(facts.evidence, logs=logs))

    config = "MaxRequestWorkers 20\nMinSpareServers 1\nKeepAliveTimeout 5\n"
    return server(config, mpm="prefork", alter=alter).advise().diagnosis.bottleneck


@pytest.mark.parametrize(
    "seconds",
    [
        (20, 0, 0, 0, 0, 20, 0, 32),
        (20, 0, 0, 0, 0, 50, 1),
        (20, 0, 0, 0, 0, 20, 30, 2),
        (20, 0, 0, 0, 0, 51),
        (19, 1, 0, 0, 0, 51),
        (8, 12, 0, 0, 0, 8, 37, 6),
    ],
)
def test_the_queue_that_empties_as_the_clients_leave_does_not_hide_them(server, seconds):
    assert bottleneck(server, seconds) == "keep-alive"


@pytest.mark.parametrize("seconds", [(30,) * 8, (900, 900, 1), (1, 0, 0, 900, 900, 0, 0, 1)])
def test_more_connections_than_could_have_stayed_were_not_idle(server, seconds):
    assert bottleneck(server, seconds) != "keep-alive"
