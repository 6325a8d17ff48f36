import pytest

from tests.probe.machines import copied, process, running
from tests.support.debs import unpacked
from tests.support.trees import Link
from tuner.model.units import GIB
from tuner.probe.neighbours.scan import read_neighbours

GROUPS = {"mysqld-5.7": 5, "mysqld-8.0": 8, "mariadb-10.5": 105, "mariadb-10.11": 1011}
CONFIG = {"/etc/my.cnf": "".join(f"[{x}]\nmax_connections={n}\n" for x, n in GROUPS.items())}
SIZED = {"/etc/my.cnf": "[mysqld]\nmax_connections=50\n"}
PACKAGE = "Package: mariadb-server\nStatus: install ok installed\nVersion: 1:10.5.2-0+deb11u1\n"


@pytest.mark.parametrize(
    ("files", "name", "connections"),
    [
        ({"/usr/sbin/mysqld": "\0mysqld-10.5\0mariadb-10.5\0"}, "MariaDB", 105),
        ({"/usr/sbin/mysqld": "\0mysqld-11.4\0mariadb-11.4\0"}, "MariaDB", 151),
        ({"/usr/sbin/mysqld": "\0mysqld-5.7\0"}, "MySQL", 5),
        ({"/var/lib/dpkg/status": PACKAGE}, "MariaDB", 105),
        ({"/var/lib/mysql/mysql_upgrade_info": "10.5.2-MariaDB"}, "MariaDB", 105),
    ],
)
def test_a_server_reads_the_groups_of_its_own_version(tmp_path, files, name, connections):
    host = running(tmp_path, {**CONFIG, **files}, [process(9, "mysqld")])

    (found,) = read_neighbours(host, (), 8 * GIB)

    assert (found.name, found.max_connections.number, found.doubt) == (name, connections, "")


def test_an_unknown_version_is_taken_for_the_newest_and_said_to_be(tmp_path):
    (found,) = read_neighbours(copied(tmp_path, CONFIG), (), 8 * GIB)

    assert (found.name, found.max_connections.number) == ("MariaDB", 1011)
    assert "10.11" in found.doubt


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({}, "MySQL"),
        ({"/usr/lib/systemd/system/mariadb.service": "[Service]\nType=notify\n"}, "MariaDB"),
        ({"/etc/systemd/system/a.target.wants/mariadb.service": Link("/gone")}, "MariaDB"),
        ({"/var/lib/mysql/aria_log_control": ""}, "MariaDB"),
        ({"/usr/libexec/mysqld": "mysqld-5.5\0mariadb-5.5\0"}, "MariaDB"),
    ],
)
def test_a_copied_tree_shows_which_it_is(tmp_path, files, name):
    (found,) = read_neighbours(copied(tmp_path, {**SIZED, **files}), (), 8 * GIB)

    assert found.name == name


@pytest.mark.slow
def test_the_real_mariadb_under_the_name_of_mysql(tmp_path):
    program = unpacked("mariadb", "mariadb-server") / "usr/sbin/mariadbd"
    files = {"/etc/my.cnf": "[mysqld-5.7]\nmax_connections=5\n[mariadb-10.1]\nmax_connections=1\n"}
    files["/opt/db/mysqld"] = program.read_bytes()
    host = running(tmp_path, files, [process(9, "mysqld", "/opt/db/mysqld")])

    (found,) = read_neighbours(host, (), 8 * GIB)

    assert (found.name, found.max_connections.number) == ("MariaDB", 151)
