"""PHP-FPM itself is the oracle for its files and for php.ini."""

import contextlib
import os
import pwd
import random
import re
import signal
import socket
import struct
import subprocess
import time

import pytest

from tests.support.programs import require
from tests.support.trees import write_tree
from tuner.host.live import LiveHost
from tuner.model.unknown import Unknown
from tuner.probe.runtimes.fpm.config import read_fpm_config
from tuner.probe.runtimes.fpm.masters import read_fpms
from tuner.probe.runtimes.fpm.pools import FpmBuild, build_pools, global_settings
from tuner.probe.runtimes.php.ini import Ini, read_ini

TREES = int(os.environ.get("TUNER_FPM_TREES", "60"))
USER = "nobody" if os.geteuid() == 0 else pwd.getpwuid(os.geteuid()).pw_name
ENVIRONMENT = {"CHILDREN": "17", "MODE": "static"}
BEFORE_PHP_8 = {"pm.status_listen": None, "pm.max_spawn_rate": "32"}  # Fixed, so not printed.
NUMBER_KEYS = (
    "pm.max_children pm.start_servers pm.min_spare_servers pm.max_spare_servers pm.max_requests "
    "PM.Max_Requests listen.backlog rlimit_files pm.max_spawn_rate"
)
NUMBERS = ["2", "3", "9", "40", '"12"', "'3'", "${CHILDREN}", '"${CHILDREN}"', "3 ; why", "3;x"]
ODD_NUMBERS = ["0", "-1", "", "yes", "off", "(4)", "4|1", "!0", "1 2", "2k", "007", '1"2"', "2 # x"]
TIMES = ["0", "30", "30s", "2m", "1h", "1d", "1.5m", "10 s", "5x", "", "5M"]
ODD_LINES = [
    *(
        'clear_env = "yes"',
        'clear_env = "No"',
        "user = a # b",
        "env[A] = 'open",
        "env[A] = ''",
        "php_value[x] = ''",
        "pm.max_requests = 5'x",
    ),
    *(
        "# note",
        "; note",
        "",
        " \t",
        "  ; note",
        "bogus = 1",
        "word",
        "pid = x.pid",
        "= 1",
        "[open",
    ),
    *("pm = STATIC", "pm = ondemand", "pm = ${MODE}", "pm = lazy", "listen = 127.0.0.1:9{n}"),
    *("listen = $pool-{n}.sock", "listen = $prefix/x{n}.sock", "listen = same.sock", "prefix = d"),
    *("slowlog = $pool.log", "pm.status_path = /status", "pm.status_path = status", "listen ="),
    *("env[A] = b", "env[A] =", "env[A] = a=b", 'env[A] = "a=b"', "env[A] = a!", "env[] = a"),
    *("env[A] = it's", 'env[A] = "open', "env[A] = $HOME", "env[A] = a b", "env[A] = no way"),
    *('env[A] = "a\\"b"', 'env[A] = "C:\\"', "env[A] = (a", "env[A] = a$", "env['A'] = b"),
    *("php_flag[x] = on", "php_flag[x] = 0", "php_flag[x] = maybe", "php_thing[x] = 1"),
    *("php_value[error_reporting] = E_ALL & ~E_NOTICE", "php_admin_value[x] =", "clear_env = 0"),
    *("clear_env = no", "access.suppress_path[] = /ping", "include = none/*.conf", "[global]"),
    *("[P0]", "[p0] ; again", '["p0"]', "[p0] pm.max_requests = 8", "\ufeffpm.max_requests = 4"),
]


def pool_lines(pick, name):
    lines = [f"[{name}]", f"user = {USER}", "listen = $pool.sock", "pm = dynamic"]
    lines += ["pm.max_children = 20", "pm.min_spare_servers = 2", "pm.max_spare_servers = 12"]
    if pick.random() < 0.05:
        del lines[pick.randrange(len(lines))]
    for _ in range(pick.randrange(3)):
        equals, dice = pick.choice(["=", " = ", "\t=\t"]), pick.random()
        if dice < 0.45:
            lines.append(pick.choice(ODD_LINES).replace("{n}", str(pick.randrange(100, 999))))
        elif dice < 0.85:
            number = pick.choice(NUMBERS if dice < 0.7 else ODD_NUMBERS)
            lines.append(pick.choice(NUMBER_KEYS.split()) + equals + number)
        else:
            keys = [
                "pm.process_idle_timeout",
                "request_terminate_timeout",
                "request_slowlog_timeout",
            ]
            lines.append(pick.choice(keys) + equals + pick.choice(TIMES))
    return lines


def generate(seed, root):
    pick = random.Random(seed)
    end = pick.choice(["\n", "\n", "\r\n"])
    files = {
        f"d/{pick.choice(['a', 'B', '10', '9'])}{n}.conf": end.join(pool_lines(pick, f"p{n}"))
        + pick.choice([end, ""])
        for n in range(pick.randrange(1, 3))
    }
    files["d/zz.conf"] = pick.choice(["", "[P0]\npm.max_children = 33\n", "pm.max_requests = 7\n"])
    files["d/.hidden.conf"] = files["d/old.conf~"] = "nonsense\n"
    include = pick.choice(["d/*.conf", f"{root}/d/*.conf", '"d/*.conf"', "?/*.c[mno]nf"])
    files["main.conf"] = f"[global]\nerror_log = {root}/log\nprocess.max = 64\ninclude={include}\n"
    write_tree(root, files)


def dumped(output):
    sections = {}
    for line in re.findall(r"NOTICE: (.*)", output):
        if re.fullmatch(r"\[\w+\]", line):
            section = sections.setdefault(line[1:-1], {})
        elif line.startswith("\t"):
            key, _, value = line[1:].partition(" = ")
            value = re.sub(r"^(\d+)s$", r"\1", {"yes": "1", "no": "0"}.get(value, value))
            section[key] = None if value in ("undefined", "") else value
    return sections


@pytest.fixture(scope="module")
def fpm():
    return require("php-fpm")


@pytest.fixture(scope="module")
def version(fpm):
    return re.match(r"PHP (\d+\.\d+)", subprocess.check_output([fpm, "-v"], text=True))[1]


def test_agrees_with_php_fpm_on_generated_trees(fpm, version, tmp_path):
    verdicts, disagreements = set(), []
    for seed in range(TREES):
        root = tmp_path / str(seed)
        generate(seed, root)
        argv = [fpm, "-n", "-tt", "-p", root, "-y", root / "main.conf"]
        real = subprocess.run(argv, env=ENVIRONMENT, capture_output=True, text=True)
        config = read_fpm_config(
            LiveHost(), f"{root}/main.conf", str(root), ENVIRONMENT, version=version
        )
        build = FpmBuild(version, str(root), needs_user=os.geteuid() == 0)
        pools, refusals = build_pools(config, Ini(), build)
        problems = [*config.problems, *refusals]
        if version.startswith("7."):  # It looks a user up only when it starts.
            problems = [x for x in problems if "no such user" not in x.cause]
        verdicts.add(real.returncode == 0)
        if (real.returncode == 0) == bool(problems):
            disagreements.append((seed, problems, real.stderr[:300]))
        elif place := re.search(r"ERROR: \[(/\S+:\d+)\]", real.stderr):
            if str(problems[0].origin) != place[1]:
                disagreements.append((seed, problems[0], place[1]))
        elif not problems:
            ours = {"global": global_settings(config, build), **{p.name: p.settings for p in pools}}
            theirs = {name: BEFORE_PHP_8 | keys for name, keys in dumped(real.stderr).items()}
            assert list(ours) == list(theirs), seed
            disagreements += [
                (seed, key, setting.effective, theirs[name][key])
                for name, settings in ours.items()
                for key, setting in settings.items()
                if key != "memory_limit" and setting.effective != theirs[name][key]
            ]

    assert not disagreements, "\n".join(map(str, disagreements))
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    "text",
    [
        "max_execution_time = 7\nmax_execution_time=8 ; later",
        '\ufeff[PHP]\r\nmax_execution_time = "8"\r\n',
        "; caf\udce9\n# old comment\nmax_execution_time = 8\n",
        "max_execution_time = 8\n# old comment (with brackets)\nmax_execution_time = 9\n",
        'x = "one\nmax_execution_time = 9\n"\nmax_execution_time = 8\ny = a=b',
        "max_execution_time = 8\n[PATH=/srv]\n[PHP]\nmax_execution_time = 10",
        "x = ''\nmax_execution_time = 9\ny = 'a'\n",
        "max_execution_time = 8\nx = it's\nmax_execution_time = 9\n",
        "error_reporting = E_ALL & ~E_DEPRECATED\nmax_execution_time = ${CHILDREN}\n",
        "max_execution_time = 8\nMax_Execution_Time = 9\n",
    ],
)
def test_agrees_with_php_on_php_ini(fpm, tmp_path, text):
    write_tree(tmp_path, {"php.ini": text.encode("utf-8", "surrogateescape")})
    environment = {**ENVIRONMENT, "PHP_INI_SCAN_DIR": ""}
    real = subprocess.run([fpm, "-c", tmp_path, "-i"], env=environment, capture_output=True)

    ini = read_ini(LiveHost(), [str(tmp_path)], "fpm-fcgi", "", environment)

    expected = re.search(rb"max_execution_time => (\d+)", real.stdout)[1].decode()
    assert ini.settings()["max_execution_time"].effective == expected


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def run_script(address, script):
    def record(kind, body):
        return struct.pack("!BBHHBB", 1, kind, 1, len(body), 0, 0) + body

    pairs = {b"SCRIPT_FILENAME": bytes(script), b"REQUEST_METHOD": b"GET"}
    body = b"".join(struct.pack("!BI", len(k), len(v) | 1 << 31) + k + v for k, v in pairs.items())
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(20)
        client.connect(address)
        client.sendall(
            record(1, b"\0\1" + bytes(6)) + record(4, body) + record(4, b"") + record(5, b"")
        )
        return client.makefile("rb").read()


@contextlib.contextmanager
def running(fpm, root, pools, top=""):
    """Start PHP-FPM with two workers in each pool, and give a function that probes it."""
    common = f"user = {pwd.getpwuid(os.geteuid()).pw_name}\npm = static\npm.max_children = 2\n"
    sections = "".join(
        f"[{n}]\nlisten = {root}/$pool.sock\n{common}{t}\n" for n, t in pools.items()
    )
    main = root / "main.conf"
    main.write_text(f"error_log = {root}/log\n{top}\n{sections}")
    master = subprocess.Popen([fpm, "-n", "-R", "-F", "-y", main], stderr=subprocess.DEVNULL)

    def probe():
        for found in read_fpms(LiveHost()):
            if found.main_file == str(main) and len(found.service.children) == 2 * len(pools):
                return found
        return None

    try:
        yield lambda: wait_for(probe)
    finally:
        master.terminate()
        master.wait()


def test_a_running_master_has_its_workers_and_the_limit_that_php_applies(fpm, version, tmp_path):
    pools = {
        "first": "php_admin_value[memory_limit] = 64M\nphp_admin_value[memory_limit] = 96M",
        "admin": "php_admin_value[memory_limit] = 32M\nphp_value[memory_limit] = 48M",
        "plain": "php_value[memory_limit] = 16M\nphp_value[memory_limit] = 24M\nenv[K] = hunter2",
    }
    script = tmp_path / "limit.php"
    script.write_text("<?php echo 'limit=', ini_get('memory_limit'), ';';")

    with running(fpm, tmp_path, pools) as probe:
        found = probe()
        answers = [run_script(pool.setting("listen").effective, script) for pool in found.pools]

    applied = [re.search(rb"limit=(\w+);", answer)[1].decode() for answer in answers]
    assert [pool.setting("memory_limit").value for pool in found.pools] == applied
    assert [len(pool.workers) for pool in found.pools] == [2, 2, 2]
    assert not any(isinstance(w.private_bytes, Unknown) for w in found.service.children)
    assert (found.version, found.problems) == (version, ())
    assert "hunter2" not in repr(found)


@pytest.mark.parametrize("pid_file", [True, False])
def test_a_reload_clears_changed_files(fpm, tmp_path, pid_file):
    main = tmp_path / "main.conf"
    with running(fpm, tmp_path, {"www": ""}, f"pid = {tmp_path}/pid" * pid_file) as probe:
        before = probe()
        edited_at = time.time() + (0.05 if pid_file else 1.5)
        os.utime(main, (edited_at, edited_at))
        edited = probe()
        wait_for(lambda: time.time() > edited_at + 0.05)
        os.kill(before.service.parent.pid, signal.SIGUSR2)
        old = {worker.pid for worker in before.service.children}
        wait_for(lambda: old.isdisjoint(worker.pid for worker in probe().service.children))
        reloaded = probe()

    assert [f.changed_since_start for f in (before, edited, reloaded)] == [(), (str(main),), ()]
