from dataclasses import replace

import pytest

from tests.support.advice import POOL, pool
from tests.support.trees import Link
from tuner.model.budget import Basis
from tuner.model.neighbours import Neighbour
from tuner.model.process import CgroupLimit
from tuner.model.units import GIB, MIB

REDIS = "/etc/redis/redis.conf"


def mariadb(buffer_pool="128M", connections=151):
    text = f"[mysqld]\ninnodb_buffer_pool_size = {buffer_pool}\nmax_connections = {connections}\n"
    return {"/etc/mysql/mariadb.conf.d/50-server.cnf": text}


def enabled(*names):
    wants = "/etc/systemd/system/multi-user.target.wants"
    return {f"{wants}/{x}.service": Link(f"/lib/systemd/system/{x}.service") for x in names}


def reserves(host):
    return {x.label: x.size_bytes for x in host.advise().budget.limits[0].reserves}


def beside(*neighbours):
    return lambda facts: replace(facts, neighbours=neighbours)


class TestDatabaseConnections:
    RULE = "database-connections"

    def test_fires(self, server):
        host = server(php="fpm", files={POOL: pool(60), **mariadb(connections=40)})

        (item,) = host.check(self.RULE).items

        assert item.finding.why.startswith("60 workers")
        assert item.finding.evidence[0].line == 3

    def test_quiet_where_the_budget_brings_the_workers_under_it(self, server):
        host = server(php="fpm", memory="2G", files={POOL: pool(500), **mariadb()})

        assert not host.check(self.RULE).items

    def test_quiet_for_threads_that_run_no_code(self, server):
        assert not server(files=mariadb(connections=10)).check(self.RULE).items

    def test_workers_are_not_raised_past_it(self, server):
        host = server(php="fpm", files=mariadb(connections=40))

        assert host.changes(concurrency=100)["pm.max_children"] == "30"


class TestNeighbourMemory:
    RULE = "neighbour-memory"

    @pytest.mark.parametrize(
        ("files", "title"),
        [
            ({REDIS: "port 6379\n"}, "Redis has no memory limit"),
            (mariadb("3G"), "MariaDB is sized for a machine of its own"),
        ],
    )
    def test_fires(self, server, files, title):
        assert [x.finding.title for x in server(files=files).check(self.RULE).items] == [title]

    @pytest.mark.parametrize(
        ("path", "text", "name"),
        [
            (*mariadb(), "[mysqld]\njoin_buffer_size = 128M\n", "join_buffer_size"),
            ("/etc/postgresql/15/main/postgresql.conf", "port=1\nwork_mem = 128MB\n", "work_mem"),
        ],
    )
    def test_fires_with_the_name_of_a_buffer_for_every_connection(self, server, path, text, name):
        host = server(php="fpm", memory="8G", files={path: text})

        (item,) = host.check(self.RULE).items

        assert name in item.finding.title
        assert str(item.finding.evidence[0]) == f"{path}:2"
        assert any(name in size.note for size in reserves(host).values())

    @pytest.mark.parametrize(
        "name", ["redis-server", "postgresql", "clamav-daemon", "php8.2-fpm", "elasticsearch"]
    )
    def test_an_enabled_service_of_unknown_size_is_unchecked(self, server, name):
        masked = {f"/etc/systemd/system/{name}.service": Link("/dev/null")}

        (note,) = server(files=enabled(name, "cron")).check(self.RULE).unchecked

        assert name in note.reason
        assert "cron" not in note.reason
        assert not server(files={**enabled(name), **masked}).check(self.RULE).unchecked

    @pytest.mark.parametrize("files", [{}, {"/etc/my.cnf": "[mysqld]\ndatadir=/var/lib/mysql\n"}])
    def test_an_enabled_mysql_is_reserved_at_its_defaults(self, server, files):
        host = server(files={**enabled("mysqld"), **files})

        assert reserves(host)["MySQL"].value > 400 * MIB
        assert not host.check(self.RULE).unchecked

    def test_a_pool_that_only_nginx_uses_is_in_the_budget(self, server):
        files = {
            **enabled("php8.2-fpm"),
            "/etc/php/8.2/fpm/php-fpm.conf": f"include={POOL}\n",
            POOL: pool(20),
        }
        nginx = {"/etc/nginx/nginx.conf": "events {}\n"}
        alone, both = (
            server(mpm="prefork", php="mod_php", files=x) for x in (files, files | nginx)
        )

        assert "php8.2-fpm" in alone.check(self.RULE).unchecked[0].reason
        assert both.advise().budget.allocation("php8.2-fpm/www").workers == 20
        assert not both.check(self.RULE).unchecked

    def test_quiet_for_modest_limits(self, server):
        host = server(files={REDIS: "maxmemory 256mb\n", **mariadb()})

        assert not host.check(self.RULE).items

    def test_quiet_where_its_own_cgroup_holds_it(self, server):
        redis = Neighbour("Redis", "redis", MIB, memory_limits=(CgroupLimit("/redis", GIB),))

        assert not server(alter=beside(redis)).check(self.RULE).items


class TestDatabasePlacement:
    RULE = "database-placement"

    def test_fires_where_the_load_does_not_fit_beside_it(self, server):
        (item,) = server(php="fpm", files=mariadb("2G")).check(self.RULE, concurrency=80).items

        assert "MariaDB" in item.finding.why

    @pytest.mark.parametrize(("size", "load"), [("2G", None), ("2G", 10), ("128M", 500)])
    def test_quiet(self, server, size, load):
        assert not server(php="fpm", files=mariadb(size)).check(self.RULE, concurrency=load).items


@pytest.mark.parametrize(
    ("used", "reserved", "basis"),
    [(100 * MIB, 2 * GIB, Basis.CONFIGURED), (2500 * MIB, 2500 * MIB, Basis.MEASURED)],
)
def test_a_cold_database_is_reserved_at_what_it_will_grow_to(server, used, reserved, basis):
    database = Neighbour("MariaDB", "mysql", used, 2 * GIB)
    host = server(php="fpm", files={POOL: pool(100)}, alter=beside(database))
    advice = host.advise(risky=True)

    (size,) = (x.size_bytes for x in advice.budget.limits[0].reserves if x.label == "MariaDB")
    assert (size.value, size.basis) == (reserved, basis)
    assert advice.budget.allocation("php8.2-fpm/www").size_bytes < 4 * GIB - reserved
