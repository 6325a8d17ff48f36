"""Lines that a colleague would question carry their own answer."""

import pytest

from tests.diagnosis.scenes import hit, logged, traffic, with_php
from tests.manual.sample import HOSTS
from tests.report.test_noise import report
from tests.support.advice import POOL, pool, running, worker
from tests.support.command import tuner
from tuner.model.evidence import Effort


def pools(count, children=5):
    return {POOL: "".join(pool(children, name=f"t{n}" if n else "www") for n in range(count))}


def test_a_limit_that_reaches_into_the_headroom_says_why_it_stays(server):
    def advice(limit):
        config, alter = f"MaxRequestWorkers {limit}\n", running([worker(12)] * 5, "1G")
        return server(config, mpm="prefork", php="mod_php", alter=alter).advise()

    (fits,) = (x.ceiling for x in advice(150).budget.allocations)

    assert f"room for {fits}, and for 3 more in the headroom, so the" in report(advice(fits + 3))
    assert "in the headroom" not in report(advice(fits))


@pytest.mark.parametrize(
    ("rate", "opening"), [(14_000, "Too short a time to rule out"), (9, "Too little traffic")]
)
def test_a_busy_log_of_a_few_seconds_is_short_and_not_quiet(server, rate, opening):
    advice = server(alter=logged(requests=traffic(rate, 5, dynamic=False))).advise()

    assert advice.diagnosis.sentence.startswith(opening)


def test_large_pools_are_named_among_the_quiet_ones(server):
    alter = with_php(logged(requests=traffic(2)), (worker(14),) * 60, only=("t3", "t7"))
    text = report(server(php="fpm", files=pools(20, 60), alter=alter).advise())

    assert "(pool t3 has 60, in " in text
    assert "; pool t7 has 60, in " in text
    assert "pool t4" not in text


@pytest.mark.parametrize("full", [("t3",), ("t3", "t7")])
def test_a_raise_says_why_all_start_at_once(server, full):
    hits = (hit("fpm-children", pool=name) for name in full)
    logs = logged(*hits, requests=traffic(60), php=Effort(1))
    host = server(php="fpm", files=pools(20), alter=with_php(logs, (worker(13),) * 5, only=full))
    text = report(host.advise())

    assert "All start with the pool: the peak seems to have come suddenly" in text


def test_a_raise_of_several_pools_gives_the_range_that_it_rests_on():
    (snapshot,) = HOSTS.glob("shared_hosting.*")
    text = " ".join(tuner("recommend", "--snapshot", snapshot).stdout.split())

    assert "and 150 requests at once. tuner aims high" in text
    assert "A recording (`tuner watch`) may show that far fewer are enough." in text


@pytest.mark.parametrize(("count", "children"), [(1, 9), (3, 5), (12, 20)])
def test_a_host_that_copes_gets_no_cut_from_a_guess(server, count, children):
    alter = with_php(logged(requests=traffic(6, 9)), (worker(0.5),) * 2)
    files = pools(count, children)
    host = server(mpm="worker", php="fpm", memory="256M", files=files, alter=alter)
    advice = host.advise()

    sizing = [x for x in advice.plan.items if x.rule.id.endswith("-sizing") and not x.is_minor]
    assert sizing
    for item in sizing:
        assert item.finding.title.startswith("Could not measure whether")
        assert (item.rule.id, item.finding.changes) == ("fpm-sizing", ())
    assert "To get a worker measured, run tuner again" in report(advice)
    assert "pm.max_children" in {x.target.name for x in host.advise(risky=True).plan.decisions}
