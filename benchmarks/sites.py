"""Parts that several hosts share: pages of a given cost, tenants, TLS and a long path."""

from __future__ import annotations

import sys
from types import ModuleType

from benchmarks import distant
from tests.support.sandbox import Sandbox

BODY = "done"
ROUND_TRIP_MS = 40
CERTIFICATE, KEY = "/etc/ssl/certs/site.pem", "/etc/ssl/private/site.key"
TLS = f"SSLEngine on\n    SSLCertificateFile {CERTIFICATE}\n    SSLCertificateKeyFile {KEY}"
# Debian's stock pool.
DYNAMIC = """pm = dynamic
pm.max_children = 5
pm.start_servers = 2
pm.min_spare_servers = 1
pm.max_spare_servers = 3
"""


def page(*, held_mib: int = 0, wait_ms: int = 0, hashes: int = 0) -> str:
    """Memory in pieces, as an application allocates: PHP would map and unmap one large string.

    The pieces differ, or opcache would fold them into one constant.
    """
    return f"""<?php
for ($piece = 0; $piece < {held_mib * 16}; $piece++) $held[] = str_repeat(chr($piece), 65500);
for ($n = 0, $text = ''; $n < {hashes}; $n++) $text = md5($text);
usleep({wait_ms * 1000});
echo '{BODY}';
"""


def tenant_host(number: int) -> str:
    return f"tenant{number}.test"


def tenant_pool(box: Sandbox, number: int, manager: str = DYNAMIC) -> None:
    box.write(
        f"/etc/php/{box.php_version}/fpm/pool.d/tenant{number}.conf",
        f"[tenant{number}]\nuser = www-data\ngroup = www-data\n"
        f"listen = /run/php/tenant{number}.sock\n"
        f"listen.owner = www-data\nlisten.group = www-data\n{manager}",
    )


def tenants(box: Sandbox, count: int, php: str, manager: str = DYNAMIC) -> None:
    """Each has a virtual host, /page.php and a pool, in place of the stock pool."""
    box.path(f"/etc/php/{box.php_version}/fpm/pool.d/www.conf").unlink()
    box.path(f"/etc/apache2/conf-enabled/php{box.php_version}-fpm.conf", follow=False).unlink()
    for number in range(count):
        tenant_pool(box, number, manager)
        box.write(f"/var/www/tenant{number}/page.php", php)
        box.write(
            f"/etc/apache2/sites-enabled/tenant{number}.conf",
            f"""<VirtualHost *:80>
    ServerName {tenant_host(number)}
    DocumentRoot /var/www/tenant{number}
    <FilesMatch "\\.php$">
        SetHandler "proxy:unix:/run/php/tenant{number}.sock|fcgi://tenant{number}"
    </FilesMatch>
</VirtualHost>
""",
        )


def certificate(box: Sandbox) -> None:
    """What `TLS` needs."""
    box.enable("ssl", "socache_shmcb")
    subject = ("-subj", "/CN=sandbox.test", "-days", "365", "-keyout", KEY, "-out", CERTIFICATE)
    key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")
    box.run("openssl", "req", "-x509", *key, "-nodes", *subject)


def in_background(box: Sandbox, program: ModuleType, *arguments: object) -> None:
    """It ends with the sandbox, and is outside the servers' limits."""
    box.run("setsid", "--fork", sys.executable, "-I", program.__file__, *arguments)


def long_path(box: Sandbox) -> None:
    """From now on, `distant.FAR` is this sandbox's own server, a round trip away."""
    in_background(box, distant, ROUND_TRIP_MS)
    up = ("ip", "route", "show", distant.FAR)
    box.wait_for(lambda: box.run(*up).stdout, "the long path")
