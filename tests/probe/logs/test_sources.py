import gzip
import json
import os

import pytest

from tests.probe.logs.lines import T0, TIMED, line
from tuner.host.live import LiveHost
from tuner.httpd.semantics.log_format import COMMON
from tuner.probe.logs.read import read_logs

FORMATS = f"LogFormat '{COMMON}' plain\nLogFormat '{TIMED}' timed\n"


def vhost(*lines):
    return "<VirtualHost *:80>\n" + "".join(f"{x}\n" for x in lines) + "</VirtualHost>\n"


def logs_of(host, **options):
    subject = host.subject()
    return read_logs(subject.host, subject.facts, **options)


@pytest.mark.parametrize(
    ("config", "read"),
    [
        ("CustomLog /l/a plain\n" + vhost("TransferLog /l/b") + vhost(), "ab"),
        ("CustomLog /l/a plain\nCustomLog /l/b timed\n", "b"),
        ("CustomLog /l/a '%t %h'\nTransferLog /l/b\n", "b"),
        ("CustomLog /l/a timed env=api\nCustomLog /l/b plain\n", "b"),
        ("CustomLog /l/a plain env=img\nCustomLog /l/b plain env=!img\n", "ab"),
        ("GlobalLog /l/a plain\n" + vhost("CustomLog /l/b plain"), "a"),
        (
            vhost("CustomLog /l/a plain", "CustomLog /l/b timed") + vhost("CustomLog /l/a plain"),
            "a",
        ),
        (vhost("CustomLog /l/a plain") + vhost("CustomLog /l/../l/a plain"), "a"),
        ("CustomLog '|/usr/bin/rotatelogs -l -n 5 /l/a 1M' plain\n", "a"),
        ("CustomLog '|$cronolog --symlink=/l/a /l/%Y/c-%m' plain\n", "c"),
    ],
)
def test_each_request_is_counted_once(server, config, read):
    paths = {"a": "/l/a", "b": "/l/b", "c": "/l/2023/c-11"}
    host = server(FORMATS + config, files=dict.fromkeys(paths.values(), line()))

    traffic = logs_of(host).traffic

    assert sorted(traffic.files) == [paths[name] for name in read]
    assert traffic.requests == len(read)


def test_rotated_files_are_read_and_other_logs_are_not(server):
    files = dict.fromkeys(("/l/a", "/l/a.1", "/l/a-20231114", "/l/a.ssl", "/l/ab"), line())
    files |= dict.fromkeys(("/l/a.1.gz", "/l/a.2.gz"), gzip.compress(line().encode()))

    traffic = logs_of(server(FORMATS + "CustomLog /l/a plain\n", files=files)).traffic

    assert set(traffic.files) == {"/l/a", "/l/a.1", "/l/a.2.gz", "/l/a-20231114"}
    assert (traffic.requests, traffic.whole) == (4, True)


def test_the_window_is_the_same_recent_time_in_every_log(server):
    files = {
        "/l/busy": "".join(line(T0 + n // 10) for n in range(10_000)),
        "/l/quiet": "".join(line(T0 + n) for n in range(0, 1000, 50)),
    }
    host = server(FORMATS + "".join(vhost(f"CustomLog {x} plain") for x in files), files=files)

    traffic = logs_of(host, budget_bytes=len(files["/l/busy"]) // 8).traffic

    assert (traffic.whole, traffic.unparsed_lines, traffic.last_at) == (False, 0, T0 + 999)
    assert traffic.first_at == pytest.approx(T0 + 875, abs=2)
    assert traffic.requests == pytest.approx(1252, abs=5)
    assert logs_of(host, budget_bytes=None).traffic.requests == 10_020


def test_a_gzip_bomb_stays_within_the_window(server):
    files = {"/l/a.1.gz": gzip.compress(line().encode() * 100_000)}

    traffic = logs_of(server("TransferLog /l/a\n", files=files), budget_bytes=10_000).traffic

    assert not traffic.whole
    assert traffic.requests < 10_000


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (os.mkfifo, "a FIFO"),
        (lambda path: path.symlink_to("/dev/stdout"), "standard output"),
        (lambda path: path.symlink_to("/proc/self/fd/1"), "standard output"),
        (lambda path: path.symlink_to("a"), "symbolic links"),
    ],
)
def test_what_is_no_file_is_explained(server, make, reason):
    host = server("TransferLog /etc/a\n")
    make(host.root / "etc/a")

    logs = logs_of(host)

    assert logs.traffic is None
    assert reason in logs.unread[0].reason


@pytest.mark.skipif(os.geteuid() != 0, reason="giving a link to another user needs root")
@pytest.mark.parametrize(("target", "path"), [("private/log", "link"), ("private", "link/log")])
def test_a_tenants_link_leads_only_to_the_tenants_files(tmp_path, target, path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/log").write_text("text")
    (tmp_path / "link").symlink_to(target)
    os.lchown(tmp_path / "link", 1234, 1234)

    assert "another user's link" in LiveHost().open_log(str(tmp_path / path)).reason
    os.chown(tmp_path / "private/log", 1234, 1234)
    with LiveHost().open_log(str(tmp_path / path)) as stream:
        assert stream.read() == b"text"


EVERY_FIELD = (
    r"%a %{c}a %A %B %b %{c}C %D %{PATH}e %f %h %H %{User-Agent}i %k %l %L %m %{n}n"
    r" %{Content-Type}o %p %{remote}p %P %{hextid}P %q \"%r\" %R %<s %>s %t %{end:%c}t"
    r" %{begin:usec_frac}t %T %{ms}T %u %U %v %V %X %I %O %S %^FB %{a}^ti %{a}^to %!200{a}i\t%%"
)


def test_what_a_real_server_writes(sandbox):
    box = sandbox()
    sites = {
        "every": f'CustomLog /var/log/apache2/every "{EVERY_FIELD}"',
        "shadowed": "LogFormat '%{sec}t %U' common\nCustomLog /var/log/apache2/shadowed COMMON",
        "default": "LogFormat '%{msec}t|%U'\nTransferLog /var/log/apache2/default",
        "piped": "CustomLog '|/usr/bin/rotatelogs /var/log/apache2/piped.%F 86400' combined",
        "inherits": "",
    }
    text = "".join(vhost(f"ServerName {name}", lines) for name, lines in sites.items())
    box.write("/etc/apache2/sites-enabled/logs.conf", text)
    box.start()
    for name in sites:
        box.get(f"/{name}?key=secret", {"Host": name, "User-Agent": 'a "b" \\'})
    box.wait_for(lambda: any(x.stat().st_size for x in box.path("/var/log/apache2").glob("piped*")))
    box.stop()

    output = box.tuner("logs", "--format", "json").stdout

    report = json.loads(output)
    assert (report["requests"], report["unparsed_lines"], report["unread"]) == (5, 0, [])
    assert {stat["path"] for stat in report["busiest"]} == {f"/{name}" for name in sites}
    is_own_nickname_used = box.apache_version >= (2, 4, 63)
    assert ("%{sec}t %U" in report["formats"]) == is_own_nickname_used
    assert "secret" not in output
    assert "127.0.0.1" not in output
