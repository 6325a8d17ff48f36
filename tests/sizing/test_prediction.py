"""What a plan is predicted to carry."""

from dataclasses import replace

import pytest

from tests.diagnosis.scenes import NOW, POOL_KEY, hit, logged, recorded, sample, traffic, with_php
from tests.support.advice import worker
from tuner.model.evidence import Effort
from tuner.model.traffic import BusyMinute
from tuner.report.summary import prediction_text

EVENT = "MaxRequestWorkers 150\n"
TLS = "LoadModule ssl_module /usr/lib/apache2/modules/mod_ssl.so\nSSLEngine on\n"


def with_seconds(logs, seconds):
    def alter(facts):
        facts = logs(facts)
        found = replace(facts.evidence.logs, peak=BusyMinute(NOW - len(seconds), seconds, seconds))
        return replace(facts, evidence=replace(facts.evidence, logs=found))

    return alter


def test_workers_that_fit_keep_up_the_rate_from_before_memory_ran_out(server):
    seconds = (70, 130, 180, 280, 320, 0, 1, 3, 0, 16, 0, 60, 0, 10, 80)

    logs = logged(hit("oom"), requests=traffic(77, len(seconds)), oom_kills=40)
    alter = with_seconds(logs, seconds)

    host = server(
        "MaxRequestWorkers 150\n", mpm="prefork", php="mod_php", memory="512M", alter=alter
    )
    found = host.advise().prediction

    assert (found.recommended_per_s, found.next_bottleneck) == (320, "memory")
    assert found.current_per_s < 100 < found.low_per_s < 320 < found.high_per_s


def test_a_peak_of_error_pages_predicts_nothing(server):
    def prediction(errors_per_s):
        peak = traffic(1000)
        points = tuple(replace(x, server_errors=errors_per_s) for x in peak.timeline)
        logs = logged(hit("workers"), requests=replace(peak, timeline=points), apache=Effort(6))
        return server("MaxRequestWorkers 150\n", alter=logs).advise().prediction

    assert prediction(0).current_per_s == 1000
    assert prediction(990) is None


def test_a_queue_of_unknown_length_gives_a_range_and_no_single_figure(server):
    """Between 150 and 661 waited for five children, and the CPUs can serve 4,000 a second."""
    hits = hit("workers"), hit("fpm-children", pool=POOL_KEY)
    logs = logged(*hits, requests=traffic(50), php=Effort(1.5), backlog=511)
    host = server(EVENT, php="fpm", cpus=2, memory="16G", alter=with_php(logs, (worker(3),) * 5))

    advice = host.advise()

    assert advice.prediction.recommended_per_s == pytest.approx((1500 * 4000) ** 0.5)
    assert prediction_text(advice) == (
        "Estimate: about 50 requests a second at the peak, and between 1,200 and 5,000 with these"
        " changes. With more clients, the CPU would run out first."
    )


@pytest.mark.parametrize(
    ("config", "may_be_handshakes"), [("", False), (TLS, True), (f"{TLS}KeepAlive Off\n", False)]
)
def test_handshakes_that_a_full_server_caused_do_not_cap_the_range(
    server, config, may_be_handshakes
):
    """300 requests a second took half a CPU, so at that cost two CPUs serve 1,200."""
    counters = {"apache": Effort(30), "backlog": 511, "dropped": 3000}
    logs = logged(hit("workers"), requests=traffic(300), **counters)

    found = server(EVENT + config, cpus=2, alter=logs).advise().prediction

    assert found.low_per_s == pytest.approx(1200 / 1.25)
    assert (found.high_per_s > 2000) is may_be_handshakes


def test_a_burst_that_overflowed_the_queue_has_no_rate(server):
    requests = traffic(1500, 2, dynamic=False)
    logs = logged(requests=requests, apache=Effort(0.2), backlog=511, dropped=3000)

    advice = server(EVENT, alter=logs).advise()

    assert (advice.diagnosis.bottleneck, advice.prediction) == ("accept-queue", None)


@pytest.mark.parametrize(("seconds", "has_a_rate"), [(5, False), (60, True)])
def test_the_pace_at_which_the_workers_filled_is_no_rate(server, seconds, has_a_rate):
    logs = logged(hit("workers"), requests=traffic(30, seconds), apache=Effort(seconds / 10))

    assert (server(EVENT, alter=logs).advise().prediction is not None) is has_a_rate


def test_limits_that_stay_keep_the_rate_however_uneven_it_was(server):
    logs = logged(requests=traffic(50, 10), apache=Effort(1), oom_kills=1)
    seconds = (80, 80, 20, 80, 20, 80, 20, 80, 80, 20)

    advice = server(EVENT, alter=with_seconds(logs, seconds)).advise()

    assert advice.prediction.recommended_per_s == advice.prediction.current_per_s
    assert "with these changes" not in prediction_text(advice)


@pytest.mark.parametrize(
    ("level", "cpu_s", "is_floor"),
    [("trace8", 118, True), ("warn", 118, False), ("trace8", 6, False)],
)
def test_a_saving_of_cpu_time_leaves_only_a_lower_bound(server, level, cpu_s, is_floor):
    logs = logged(hit("workers"), requests=traffic(1000, concurrency=150), apache=Effort(cpu_s))

    advice = server(f"{EVENT}LogLevel {level}\n", cpus=2, alter=logs).advise()

    assert advice.prediction.is_lower_bound is is_floor
    assert ("cannot tell how much" in prediction_text(advice)) is is_floor


def test_a_sample_between_two_waves_of_clients_does_not_give_the_cost(server):
    waiting = sample((150, 150, 150), keep_alive=150)
    logs = logged(hit("workers"), requests=traffic(50, dynamic=False), apache=Effort(30))
    watched = recorded(*[waiting] * 5)
    host = server(EVENT, mpm="prefork", cpus=2, memory="16G", alter=lambda x: watched(logs(x)))

    found = host.advise().prediction

    assert found.recommended_per_s == pytest.approx(100)
    assert found.most_per_s <= 200
