"""Advice on connections, content and TLS, put to the real Apache."""

import json
import re

from tests.support.programs import require

SITE = "/etc/apache2/sites-enabled/000-default.conf"
UNTUNED = """
MaxConnectionsPerChild 50
ServerLimit 6
<VirtualHost *:80>
    DocumentRoot /var/www/html
    KeepAlive Off
    KeepAliveTimeout 3
    MaxKeepAliveRequests 5
    Timeout 3600
    LogLevel warn core:trace3
    DeflateCompressionLevel 9
    CacheEnable disk /cached
    CacheRoot /var/cache/apache2/mod_cache_disk
    CacheDirLevels 5
    CacheDirLength 4
</VirtualHost>
<VirtualHost *:443>
    DocumentRoot /var/www/html
    SSLEngine on
    SSLCertificateFile /etc/apache2/site.pem
    SSLSessionCacheTimeout 5
    H2PushResource /0.css
</VirtualHost>
"""
FIXED = (
    *("child-churn", "scoreboard-room", "keepalive", "keepalive-requests", "balancer-timeout"),
    *("request-timeout", "log-level", "compression-level", "disk-cache", "server-push", "mmap"),
    *("early-hints", "tls-session-cache", "tls-session-timeout", "ocsp-stapling"),
)


def findings(box, *args):
    report = json.loads(box.tuner("recommend", "--format", "json", *args).stdout)
    return {finding["rule"]: finding for finding in report["findings"]}


def only(*rules):
    return [word for rule in rules for word in ("--only", rule)]


def follow(box, finding):
    commands = [x for step in finding["steps"] for x in re.findall("`([^`]+)`", step)]
    assert commands
    for command in commands:
        box.run("sh", "-c", command)


def add_styles(box):
    for number in range(12):
        box.write(f"/var/www/html/{number}.css", "p { color: red }\n" * 100)


def test_httpd_starts_with_every_change_and_none_is_asked_for_again(sandbox, tmp_path):
    box = sandbox(mpm="event")
    box.enable("ssl", "socache_shmcb", "http2", "cache", "cache_disk")
    box.write("/etc/apache2/mods-enabled/ssl.conf", "SSLSessionTickets off\n")
    box.write("/etc/apache2/mods-enabled/mpm_event.conf", "MaxRequestWorkers 150\n")
    box.write(SITE, UNTUNED)
    add_styles(box)
    pem = "/etc/apache2/site.pem"
    box.run(
        *(require("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=a"),
        *(
            "-addext",
            "authorityInfoAccess=OCSP;URI:http://127.0.0.1:9/",
            "-keyout",
            pem,
            "-out",
            pem,
        ),
    )
    box.write("/etc/balanced.yaml", "balancer_idle_timeout_s: 60\n")
    args = ["--risky", "--profile", "/etc/balanced.yaml", *only(*FIXED)]
    assert set(findings(box, *args)) == set(FIXED)

    box.tuner("generate", "--out", tmp_path, *args)
    box.install(tmp_path)

    assert box.configtest() == []
    box.start()
    assert (
        box.get("/0.css", {"Connection": "keep-alive"}).headers["Keep-Alive"]
        == "timeout=65, max=100"
    )
    assert not findings(box, *args)


def test_text_is_compressed_and_only_assets_expire(sandbox, tmp_path):
    box = sandbox(mpm="event")
    box.enable("expires")
    box.write("/etc/apache2/mods-enabled/deflate.conf", "")
    add_styles(box)

    box.tuner("generate", "--out", tmp_path, "--risky", *only("compression", "expiry-headers"))
    box.install(tmp_path)
    box.start()

    headers = box.get("/0.css", {"Accept-Encoding": "gzip"}).headers
    assert (headers["Content-Encoding"], headers["Cache-Control"]) == ("gzip", "max-age=3600")
    assert "Cache-Control" not in box.get("/index.html").headers


def test_the_steps_lead_from_mod_php_to_fpm_event_and_http2(sandbox):
    box = sandbox(php="mod_php")
    box.enable("http2")
    box.write("/var/www/html/sapi.php", "<?php echo php_sapi_name();")
    box.start()
    assert box.get("/sapi.php").body == b"apache2handler"

    assert "--with mpm-choice" in findings(box, *only("http2"))["http2"]["steps"][0]
    box.tuner("apply", "--with", "mpm-choice", *only("http2"), "--yes", "--allow-restart")

    assert box.get("/sapi.php").body == b"fpm-fcgi"
    assert box.status()["ServerMPM"] == "event"
    assert "h2" in box.get("/").headers["Upgrade"]
    assert not findings(box, *only("http2", "mpm-choice"))


def test_the_steps_rescue_mod_php_under_event(sandbox):
    box = sandbox(mpm="event", php="mod_php")
    assert "threadsafe" in box.run("apache2ctl", "-t", check=False).stderr

    (step,) = findings(box, *only("php-thread-safety"))["php-thread-safety"]["steps"]
    assert "--with mpm-choice" in step
    box.tuner("apply", "--with", "mpm-choice", *only("php-thread-safety"), "--yes")

    box.start()
    assert box.status()["ServerMPM"] == "event"


def test_httpd_starts_without_the_unused_modules(sandbox):
    box = sandbox(mpm="event")
    box.enable("dbd", "authn_dbd", "echo", "usertrack", "speling")

    follow(box, findings(box, "--risky", *only("unused-modules"))["unused-modules"])

    box.start()
    loaded = box.run("apache2ctl", "-M").stdout
    assert not re.search("dbd|echo|usertrack|speling", loaded)
