from dataclasses import replace

import pytest

from tuner.budget.databases import with_usable_connections
from tuner.model.units import MIB

MARIADB = {"/etc/mysql/mariadb.conf.d/50-server.cnf": "[mysqld]\n"}
FIXED_BYTES = 200 * MIB
EACH_BYTES = 2976 << 10


def sized(server, config="", alter=None, **options):
    """The connections that are reserved for, and the workers that then fit."""
    host = server(config, mpm="prefork", files=MARIADB, alter=alter, **{"php": "mod_php"} | options)
    advice = host.advise()
    consumers = [each.consumer for each in advice.budget.allocations]
    (limit,) = with_usable_connections(advice.budget.limits, consumers, advice.facts)
    (size,) = (x.size_bytes.value for x in limit.reserves if x.label == "MariaDB")
    workers = limit.available_bytes // consumers[0].worker_bytes.value
    return (size - FIXED_BYTES) / EACH_BYTES, workers


@pytest.mark.parametrize(("memory", "fit"), [("512M", (12, 2)), ("1G", (23, 14)), ("4G", (93, 83))])
def test_each_worker_that_fits_has_a_connection_and_some_are_spare(server, memory, fit):
    assert sized(server, memory=memory) == fit


@pytest.mark.parametrize(
    "options",
    [
        {"memory": "16G"},
        {"memory": "1G", "php": None},
        {"memory": "1G", "config": "ProxyPass /app http://localhost:3000/\n", "modules": ["proxy"]},
    ],
)
def test_all_are_counted_where_memory_allows_or_the_clients_are_not_known(server, options):
    assert sized(server, **options)[0] == 151


def test_never_less_than_it_uses(server):
    def grown(facts):
        used_bytes = FIXED_BYTES + 100 * EACH_BYTES
        return replace(facts, neighbours=(replace(facts.neighbours[0], used_bytes=used_bytes),))

    assert sized(server, memory="1G", alter=grown)[0] == 100
