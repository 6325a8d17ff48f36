import json

import pytest

from tests.support.advice import pool
from tests.support.command import tuner
from tuner.advice.ec2 import shipped_prices
from tuner.bench.model import BenchResult, Failures, Machine, ServerUse, Trial
from tuner.bench.saved_result import RESULT
from tuner.capacity.inputs import forecast, ranking
from tuner.capacity.model import CapacityOptions
from tuner.capacity.views.text import forecast_text, ranking_text
from tuner.model.errors import InputError
from tuner.model.options import Options
from tuner.model.selection import Selection

DMI = "/sys/class/dmi/id"
LARGE_POOL = {"/etc/php/8.2/fpm/pool.d/www.conf": pool(children=300)}


def ask(host, concurrency=None, **question):
    selection, options = Selection(root=str(host.root)), Options(concurrency=concurrency)
    found = forecast(selection, options, CapacityOptions(**question), shipped_prices())
    assert max(map(len, forecast_text(found).splitlines())) <= 80
    return found


@pytest.mark.parametrize(
    ("host", "response_s", "kind", "rate"),
    [
        ({}, 0.03, "cpu", 100),
        ({}, 0.5, "php-fpm", 10),
        ({"files": LARGE_POOL, "config": "MaxRequestWorkers 25\n"}, 1, "workers", 25),
        ({"files": LARGE_POOL, "memory": "1G"}, 1, "memory", pytest.approx(21, abs=3)),
    ],
)
def test_names_what_runs_out_first(server, host, response_s, kind, rate):
    found = ask(server(php="fpm", **host), rate_per_s=5, cpu_s=0.02, response_s=response_s)
    assert (found.first.kind, found.first.rate_per_s.value) == (kind, rate)


def test_without_a_cost_nothing_is_guessed(server):
    found = ask(server(), rate_per_s=100)
    assert found.first is None
    assert not found.offers
    assert "could not be measured" in forecast_text(found)


def test_connections_are_sized_by_memory(server):
    host = server(mpm="prefork", php="mod_php")
    found = ask(host, 1000, cpu_s=0.0001, worker_bytes=50 << 20)
    assert found.offers[0].sized_by == "memory"
    assert all(x.count.value * x.type.memory_bytes > 50_000 << 20 for x in found.offers)


def test_idle_connections_buy_no_memory_for_php(server):
    found = ask(server(php="fpm"), 800, rate_per_s=10, cpu_s=0.005, response_s=0.05)
    assert found.offers[0].count.value * found.offers[0].type.memory_bytes <= 1 << 30
    assert found.first.kind == "workers"


def test_a_burstable_host_is_judged_at_its_baseline(server):
    host = server(files={f"{DMI}/sys_vendor": "Amazon EC2\n", f"{DMI}/product_name": "t3.small\n"})
    found = ask(host, rate_per_s=40, cpu_s=0.02)
    assert (found.first.kind, found.first.rate_per_s.value) == ("cpu-credits", 20)
    assert found.credit_hours == pytest.approx(24)


def test_a_xen_host_is_asked_for_its_type(server):
    host = server(files={f"{DMI}/product_name": "HVM domU\n", f"{DMI}/bios_version": "4.11.amazon"})
    assert "--current-type" in ask(host, cpu_s=0.02).notes[0]
    assert ask(host, cpu_s=0.02, current_type="t2.medium").first.kind == "cpu-credits"


def saved(directory, name, *trials):
    path = str(directory / f"{name}.json")
    RESULT.save(BenchResult("today", "wrk", trials, machine=Machine(instance_type=name)), path)
    return path


def trial(clients, rate, cpus, failed=0):
    return Trial(clients, 1, rate, rate, failures=Failures(failed), server=ServerUse(cpus))


def test_ranks_at_each_concurrency_with_the_cost_of_credits(tmp_path):
    micro = saved(
        tmp_path, "t2.micro", trial(1, 10, 0.1), trial(50, 100, 1), trial(900, 900, 1, 90)
    )
    large = saved(tmp_path, "c5.large", trial(1, 10, 0.1), trial(50, 200, 2), trial(900, 200, 2))
    found = ranking([micro, large], shipped_prices())
    assert [[x.label for x in each.best] for each in found.rounds] == [
        ["t2.micro"],
        ["c5.large"],
        ["c5.large"],
    ]
    first, second = found.rounds[1].standings
    assert second.monthly == pytest.approx((0.0116 + 0.9 * 0.05) * 730)
    assert second.per_list_price > first.per_list_price
    assert max(map(len, ranking_text(found).splitlines())) <= 80


def test_a_result_without_a_type_can_be_given_one(tmp_path):
    files = [saved(tmp_path, name, trial(1, 10, 0.1)) for name in ("t3.small", None)]
    with pytest.raises(InputError, match="does not name its instance type"):
        ranking(files, shipped_prices())
    (only,) = ranking([f"t2.small={files[1]}", files[0]], shipped_prices("us-east-2")).rounds
    assert [x.monthly is None for x in only.standings] == [False, True]


def test_json_from_a_saved_result(server, tmp_path):
    result = saved(tmp_path, "c5.large", trial(1, 50, 0.5))
    done = tuner(
        "capacity", "--root", server().root, "--bench", result, "--rate=50", "--format=json"
    )
    report = json.loads(done.stdout)
    assert report["runs_out_first"] == "cpu"
    assert report["limits"][0]["requests_per_s"] == {"estimate": 200, "low": 160, "high": 250}
    assert report["offers"][0]["price"]["region"] == "us-east-1"


def test_a_live_server_is_measured(sandbox):
    box = sandbox(mpm="event", php="fpm")
    box.write("/var/www/html/a.php", "<?php for ($n = 0; $n < 50000; $n++) md5($n);")
    box.start()
    box.run("ab", "-n", 300, "-c", 2, "http://127.0.0.1/a.php")
    cost = json.loads(box.tuner("capacity", "--format", "json").stdout)["cpu_per_request_s"]
    assert cost["basis"] == "measured", cost["note"]
    assert cost["note"].startswith("300 requests")
