"""The generated front ends, before two real backends."""

import pytest

from tests.support.command import tuner
from tests.support.programs import require

PORTS = (8081, 8082)
MODULES = "/usr/lib/apache2/modules"
FRONT_MODULES = (
    *("proxy", "proxy_http", "proxy_balancer", "proxy_hcheck", "lbmethod_bybusyness"),
    *("slotmem_shm", "headers", "mime", "socache_shmcb", "ssl", "http2"),
)


def start_backend(box, port):
    box.write(f"/var/www/{port}/index.txt", str(port))
    box.write(
        f"/etc/backend-{port}.conf",
        f"LoadModule mpm_event_module {MODULES}/mod_mpm_event.so\n"
        f"LoadModule authz_core_module {MODULES}/mod_authz_core.so\n"
        f"ServerName backend\nListen 127.0.0.1:{port}\nPidFile /run/{port}.pid\nUser www-data\n"
        f"Group www-data\nErrorLog /var/log/{port}.log\nDocumentRoot /var/www/{port}\n",
    )
    box.run(require("apache2"), "-f", f"/etc/backend-{port}.conf")
    box.wait_for(lambda: box.path(f"/run/{port}.pid").exists())


def start_front(box, kind, config):
    if kind == "apache":
        box.enable(*FRONT_MODULES)
        warnings = box.configtest()
        box.write("/etc/apache2/sites-enabled/front.conf", config)
        assert box.configtest() == warnings
        box.start()
    else:
        box.path("/var/lib/nginx").mkdir(exist_ok=True)
        box.path("/var/log/nginx").mkdir(exist_ok=True)
        box.write("/etc/nginx/conf.d/front.conf", config)
        said = box.run(require("nginx"), "-t").stderr.splitlines()
        # The newer way to say it would stop an older nginx, and the front's version is unknown.
        assert not [x for x in said if "[warn]" in x and '"listen ... http2"' not in x]
        box.run(require("nginx"))


def fetch(box, count):
    command = [require("curl"), "-sk", "--noproxy", "*", "-w", " %{http_version} %{http_code}\n"]
    return set(box.run(*command, *["https://127.0.0.1/index.txt"] * count).stdout.splitlines())


@pytest.mark.parametrize(("kind", "backend_mpm"), [("apache", "event"), ("nginx", "prefork")])
def test_serves_http2_from_both_backends_and_from_one(sandbox, server, kind, backend_mpm):
    box = sandbox(mpm="event")
    pem = "/etc/my site.pem"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=example.test"]
    box.run(require("openssl"), *request, "-keyout", f"{pem}.key", "-out", pem)
    for port in PORTS:
        start_backend(box, port)
    config = tuner(
        *("balancer", "--type", kind, "--root", server(mpm=backend_mpm).root),
        *("--server-name", "example.test", "--certificate", pem, "--key", f"{pem}.key"),
        *("--backend", ",".join(f"127.0.0.1:{port}" for port in PORTS)),
        *("--health-path", "/index.txt"),
    ).stdout

    start_front(box, kind, config)
    assert fetch(box, 10) == {"8081 2 200", "8082 2 200"}
    box.run(require("apache2"), "-f", "/etc/backend-8081.conf", "-k", "stop")
    box.wait_for(lambda: not box.path("/run/8081.pid").exists())
    assert fetch(box, 10) == {"8082 2 200"}


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        ("apache", {"mpm": "event"}, ["max=30 timeout=65 ", "ttl=4 ", "MaxRequestWorkers 832"]),
        (
            "apache",
            {"mpm": "prefork", "php": "mod_php", "memory": "1G"},
            ["max=22 ", "disablereuse"],
        ),
        ("nginx", {"mpm": "event"}, ["keepalive_timeout 4s;", "proxy_read_timeout 65s;"]),
    ],
)
def test_pools_and_timeouts_follow_the_backends_plan(server, kind, options, expected):
    site = ("--server-name", "a.test", "--backend", "web1", "--backend", "http://web2:8080/")

    config = tuner("balancer", "--type", kind, "--root", server(**options).root, *site).stdout
    assert all(part in config for part in ("web1:80 ", "web2:8080 ", *expected))


@pytest.mark.parametrize(
    "bad", [("--backend", "a;b"), ("--certificate", '/a"b'), ("--health-path", "/a b")]
)
def test_an_argument_cannot_become_configuration(bad):
    done = tuner("balancer", "--server-name", "a.test", "--backend", "web1", *bad)

    assert (done.returncode, done.stdout) == (2, "")
