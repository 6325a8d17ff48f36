"""What the sizing promises on any host, whatever its logs say."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.diagnosis.scenes import NOW, hit, logged, traffic, with_php
from tests.support.advice import POOL, Server, pool, running, worker
from tuner.advice.advise import advise
from tuner.model.budget import Basis
from tuner.model.evidence import Effort
from tuner.model.neighbours import Neighbour
from tuner.model.options import Options
from tuner.model.setting import Setting
from tuner.model.units import MIB

LIMITS = ("MaxRequestWorkers", "pm.max_children")
RULES = ("mpm-sizing", "fpm-sizing", "fpm-mode", "keepalive")
DATABASE = Neighbour("MariaDB", "mysql", 90 * MIB, 200 * MIB, "", Setting("x", "151", "151"))
examples = settings(max_examples=60)


@cache
def configured(php, limit, pools):
    """mod_php on prefork with this limit, or that many PHP-FPM pools of it behind event."""
    names = ["www", *(f"site{n}" for n in range(1, pools))]
    with TemporaryDirectory() as directory:
        if php == "mod_php":
            text = f"ServerLimit {max(256, limit)}\nMaxRequestWorkers {limit}\n"
            return (
                Server(Path(directory), text, mpm="prefork", php=php, memory="64G").subject().facts
            )
        text = "".join(f"ProxyPass /{x} unix:/run/php/{x}.sock|fcgi://{x}\n" for x in names[1:])
        files = {POOL: "".join(pool(limit, name=name) for name in names)}
        text += "MaxRequestWorkers 150\n"
        return Server(Path(directory), text, php=php, memory="64G", files=files).subject().facts


@dataclass(frozen=True)
class Host:
    php: str
    limit: int
    pools: int
    memory_mib: int
    worker_mib: float  # Under 3, its workers have run no page.
    rate: int  # 0 for no traffic.
    cpu_ms: float  # For each request; 0 where the kernel's totals are gone.
    was_full: bool
    neighbours: tuple = ()
    more_hits: tuple = ()
    started_at: float = 0.0  # Of the workers.
    is_rotated: bool = False

    def advice(self, **options):
        children = (replace(worker(self.worker_mib), started_at=self.started_at),) * 4
        effort = Effort(self.rate * 60 * self.cpu_ms / 1000)
        is_fpm = self.php == "fpm"
        full = hit("fpm-children", pool="php8.2-fpm/www") if is_fpm else hit("workers")
        logs = logged(
            *[full] * (self.was_full and self.rate > 0 and not self.is_rotated),
            *self.more_hits,
            requests=traffic(self.rate) if self.rate and not self.is_rotated else None,
            backlog=511,
            **{"php" if is_fpm else "apache": effort},
        )
        facts = configured(self.php, self.limit, self.pools if is_fpm else 1)
        if is_fpm:
            facts = with_php(logs, children, only=("www",))(facts)
        else:
            facts = running(children)(logs(facts))
        facts = replace(facts, neighbours=self.neighbours)
        return advise(facts, Options(memory_bytes=self.memory_mib * MIB, only=RULES, **options))

    def moves(self, **options):
        """`{limit: new - old}` for each worker limit in the plan."""
        decisions = self.advice(**options).plan.decisions
        return {
            (x.target.name, x.target.scope): int(x.value) - int(x.change.was)
            for x in decisions
            if x.target.name in LIMITS
        }


def hosts(**fixed):
    drawn = {
        "php": st.sampled_from(["mod_php", "fpm"]),
        "limit": st.sampled_from([5, 20, 80, 150]),
        "pools": st.sampled_from([1, 3, 12]),
        "memory_mib": st.sampled_from([512, 1024, 2048, 8192]),
        "worker_mib": st.sampled_from([0.3, 5, 20, 60]),
        "rate": st.sampled_from([0, 10, 60, 400]),
        "cpu_ms": st.sampled_from([0, 0.5, 4, 30]),
        "was_full": st.booleans(),
    }
    return st.builds(Host, **drawn | fixed)


busy = {"rate": st.sampled_from([10, 60, 400])}


@examples
@given(hosts())
def test_a_risky_change_is_in_the_plan_only_with_risky(host):
    for risky in (False, True):
        items = host.advice(risky=risky).plan.items
        assert all(x.planned == (risky or not x.finding.risky) for x in items if not x.overruled)


@examples
@given(hosts(**busy, worker_mib=st.just(0.3), started_at=st.just(NOW + 60)))
def test_a_guess_lowers_nothing_on_a_server_that_has_carried_traffic(host):
    assert all(move > 0 for move in host.moves().values())


def test_a_few_pages_are_traffic_too(server):
    alter = logged(requests=traffic(6, seconds=9))
    host = server("MaxRequestWorkers 150\n", mpm="prefork", php="mod_php", memory="1G", alter=alter)

    assert "MaxRequestWorkers" not in {x.target.name for x in host.advise().plan.decisions}


def test_a_fresh_install_gets_its_labelled_estimate():
    plan = Host("mod_php", 150, 1, 1024, 0.3, 0, 0, False).advice().plan

    (item,) = (x for x in plan.items if x.rule.id == "mpm-sizing")
    assert item.planned
    assert item.finding.estimate


@examples
@given(
    hosts(
        limit=st.sampled_from([20, 40]),
        pools=st.sampled_from([1, 12]),
        worker_mib=st.just(0.3),
        was_full=st.just(False),
    )
)
def test_a_chosen_limit_stays_without_evidence(host):
    assert not host.moves()


@examples
@given(hosts(limit=st.just(900), memory_mib=st.just(512)))
def test_a_limit_that_cannot_work_comes_down(host):
    advice = host.advice()

    assert advice.budget.exhausted or min(host.moves().values()) < 0


@examples
@given(hosts(**busy, was_full=st.just(True)), st.sampled_from(["cpu", "database", "down", "oom"]))
def test_nothing_is_raised_while_what_lies_behind_is_full_or_failing(host, trouble):
    troubled = {
        "cpu": replace(host, cpu_ms=1900 / host.rate),
        "database": replace(host, more_hits=(hit("database-connections"),)),
        "down": replace(host, neighbours=(replace(DATABASE, used_bytes=0, running=False),)),
        "oom": replace(host, more_hits=(hit("oom"),)),
    }[trouble]

    assert all(move < 0 for move in troubled.moves().values())


@examples
@given(hosts(**busy, was_full=st.just(True), cpu_ms=st.just(0)))
def test_nothing_is_raised_on_a_log_line_alone(host):
    assert all(move < 0 for move in host.moves().values())


@examples
@given(hosts())
def test_a_neighbour_keeps_its_memory_while_it_is_down(host):
    up, down = (
        replace(host, neighbours=(each,)).advice().budget.limits[0].reserves
        for each in (DATABASE, replace(DATABASE, used_bytes=0, running=False))
    )

    assert [x for x in up if x.label == "MariaDB"] == [x for x in down if x.label == "MariaDB"]


@examples
@given(
    hosts(**busy, cpu_ms=st.sampled_from([4, 30])),
    st.sampled_from(["reload", "restart", "rotation"]),
)
def test_no_reload_restart_or_rotation_reverses_the_advice(host, event):
    reloaded = replace(host, worker_mib=0.3, started_at=NOW + 60)
    later = {
        "reload": reloaded,
        "restart": replace(reloaded, cpu_ms=0),
        "rotation": replace(host, is_rotated=True),
    }[event]

    before, after = host.moves(), later.moves()
    assert all(move * before.get(limit, 0) >= 0 for limit, move in after.items())


@examples
@given(hosts(worker_mib=st.just(0.3), started_at=st.just(NOW + 60)))
def test_workers_that_have_run_no_page_are_never_called_measured(host):
    consumers = (each.consumer for each in host.advice().budget.allocations)

    assert all(x.worker_bytes.basis is Basis.ASSUMED for x in consumers if x.runs_code)


@examples
@given(hosts(**busy, was_full=st.just(True)))
def test_a_need_that_the_logs_only_bound_is_never_called_measured(host):
    consumers = (each.consumer for each in host.advice().budget.allocations)

    assert all(x.need.basis is Basis.ASSUMED for x in consumers if x.need and x.wanted > x.current)


@examples
@given(hosts())
def test_a_raise_fits_in_memory(host):
    budget = host.advice().budget

    for limit in budget.limits:
        inside = budget.within(limit)
        if any(x.workers > x.consumer.current for x in inside):
            assert sum(x.size_bytes for x in inside) <= limit.available_bytes


def test_busy_tenants_get_the_memory_that_quiet_ones_do_not_use():
    host = Host("fpm", 5, 60, 2048, 13, 30, 2, True)

    (item,) = (x for x in host.advice().plan.items if x.rule.id == "fpm-sizing")

    assert not host.advice().budget.exhausted
    assert list(host.moves()) == [("pm.max_children", "php8.2-fpm/www")]
    assert int(item.decisions[0].value) >= 50


def test_a_busy_tenant_is_not_cut_for_quiet_ones_that_might_grow():
    assert not Host("fpm", 50, 3, 1024, 12, 200, 2, True).moves()
