import json
import os

import pytest

from benchmarks import wordpress_site
from tests.probe.machines import process, running
from tests.support.trees import write_tree
from tuner.model.process import CgroupLimit
from tuner.model.units import GIB, MIB
from tuner.probe.neighbours.scan import read_neighbours

CONFIGURED = {
    "/etc/mysql/my.cnf": "!includedir /etc/mysql/mariadb.conf.d/\n",
    "/etc/mysql/mariadb.conf.d/50-server.cnf": "[mysqld]\ninnodb_buffer_pool_size=1G\n",
}
INSTALLED = {**CONFIGURED, "/usr/sbin/mariadbd": ""}
UNIT = {"/lib/systemd/system/mariadb.service": "[Service]\nExecStart=/usr/sbin/mariadbd\n"}
WANTED = {**UNIT, "/etc/systemd/system/multi-user.target.wants/mariadb.service": ""}
SYSTEMD, SYSV = {"/run/systemd/system/x": ""}, {"/run/initctl": ""}
START_LINK, DATA = {"/etc/rc2.d/S01mariadb": ""}, {"/var/lib/mysql/ibdata1": ""}


def neighbours(root, files, processes=(), limits=()):
    return read_neighbours(running(root, files, processes), (), 8 * GIB, limits)


@pytest.mark.parametrize(
    "signs",
    [
        {**SYSTEMD, **WANTED},
        {**SYSTEMD, **START_LINK},
        {**SYSV, **START_LINK},
        {**SYSTEMD, **UNIT, "/run/mysqld/mysqld.pid": "77\n"},
        {"/run/mysqld/mysqld.sock": ""},
        DATA,
    ],
)
def test_one_that_will_be_back_keeps_its_size(tmp_path, signs):
    (down,) = neighbours(tmp_path, {**INSTALLED, **signs})
    (up,) = neighbours(tmp_path, {}, [process(9, "mariadbd")])

    assert (down.name, down.running, up.running) == ("MariaDB", False, True)
    assert down.configured_bytes == up.configured_bytes > GIB


@pytest.mark.parametrize(
    "files",
    [
        {**INSTALLED, **SYSTEMD, **UNIT, **DATA, **START_LINK},  # Disabled.
        {**INSTALLED, **SYSTEMD, **WANTED, "/etc/systemd/system/mariadb.service": ""},  # Masked.
        {**INSTALLED, **SYSV, **DATA, "/etc/rc2.d/K01mariadb": ""},
        {**INSTALLED, **WANTED, **START_LINK},  # In a container, where nothing reads the links.
        {**CONFIGURED, **SYSV, **START_LINK},  # Removed, but not purged.
    ],
)
def test_one_that_stays_down_gets_nothing(tmp_path, files):
    assert neighbours(tmp_path, files) == ()


def test_old_data_is_no_sign(tmp_path):
    write_tree(tmp_path, DATA)
    for path in ("var/lib/mysql/ibdata1", "var/lib/mysql"):
        os.utime(tmp_path / path, (1e9, 1e9))

    assert neighbours(tmp_path, INSTALLED) == ()


def test_under_systemd_it_has_its_own_limit_and_not_that_of_apache(tmp_path):
    drop_in = {"/etc/systemd/system/mariadb.service.d/a.conf": "[Service]\nMemoryMax=512M\n"}
    shared, own = CgroupLimit("/", 4 * GIB), CgroupLimit("/system.slice/apache2.service", GIB)

    (down,) = neighbours(tmp_path, {**INSTALLED, **SYSTEMD, **WANTED, **drop_in}, (), (own, shared))

    assert down.memory_limits == (CgroupLimit("/system.slice/mariadb.service", 512 * MIB), shared)


def test_only_the_postgresql_clusters_that_start_at_boot_count(tmp_path):
    files = {**SYSV, "/etc/rc2.d/S01postgresql": "", "/usr/lib/postgresql/15/bin/postgres": ""}
    for version, start in ((13, "manual"), (15, "# manual: by hand\nauto")):
        files[f"/etc/postgresql/{version}/main/postgresql.conf"] = f"max_connections={version}\n"
        files[f"/etc/postgresql/{version}/main/start.conf"] = f"{start}\n"

    assert [each.max_connections.number for each in neighbours(tmp_path, files)] == [15]


@pytest.mark.slow
def test_a_real_mariadb_leaves_the_same_workers_when_it_is_killed_or_stopped(sandbox):
    box = sandbox("prefork", "mod_php", memory_bytes=GIB)
    wordpress_site.install(box)
    pid_file = box.path("/run/mysqld/mysqld.pid")

    def workers():
        report = json.loads(box.tuner("recommend", "--format", "json").stdout)
        changes = (change for finding in report["findings"] for change in finding["changes"])
        return next(x["recommended"] for x in changes if x["name"] == "MaxRequestWorkers")

    box.start()
    while_it_ran, pid = workers(), pid_file.read_text().strip()
    box.run("kill", "-KILL", pid)
    box.wait_for(lambda: not box.path(f"/proc/{pid}").exists(), "MariaDB to end")
    assert "not seen running" in box.tuner("probe").stdout
    assert workers() == while_it_ran

    box.run("rm", "/run/mysqld/mysqld.pid", wordpress_site.SOCKET)  # As after a clean stop.
    assert workers() == while_it_ran

    box.run("rm", "-r", wordpress_site.DATA)
    assert int(workers()) > int(while_it_ran)
