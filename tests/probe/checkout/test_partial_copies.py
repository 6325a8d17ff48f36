"""A copy that lacks files: what it has is sized, and each hint leads somewhere."""

import click
import pytest

from tests.support.advice import pool
from tuner.model.units import GIB, MIB
from tuner.model.unknown import Unknown, known
from tuner.report.copies import what_to_give
from tuner.report.text import text_report

CONFIG = "etc/apache2/apache2.conf"
DEBIAN = {
    CONFIG: "PidFile ${APACHE_PID_FILE}\nUser ${APACHE_RUN_USER}\n"
    "IncludeOptional mods-enabled/*.load\nIncludeOptional mods-enabled/*.conf\nInclude ports.conf\n"
}
POOLS = {"etc/php/8.2/fpm/pool.d/www.conf": pool(children=50)}
PREFORK = {"etc/apache2/mods-available/mpm_prefork.conf": "MaxRequestWorkers 150\n"}
EVENT = {"etc/apache2/mods-available/mpm_event.conf": "MaxRequestWorkers 175\n"}
MOD_PHP = {CONFIG: DEBIAN[CONFIG] + "AddType application/x-httpd-php .php\n"}
SIZE = {"memory_bytes": GIB, "cpus": 2}


def planned(advice):
    return {x.target.name: x.value for x in advice.plan.decisions}


def words(advice, **options):
    return " ".join(click.unstyle(text_report(advice, (), **options)).split())


@pytest.mark.parametrize("mpm", [None, "event", "prefork"])
def test_pools_are_sized_though_apaches_size_is_missing(checkout, mpm):
    advice = checkout({**DEBIAN, **POOLS}, CONFIG, SIZE, mpm=mpm)

    assert 10 < int(planned(advice)["pm.max_children"]) < 25
    assert {x.rule.id for x in advice.plan.items} <= {"fpm-sizing", "keepalive"}
    assert "mpm-sizing" in {x.rule for x in advice.plan.unchecked}
    assert "assumed to have 150 workers, since the copy does not say" in words(advice)


def test_a_copy_says_nothing_of_a_peak(checkout):
    other = {"etc/php/8.2/fpm/pool.d/shop.conf": pool(children=50, name="shop")}
    text = words(checkout({**DEBIAN, **POOLS, **other}, CONFIG, SIZE))

    assert "Pool One worker Now Recommended" in text
    assert "not full" not in text


def test_the_stand_in_for_apache_is_no_pin(checkout):
    advice = checkout({**DEBIAN, **POOLS}, CONFIG, {"memory_bytes": 384 * MIB}, mpm="prefork")

    assert "pinned" not in {x.rule.id for x in advice.plan.items}


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({}, set()),
        (POOLS, {"--memory"}),
        (EVENT, {"--memory"}),
        (PREFORK, set()),
        ({**PREFORK, **MOD_PHP}, {"--memory"}),
        ({**PREFORK, **EVENT}, {"--memory", "--mpm"}),
    ],
)
def test_a_hint_is_given_if_and_only_if_it_sizes_something(checkout, files, options):
    hints = " ".join(what_to_give(checkout({**DEBIAN, **files}, CONFIG)))
    followed = checkout({}, CONFIG, SIZE, mpm="event" if "--mpm" in options else None)

    assert {x for x in ("--memory", "--mpm") if x in hints} == options
    assert bool(known(followed.budget)) == bool(options)


def test_the_mpms_file_is_read_without_its_link(checkout):
    advice = checkout({**MOD_PHP, **PREFORK, **EVENT}, CONFIG, SIZE, mpm="prefork")
    (change,) = (x.change for x in advice.plan.decisions if x.target.name == "MaxRequestWorkers")

    assert advice.facts.place(change.current.origin) == f"{next(iter(PREFORK))}:1"
    assert int(planned(advice)["MaxRequestWorkers"]) < 30


def test_prefork_is_not_raised_while_it_may_have_mod_php(checkout):
    advice = checkout({**DEBIAN, **PREFORK}, CONFIG, {**SIZE, "concurrency": 400})

    assert isinstance(advice.budget, Unknown)
    assert "MaxRequestWorkers" not in planned(advice)


def test_the_report_names_what_is_unchecked_in_plain_words(checkout):
    advice = checkout(DEBIAN, CONFIG)
    text = words(advice)

    assert "Apache's workers, the choice of MPM, keep-alive" in text
    assert text.count("incomplete") == 1
    for noise in ("APACHE_", "noatime", " rules", "Profile", "unknown MPM", "root directory"):
        assert noise not in text
    assert "noatime" in words(advice, in_full=True)


def compose(limits):
    volume = "./web/httpd.conf:/usr/local/apache2/conf/httpd.conf"
    return {
        "compose.yaml": f"services:\n a: {{cpus: 9}}\n web:\n  volumes: [{volume}]\n{limits}",
        "web/httpd.conf": "Listen 80\nLoadModule mpm_event_module a.so\n",
    }


@pytest.mark.parametrize(
    ("limits", "memory_bytes", "cpus"),
    [
        ("  mem_limit: 512m\n  cpus: 1.5\n", 512 * MIB, 1.5),
        ("  deploy: {resources: {limits: {memory: 1G, cpus: '0.50'}}}\n", GIB, 0.5),
        ("  mem_limit: 268435456\n", 256 * MIB, None),
        ("  mem_limit: ${MEMORY}\n  cpus: nan\n", None, None),
        ("  mem_limit: 0\n  cpus: 0\n", None, None),
    ],
)
def test_composes_limit_is_the_size(checkout, limits, memory_bytes, cpus):
    advice = checkout(compose(limits), "web/httpd.conf")
    memory = known(advice.capacity.memory_bytes)

    assert (memory and memory.value, known(advice.capacity.cpus)) == (memory_bytes, cpus)
    assert ("the limit in compose.yaml" in words(advice)) == bool(memory_bytes)


def test_the_options_replace_composes_limit(checkout):
    advice = checkout(compose("  mem_limit: 512m\n  cpus: 1\n"), "web/httpd.conf", SIZE)

    assert (advice.capacity.memory_bytes.value, advice.capacity.cpus) == (GIB, 2)


def test_another_containers_pool_is_not_held_to_apaches_limit(checkout):
    service = f"services:\n web:\n  mem_limit: 128m\n  volumes: [./{CONFIG}:/{CONFIG}]\n"
    advice = checkout({**DEBIAN, **POOLS, "compose.yaml": service}, CONFIG)

    assert isinstance(advice.capacity.memory_bytes, Unknown)


def test_the_hint_for_one_missing_file_names_the_config_that_map_needs(checkout):
    advice = checkout({CONFIG: "ServerRoot /etc/apache2\nInclude lost.conf\n"}, CONFIG)

    assert f"--config {CONFIG} --map /etc/apache2/lost.conf=FILE" in words(advice)
