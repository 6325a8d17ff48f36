import json

import pytest

from tests.support.advice import MAIN, SITE
from tests.support.command import tuner

BUSY = "MaxRequestWorkers 1010\nHostnameLookups On\n"


def test_the_json_report_keeps_the_contract(server):
    host = server(BUSY, memory=None, cpus=None)

    report = json.loads(tuner("recommend", "--root", host.root, "--format", "json").stdout)
    assert (report["schema"], report["bottleneck"]) == (1, None)
    assert report["host"] == {"memory_bytes": None, "cpus": None}
    apache = report["apache"]
    assert (apache["main_config"], apache["mpm"], apache["vhosts"]) == (MAIN, "event", 0)
    written = {"value": "1010", "effective": "400", "file": SITE, "line": 1}
    assert written.items() <= apache["settings"]["MaxRequestWorkers"].items()
    unset = {"value": None, "effective": "16", "file": None, "line": None}
    assert unset.items() <= apache["settings"]["ServerLimit"].items()
    (clamped,) = (x for x in report["findings"] if x["rule"] == "mpm-clamped")
    change = {"kind": "apache", "name": "MaxRequestWorkers", "activate": "reload"}
    assert {**change, "current": "1010", "recommended": "400"}.items() <= clamped["changes"][
        0
    ].items()
    assert "mpm-sizing" in [each["rule"] for each in report["unchecked"]]


def test_the_text_report_reads_top_down_in_80_columns(server):
    host = server(BUSY, mpm="prefork", php="mod_php", memory="1G")

    text = tuner("recommend", "--root", host.root).stdout
    order = [
        "prefork",
        "MaxRequestWorkers 1010 (runs as 256) → 22",
        f"{SITE}:1",
        "█",
        "Next: tuner",
    ]
    assert [text.index(part) for part in order] == sorted(text.index(part) for part in order)
    assert all(len(line) <= 80 or str(host.root) in line for line in text.splitlines())
    assert "\x1b" not in text


def test_a_finding_that_repeats_across_hosts_is_one(server):
    host = server("<VirtualHost *>\nHostnameLookups On\n</VirtualHost>\n" * 50)

    text = tuner("recommend", "--root", host.root).stdout
    assert text.count("[hostname-lookups]") == 1
    assert "42 more places" in text


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_text_from_the_host_stays_text(server, form):
    host = server(files={"/etc/apache2/sites-enabled/<b>\x1b[2J|.conf": "HostnameLookups On\n"})

    text = tuner("recommend", "--root", host.root, "--format", form).stdout
    assert "\x1b" not in text
    assert ("<b>\\x1b[2J|" if form == "text" else "\\<b\\>\\\\x1b\\[2J\\|") in text


def test_a_terminal_without_utf_8_gets_plain_characters(server):
    done = tuner("recommend", "--root", server(BUSY).root, PYTHONIOENCODING="iso-8859-6")

    assert "HostnameLookups On -> Off" in done.stdout


@pytest.mark.parametrize(
    ("config", "args", "status"),
    [
        (BUSY, ["recommend"], 0),
        (BUSY, ["recommend", "--fail-on", "warning"], 1),
        (BUSY, ["recommend", "--fail-on", "critical"], 0),
        (BUSY, ["diff", "--exit-code"], 1),
        (BUSY, ["diff", "--exit-code", "--skip", "hostname-lookups,mpm-clamped"], 0),
    ],
)
def test_exit_status(server, config, args, status):
    assert tuner(*args, "--root", server(config).root).returncode == status


@pytest.mark.parametrize(
    ("config", "args", "cause"),
    [
        ("", ["--memory", "banana"], "'banana' is not a size"),
        ("", ["--memory", "512"], "needs a unit"),
        ("", ["--cpus", "nan"], "not a number of CPUs"),
        ("", ["--profile", "php-ap"], "did you mean php-app?"),
        ("", ["--only", "keep-alive"], "did you mean keepalive?"),
        ("", ["--config", "/no/such.conf"], "/no/such.conf"),
        ("", ["--output", "/no/such/report.txt"], "/no/such/report.txt: cannot save the report"),
        ("\n<Directory /a>\n", [], f"{SITE}:2"),
    ],
)
def test_bad_input_is_one_line_and_status_2(server, config, args, cause):
    done = tuner("recommend", "--root", server(config).root, *args)

    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.count("\n") == 1
    assert cause in done.stderr


def test_generate_is_deterministic_and_keeps_a_private_file_private(server, tmp_path):
    host = server(BUSY)
    (host.root / SITE[1:]).chmod(0o600)

    def generate(name):
        tuner("generate", "--root", host.root, "--out", tmp_path / name, PYTHONHASHSEED="random")
        paths = sorted(path for path in (tmp_path / name).rglob("*") if path.is_file())
        return {str(path.relative_to(tmp_path / name)): path.read_bytes() for path in paths}

    assert generate("a") == generate("b")
    assert {SITE[1:], "fstab.snippet"} <= set(generate("a"))
    assert (tmp_path / "a" / SITE[1:]).stat().st_mode & 0o777 == 0o600


def test_a_snapshot_gives_the_same_advice_and_new_files_only(server, tmp_path):
    host, snapshot = server(BUSY, php="fpm"), tmp_path / "host.json"
    tuner("probe", "--root", host.root, "--output", snapshot)

    live, saved = (
        tuner("recommend", *source, "--format", "json").stdout
        for source in (["--root", host.root], ["--snapshot", snapshot])
    )
    assert json.loads(live) == json.loads(saved)
    done = tuner("diff", "--patch", "--snapshot", snapshot)
    assert [line for line in done.stdout.splitlines() if line.startswith("--- ")] == [
        "--- /dev/null"
    ]
    assert f"editing {SITE} needs the host" in " ".join(done.stderr.split())


def test_with_nothing_installed_it_advises_on_a_fresh_install(tmp_path):
    done = tuner("recommend", "--root", tmp_path, "--memory", "8G", "--concurrency", "1000")

    assert "advice for a fresh install" in done.stdout
    assert "MaxRequestWorkers 150 → 1024" in done.stdout


def test_explain_lists_and_describes():
    assert "mpm-sizing" in tuner("explain").stdout
    page = tuner("explain", "mpm-sizing").stdout
    assert all(part in page for part in ("Severity:", "Risk:", "Activation:", "Source:"))
    assert max(map(len, page.splitlines())) <= 80


def test_probe_shows_written_effective_and_shadowed(server):
    text = tuner("probe", "--root", server("MaxRequestWorkers 7\n" + BUSY).root).stdout

    assert "MaxRequestWorkers 1010 400 -" in " ".join(text.split())
    assert f"shadows 7 at {SITE}:1" in text
