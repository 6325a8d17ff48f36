"""Event on one CPU; 32 keep-alive clients for 3 s on a 2 KiB file under permalink rules."""

from __future__ import annotations

from benchmarks.contest import Outcome, Scenario, contest, prestarted
from benchmarks.load import ab
from benchmarks.results import Result, Target
from tests.support.sandbox import Sandbox

LIMIT_BYTES = 2 << 30
ROOT = "/var/www/html"
IMAGES = "/wp-content/themes/site/images"
FILE_BYTES = 2048
# What WordPress's own file does: anything that is no file or directory goes to the application.
RULES = """\
RewriteEngine On
RewriteRule ^ - [E=HTTP_AUTHORIZATION:%{HTTP:Authorization}]
RewriteBase /
RewriteRule ^index[.]php$ - [L]
RewriteCond %{REQUEST_FILENAME} !-f
RewriteCond %{REQUEST_FILENAME} !-d
RewriteRule ^.+ /index.php [L]
"""
MOVED = {"<Directory": f"{ROOT}>\nAllowOverride None\n{RULES}</Directory>"}
READING = {"mmap": {}, "read": {"EnableMMAP": "Off"}, "sendfile": {"EnableSendfile": "On"}}


def site(box: Sandbox) -> None:
    box.enable("rewrite")
    overrides = f"<Directory {ROOT}>\n    AllowOverride All\n</Directory>\n"
    box.write("/etc/apache2/conf-enabled/site.conf", overrides)
    box.write(f"{ROOT}/.htaccess", RULES)
    for number in range(20):
        box.write(f"{ROOT}{IMAGES}/{number}.png", "x" * FILE_BYTES)


SCENARIO = Scenario(
    server=lambda: Sandbox("event", memory_bytes=LIMIT_BYTES, cpus=1),
    site=site,
    load=lambda box: ab(
        box, f"{IMAGES}/0.png", body_bytes=FILE_BYTES, count=32, seconds=3, keep_alive=True
    ),
    memory_bytes=LIMIT_BYTES,
    sweep={
        f"moved, {reading}, 2 x {threads} threads, {requests} a connection, buffered logs": {
            **MOVED,
            **settings,
            **prestarted(2, threads),
            "MaxKeepAliveRequests": requests,
            "BufferedLogs": "On",
        }
        for reading, settings in READING.items()
        for threads in (25, 64)
        for requests in (100, 10_000)
    },
    optimize=(f"{IMAGES}/0.png",),
    advice=("--risky",),
)


def targets(outcome: Outcome) -> list[Target]:
    return [Target("requests/s over stock, warm", outcome.gain(), ">=", 1.8)]


def run(repeats: int) -> Result:
    return contest(SCENARIO, repeats, targets)
