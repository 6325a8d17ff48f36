import os
import subprocess
import sys

import pytest

from tests.probe.machines import copied, process, running
from tuner.host.live import LiveHost
from tuner.model.process import CgroupLimit
from tuner.model.units import GIB, KIB, MIB
from tuner.model.unknown import Unknown
from tuner.probe.neighbours.scan import read_neighbours

MEMORY = 8 * GIB
MYSQL_BYTES = (24 + 80 + 230) * MIB + 151 * 1184 * KIB  # All but the buffer pool, by default.
PERSISTED = '{"mysql_server": {"innodb_buffer_pool_size": {"Value": "1073741824"}}}'
IRIS = "[config]\nglobals=0,0,1024,0\nroutines=64\ngmheap=1024\n[x]\nglobals=9"
NGINX = "worker_processes 2;\nevents { worker_connections 64; }\ninclude c/*;"
PROC = {"/proc/1/status": "", "/proc/self/status": "PPid:\t2\n"}


def status(anon_mib, shared_mib=0):
    return f"VmRSS: 9999999 kB\nRssAnon: {anon_mib * KIB} kB\nRssShmem: {shared_mib * KIB} kB\n"


def neighbours(root, files, processes, exclude=()):
    return read_neighbours(running(root, {**PROC, **files}, processes), exclude, MEMORY)


@pytest.mark.parametrize(
    ("command", "files", "expected"),
    [
        ("mysqld", {}, 128 * MIB + MYSQL_BYTES),
        ("mysqld --performance-schema=OFF", {}, (128 - 230) * MIB + MYSQL_BYTES),
        (
            "mysqld --innodb-buffer-pool-size=1G --password=hunter2",
            {"/etc/my.cnf": "[mysqld]\ninnodb_buffer_pool_size=2G"},
            GIB + MYSQL_BYTES,
        ),
        (
            "mysqld --defaults-file=/a.cnf",
            {
                "/a.cnf": "[mysqld]\ninnodb_dedicated_server",
                "/etc/my.cnf": "[mysqld]\nmax_connections=1",
            },
            6 * GIB + MYSQL_BYTES,
        ),
        (
            "mysqld",
            {"/var/lib/mysql/mysqld-auto.cnf": PERSISTED},
            GIB + MYSQL_BYTES,
        ),
        (
            "postgres -D /d -c work_mem=1MB",
            {"/d/postgresql.conf": "shared_buffers = 1024\nwork_mem = 9MB"},
            (8 + 64 + 100) * MIB,
        ),
        (
            "postgres -D /d -c config_file=/e/p.conf",
            {
                "/e/p.conf": "include_dir 'c' # x",
                "/e/c/a.conf": "shared_buffers='1GB'\nmax_connections=5",
                "/d/postgresql.auto.conf": "max_connections = '10'",
            },
            GIB + (64 + 40) * MIB,
        ),
        ("mongod", {}, 7 * GIB // 2),
        (
            "mongod --config /m.conf",
            {"/m.conf": "storage:\n  #cacheSizeGB: 9\n  cacheSizeGB: 0.5\n"},
            GIB // 2,
        ),
        (
            "redis-server *:6379",
            {
                "/etc/redis/redis.conf": "requirepass hunter2\ninclude /b.conf",
                "/b.conf": "maxmemory 100mb",
            },
            100 * MIB,
        ),
        (
            "redis-server *:6380",
            {
                "/etc/redis/redis.conf": "maxmemory 5g",
                "/etc/redis/6380.conf": "port 6380\nmaxmemory 1g",
            },
            10**9,
        ),
        ("redis-server *:6379", {"/etc/redis.conf": "# maxmemory 1gb"}, None),
        ("memcached -m 512 -p 11211", {}, 512 * MIB),
        ("memcached", {}, 64 * MIB),
        ("varnishd -s a=malloc,1g -sTransient=malloc,64m -s file,/x,9g", {}, GIB + 64 * MIB),
        ("varnishd -s malloc", {}, None),
        ("java -Xmx9g -Xmx512m -Dkey=hunter2 -jar a.jar -Xmx7g", {}, 640 * MIB),
        ("java @/options Main", {"/options": "-XX:MaxRAMPercentage=12.5"}, GIB + 128 * MIB),
        ("java Main", {"/proc/9/environ": "KEY=hunter2\0JAVA_TOOL_OPTIONS=-Xmx128m\0"}, 256 * MIB),
        (
            "irisdb -s/i/mgr/",
            {"/i/iris.cpf": IRIS},
            GIB + 65 * MIB,
        ),
        (
            "nginx",
            {
                "/etc/nginx/nginx.conf": NGINX,
                "/etc/nginx/c/a": "ssl_session_cache shared:SSL:10m;\n" * 2,
            },
            12 * MIB,
        ),
    ],
)
def test_what_a_service_may_grow_to(tmp_path, command, files, expected):
    argv = command.split()

    (found,) = neighbours(tmp_path, files, [process(9, argv[0], *argv)])

    assert (found.configured_bytes, found.running) == (expected, True)
    assert "hunter2" not in repr(found)


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("mysqld", {"/etc/my.cnf": "[mysqld]\nmax_connections = hunter2"}),
        ("mysqld", {"/etc/my.cnf": "!include /etc/my.cnf"}),
        ("postgres", {}),
        ("redis-server", {}),
        ("redis-server", {"/etc/redis.conf": "port 7000\nmaxmemory 1g"}),
        ("irisdb", {}),
    ],
)
def test_what_cannot_be_read_is_not_guessed(tmp_path, name, files):
    (found,) = neighbours(tmp_path, files, [process(9, name)])

    assert isinstance(found.configured_bytes, Unknown)
    assert "hunter2" not in repr(found)


def test_a_copied_tree_counts_servers_but_not_clients(tmp_path):
    files = {
        "/etc/mysql/my.cnf": "[client]\npassword=hunter2\n!includedir /etc/mysql/mariadb.conf.d/",
        "/etc/mysql/mariadb.conf.d/50-server.cnf": (
            "\ufeff[mysqld]\r\nmax-connections = 10 # few\r\n[mysqldump]\r\nmax_connections=1"
        ),
        "/etc/memcached.conf": "# -m 1\n-m 32\n",
        "/etc/postgresql/15/main/postgresql.conf": "",
    }

    maria, postgres, memcached = read_neighbours(copied(tmp_path / "a", files), (), MEMORY)
    client = copied(tmp_path / "b", {"/etc/my.cnf": "[mysqld]\ndatadir=/var/lib/mysql\n"})

    assert (maria.name, maria.running, maria.used_bytes) == ("MariaDB", False, 0)
    assert (maria.max_connections.number, maria.max_connections.origin.line) == (10, 2)
    assert maria.configured_by == (
        "innodb_buffer_pool_size 128 MiB + other buffers 24 MiB + the server itself 48 MiB"
        " + 10 connections (2.9 MiB each) 29.1 MiB"
    )
    assert (postgres.max_connections.number, memcached.configured_bytes) == (100, 32 * MIB)
    assert read_neighbours(client, (), MEMORY) == ()


def test_shared_memory_counts_once_and_each_instance_apart(tmp_path):
    files = {f"/proc/{pid}/status": status(2, 100) for pid in (10, 11, 12, 20)}
    files.update({"/proc/20/cgroup": "0::/db\n", "/sys/fs/cgroup/db/memory.max": "4096\n"})
    processes = [process(10, "postgres"), process(20, "postgres")]
    processes += [process(pid, "postgres", parent_pid=10) for pid in (11, 12)]

    first, second = neighbours(tmp_path, files, processes)

    assert (first.name, first.used_bytes, first.memory_limits) == ("PostgreSQL", 106 * MIB, ())
    assert (second.name, second.memory_limits) == ("PostgreSQL 2", (CgroupLimit("/db", 4096),))


def test_others_count_only_above_the_threshold(tmp_path):
    sizes = {2: 500, 3: 500, 10: 40, 11: 40, 12: 60, 13: 500}
    files = {f"/proc/{pid}/status": status(size) for pid, size in sizes.items()}
    processes = [process(2, "shell", parent_pid=3), process(3, "sudo"), process(13, "httpd")]
    processes += [process(10, "no\x1bde"), process(11, "no\x1bde"), process(12, "mapped")]

    found = neighbours(tmp_path, files, processes, exclude={13})

    assert [(n.name, n.kind, n.used_bytes) for n in found] == [("no?de", "other", 80 * MIB)]


def test_hidden_processes_are_not_taken_for_none(tmp_path):
    host = running(tmp_path, {"/proc/self/status": ""})

    assert read_neighbours(host, (), MEMORY).remedy == "run as root"


def test_forked_processes_share_their_pages():
    script = "import os; data = b'x' * (100 << 20); os.fork(); os.write(1, b'.'); os.read(0, 1)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
        child.stdout.read(2)
        host = LiveHost()
        rest = {p.pid for p in host.processes() if child.pid not in (p.pid, p.parent_pid)}
        (found,) = read_neighbours(host, rest | {os.getpid()}, MEMORY)

    assert 100 * MIB < found.used_bytes < 130 * MIB


@pytest.mark.parametrize(("used_mib", "least", "most"), [(20, 40, 50), (300, 450, 480)])
def test_nginx_is_reserved_for_the_connections_that_it_is_likely_to_have(
    tmp_path, used_mib, least, most
):
    files = {
        "/etc/nginx/nginx.conf": "events { worker_connections 30000; }",
        "/proc/9/status": status(used_mib),
    }

    (found,) = neighbours(tmp_path, files, [process(9, "nginx")])

    assert least * MIB < found.configured_bytes < most * MIB


@pytest.mark.parametrize(("text", "copies"), [("", 2), ("ConcurrentDatabaseReload no\n", 1)])
def test_clamav_needs_room_to_reload_its_signatures(tmp_path, text, copies):
    files = {"/etc/clamav/clamd.conf": text, "/proc/9/status": status(1200)}

    (found,) = neighbours(tmp_path, files, [process(9, "clamd")])

    assert found.configured_bytes == copies * 1200 * MIB
