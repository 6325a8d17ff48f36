from dataclasses import replace

import pytest

from tuner.model.units import MIB

MARIADB = {"/etc/mysql/mariadb.conf.d/50-server.cnf": "[mysqld]\n"}
FIXED_BYTES = 200 * MIB
EACH_BYTES = 2976 << 10


def sized(server, config="", alter=None, **options):
    """The connections that are reserved for, and the workers that then fit."""
    host = server(config, mpm="prefork", files=MARIADB, alter=alter, **{"php": "mod_php"} | options)
    (allocation,) = host.advise().budget.allocations
    limit = allocation.limit
    (size,) = (x.size_bytes.value for x in limit.reserves if x.label == "MariaDB")
    return (size - FIXED_BYTES) / EACH_BYTES, allocation.ceiling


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


def test_stock_mariadb_on_a_small_machine_is_not_called_oversized(server):
    host = server(mpm="prefork", php="mod_php", memory="768M", files=MARIADB)

    assert not host.check("neighbour-memory").items
