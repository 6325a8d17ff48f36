"""The shadow beside a running server: what it must not share, reach or leave behind."""

import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

import pytest

from tests.support.programs import require
from tests.support.sandbox import Sandbox
from tuner.bench.shadow.cgroups import ShadowCgroups
from tuner.bench.shadow.model import WHOLE, GroupLimits, Response
from tuner.bench.shadow.responses import differences

BRIEF = ("--always", "--trials", "2", "--duration", "0.3", "--warm-up", "0", "--concurrency", "2")
ONLY = ("--only", "pinned", "--no-logs")
MARK = "<?php touch('/srv/marks/' . basename(__FILE__)); echo 'ran';"
SITE = r"""
Listen 8443
RewriteEngine on
RewriteMap upper "prg:/bin/sh -c 'touch /srv/marks/map; cat'"
Mutex sysvsem
MDStoreDir /srv/md
MDCertificateAuthority http://127.0.0.1:1/
MDomain managed.test
<Macro Site $name $root>
<VirtualHost 127.0.0.9:8443>
    ServerName $name
    DocumentRoot $root
    SSLEngine on
    SSLCertificateFile /srv/cert.pem
    SSLCertificateKeyFile /srv/key.pem
    CustomLog "|/bin/sh -c 'touch /srv/marks/pipe; cat >/dev/null'" "%h \"%r\""
    ErrorLog /var/log/apache2/$name.log
    CacheEnable disk /
    RewriteEngine on
    RewriteCond expr "%{HTTP_HOST} == 'b.test:8443'"
    RewriteRule ^/a\ b/(\d+)$ /only-b.txt
</VirtualHost>
</Macro>
Use Site a.test /var/www/html
Use Site b.test /var/www/b
"""


def shadow_files(box):
    """os.walk passes over a directory that vanishes meanwhile."""
    walk = os.walk(box.temporary)
    return sorted(f"{top}/{x}" for top, folders, files in walk for x in (*folders, *files))


def state(box):
    """The real server's files, the processes, and System V objects."""
    trees = ("/etc/apache2", "/run", "/srv", "/var/cache", "/var/lib/php", "/var/log")
    files = box.run("find", *trees, "-printf", r"%p %s %T@\n").stdout
    processes = box.run("sh", "-c", "cat /proc/[0-9]*/comm", check=False).stdout.split()
    servers = sorted(x for x in processes if x.startswith(("apache2", "php-fpm", "wrk", "python")))
    return files, servers, box.run("ipcs").stdout, shadow_files(box)


def cgroups_of(name):
    found = ["find", "/sys/fs/cgroup", "-name", name]
    return subprocess.run(found, capture_output=True, text=True, check=False).stdout.split()


@pytest.fixture(scope="module")
def box():
    require("openssl")
    with Sandbox("event", "fpm", memory_bytes=400 << 20, cpus=1.5, tasks=900) as box:
        box.enable("ssl", "socache_shmcb", "macro", "rewrite", "cache", "cache_disk", "cgid")
        box.run("mkdir", "-m", "777", "/srv/marks", "/var/www/tmp")
        box.temporary = box.path("/var/www/tmp")
        box.run(
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=a.test"),
            *("-keyout", "/srv/key.pem", "-out", "/srv/cert.pem"),
        )
        site = "".join(x for x in SITE.splitlines(True) if not x.startswith("MD"))
        box.write("/etc/apache2/sites-enabled/tls.conf", site)
        box.write("/var/www/b/only-b.txt", "b")
        box.write(
            "/var/www/b/session.php",
            "<?php session_start(); error_log('x'); echo ini_get('error_log') ? 'own' : 'real';"
            "file_put_contents('/var/www/b/seen/pid', getmypid());",
        )
        box.run("mkdir", "-m", "777", "/var/www/b/seen")
        box.start()
        # From here on the real server must not hear of mod_md: only the shadow reads these lines.
        box.enable("md")
        box.write("/etc/apache2/sites-enabled/tls.conf", SITE)
        box.wait_for(lambda: len(list(box.path("/srv/marks").iterdir())) == 2)
        box.run("rm", "/srv/marks/map", "/srv/marks/pipe")
        yield box


def test_serves_a_tls_virtual_host_and_shares_nothing(box):
    real = box.run("pgrep", "-f", "php-fpm").stdout.split()
    before = state(box)
    urls = ("https://b.test:8443/a b/1", "/session.php")
    done = box.tuner(
        *("verify", *urls, "--allow-backends", "--format", "json", *BRIEF, *ONLY),
        env={"TMPDIR": "/var/www/tmp"},
        check=False,
    )

    report = json.loads(done.stdout or "{}")
    assert report.get("same_responses"), done.stderr
    assert all(x["requests_per_s"] for x in report["current"]["trials"])
    assert "Piped logs are plain files in the shadow." in report["notes"]
    assert box.read("/var/www/b/seen/pid") not in real
    assert state(box) == before


def test_a_killed_tuner_leaves_nothing_and_limits_were_the_real_ones(box):
    before = state(box)
    command = ("verify", "https://b.test:8443/only-b.txt", "--allow-backends", *BRIEF, *ONLY)
    with box.popen(
        *(sys.executable, "-m", "tuner", *command, "--duration", "60"),
        env={"TMPDIR": "/var/www/tmp"},
    ) as tuner:
        try:
            for _ in range(4):  # A busy machine needs longer than one wait.
                found = box.run("sh", "-c", WAIT_FOR_LOAD, check=False)
                if not found.returncode:
                    break
            (directory,) = box.temporary.iterdir()
            groups = cgroups_of(directory.name)
            limits = {
                x.read_text().split()[0]
                for group in groups
                for x in Path(group).iterdir()
                if x.name in LIMIT_FILES
            }
            pid = (directory / "httpd.pid").read_text().strip()
            descriptors = box.read(f"/proc/{pid}/limits")
            listening = box.run("ss", "-Hltnp").stdout
        finally:
            tuner.send_signal(signal.SIGKILL)

    assert {str(400 << 20), "150000", "900"} <= limits
    assert "8192" in next(x for x in descriptors.splitlines() if "open files" in x)
    (listener,) = (x for x in listening.splitlines() if f"pid={pid}," in x)
    assert listener.split()[3].startswith("127.0.0.1:")
    box.wait_for(lambda: state(box) == before, "the shadow to go")
    assert not cgroups_of(directory.name)


# With a URL, since tuner runs `h2load --version` before there is any shadow.
LOAD = "^[^ ]*(wrk|h2load|ab) .*https://"
WAIT_FOR_LOAD = f"for n in $(seq 250); do pgrep -f '{LOAD}' && exit; sleep .1; done; exit 1"
LIMIT_FILES = ("memory.max", "memory.limit_in_bytes", "cpu.max", "cpu.cfs_quota_us", "pids.max")


@pytest.mark.parametrize("php", ["mod_php", "fpm"])
def test_no_request_reaches_a_backend_without_the_flag(sandbox, php):
    box = sandbox(php=php)
    box.enable("rewrite", "proxy", "proxy_http", "cgi" if php == "mod_php" else "cgid")
    box.run("mkdir", "-m", "777", "/srv/marks")
    box.write(
        "/etc/apache2/conf-enabled/app.conf",
        "<Directory /var/www/html>\nAllowOverride All\n"
        + "php_admin_flag engine on\n" * (php == "mod_php")
        + "</Directory>\n",
    )
    for name in ("front.php", "app/index.php", "typed/page.txt"):
        box.write(f"/var/www/html/{name}", MARK)
    box.write("/var/www/html/run.txt", "#!/bin/sh\ntouch /srv/marks/cgi; echo; echo ran\n")
    box.run("chmod", "755", "/var/www/html/run.txt")
    box.write(
        "/var/www/html/.htaccess",
        "RewriteEngine on\nRewriteRule ^logo.png$ front.php\n"
        "RewriteRule ^far.css$ http://127.0.0.1/front.php [P]\n"
        "Options +ExecCGI\n<Files run.txt>\nSetHandler cgi-script\n</Files>\n",
    )
    box.write("/var/www/html/typed/.htaccess", "AddType application/x-httpd-php .txt\n")
    box.start()
    paths = ("/logo.png", "/app/", "/far.css", "/run.txt", "/typed/page.txt")

    done = box.tuner("verify", "/index.html", *paths, *BRIEF, *ONLY, check=False)

    assert done.returncode == 2
    assert all(f"{path} is served by PHP, CGI or a proxied" in done.stderr for path in paths)
    assert "index.html" not in done.stderr
    assert not list(box.path("/srv/marks").iterdir())
    assert not box.read("/var/log/apache2/access.log")
    assert [box.get(path).body.strip() for path in paths[:4]] == [b"ran"] * 4


def test_a_fenced_shadow_shows_no_source_to_other_local_users(sandbox):
    box = sandbox(php="mod_php")
    box.write("/var/www/html/config.php", "<?php $password = 'hunter2';")
    box.write("/var/www/html/a #|.txt", "a")
    box.start()
    answers = []

    def ask():
        for port in re.findall(r"127\.0\.0\.1:(\d+)", box.run("ss", "-Hltn").stdout):
            with suppress(OSError, HTTPException):
                answers.append(box.get("/config.php", port=int(port)))
        return answers

    verify = ("verify", "/a %23|.txt?b=$1&c='", "--format", "json", *BRIEF, *ONLY)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(box.tuner, *verify, check=False)
        box.wait_for(lambda: ask() or wait([run], 0.1).done)

    assert [(x.status, b"hunter2" in x.body) for x in answers] == [(403, False)], run.result()
    assert run.result().stdout, run.result().stderr
    trials = json.loads(run.result().stdout)["current"]["trials"]
    assert all(x["requests_per_s"] for x in trials)  # Only good answers count.


def test_cgroup_v2_groups_go_beside_a_group_that_holds_processes(tmp_path):
    own = tmp_path / "session.scope"
    own.mkdir()
    for group, enabled in ((tmp_path, "memory pids"), (own, "")):
        for name in ("cgroup.controllers", "cgroup.procs", "cgroup.subtree_control"):
            (group / name).write_text(enabled)
    cgroups = ShadowCgroups.under(dict.fromkeys(("memory", "cpu", "pids"), str(own)))

    found = cgroups.settings("s", {"apache": GroupLimits(tasks=9), WHOLE: GroupLimits(4096, 1)})

    assert "cpu" not in cgroups.parents
    top = {"memory.max": "4096", "memory.swap.max": "0", "cgroup.subtree_control": "+memory +pids"}
    assert list(found.items()) == [
        (f"{tmp_path}/s", top),
        (f"{tmp_path}/s/apache", {"pids.max": "9"}),
    ]


def page(digest="a", size=1000, status=200, **headers):
    return Response(status, headers, size, digest)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ([page()] * 2, [page()] * 2, ""),
        ([page()] * 2, [page("b")] * 2, "body"),
        ([page("a"), page("b")], [page("c", 1020), page("d", 1030)], ""),
        ([page("a"), page("b")], [page("c", 200), page("d", 210)], "body"),
        ([page()], [page(status=403)], "status 200 became 403"),
        ([page(csp="x")] * 2, [page()] * 2, "csp header"),
        ([page(nonce="1"), page(nonce="2")], [page(nonce="3"), page(nonce="4")], ""),
        ([page(nonce="1"), page(nonce="2")], [page()] * 2, "nonce header"),
        ([page(etag="1")] * 2, [page(etag="1-gzip")] * 2, ""),
    ],
)
def test_only_what_is_steady_can_differ(a, b, expected):
    found = list(differences(a, b))

    assert [expected in each for each in found] == [True] * bool(expected)
