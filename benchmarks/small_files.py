"""Event on one CPU; 32 keep-alive clients on a 2 KiB file under permalink rules."""

from __future__ import annotations

from benchmarks.load import ab
from benchmarks.scenario import Scenario, prestarted, setting
from benchmarks.targets import gain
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
    title="Small files under .htaccess",
    server=lambda: Sandbox("event", memory_bytes=LIMIT_BYTES, cpus=1),
    site=site,
    load=lambda box, count, seconds: ab(
        box, f"{IMAGES}/0.png", body_bytes=FILE_BYTES, count=count, seconds=seconds, keep_alive=True
    ),
    clients=32,
    peak_s=4,
    load_s=3,
    by_hand=setting(
        {
            **MOVED,
            "EnableMMAP": "Off",
            "BufferedLogs": "On",
            "MaxKeepAliveRequests": 10_000,
            **prestarted(2, 25),
        }
    ),
    by_hand_means="the rules moved out of `.htaccess`, no mmap, and a buffered log",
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
    told=("--risky",),
    own_targets=lambda outcome: gain(outcome, 1.8),
)
