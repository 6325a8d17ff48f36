"""What a plan is predicted to carry."""

from dataclasses import replace

from tests.diagnosis.scenes import NOW, hit, logged, traffic
from tuner.model.evidence import Effort
from tuner.model.traffic import BusyMinute


def test_workers_that_fit_keep_up_the_rate_from_before_memory_ran_out(server):
    seconds = (70, 130, 180, 280, 320, 0, 1, 3, 0, 16, 0, 60, 0, 10, 80)

    def alter(facts):
        facts = logged(hit("oom"), requests=traffic(77, len(seconds)), oom_kills=40)(facts)
        logs = replace(facts.evidence.logs, peak=BusyMinute(NOW - len(seconds), seconds, seconds))
        return replace(facts, evidence=replace(facts.evidence, logs=logs))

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
