"""Reports from saved snapshots, which need no Ansible."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.advice import Server
from tests.support.command import tuner
from tuner.fleet.advise import file_name, report_on_snapshots
from tuner.fleet.model import FindingSummary, HostSummary
from tuner.fleet.summary import find_drift
from tuner.fleet.views.report import SharedFindings, diff_report, html_report, text_report
from tuner.formats.snapshot.store import dump_snapshot
from tuner.model.errors import InputError
from tuner.model.finding import Severity
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.probe.subject import open_subject

ODD = "<b>\x1b[31m"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def snapshot(config):
        root = Server(tmp_path_factory.mktemp("host"), config).root
        return dump_snapshot(open_subject(Selection(root=str(root))).facts)

    plain, slow = snapshot("Timeout 60\n"), snapshot("Timeout 60\nHostnameLookups On\n")
    directory = tmp_path_factory.mktemp("saved")
    files = {
        **{f"web/web{number}.json": plain for number in (1, 2, 3)},
        "web/web10.json": slow,
        f"other/{ODD}.json": slow,
        "cut.json": plain[:500],
        "notes.txt": "",
        ".web1.json": "",
    }
    for name, text in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text)
    os.mkfifo(directory / "pipe.json")
    return directory


@pytest.fixture(scope="module")
def report(saved):
    return report_on_snapshots(str(saved), Options(only=("hostname-lookups",)))


def test_names_findings_drift_and_corrupt_files(saved):
    done = tuner("fleet", "recommend", "--snapshots", saved, "--format", "json", PATH="")

    assert done.returncode == 0, done.stderr
    data = json.loads(done.stdout)
    assert [x["name"] for x in data["hosts"]] == [ODD, "web1", "web2", "web3", "web10"]
    assert {x["rule"]: x["hosts"] for x in data["findings"]}["hostname-lookups"] == [ODD, "web10"]
    assert [(x["group"], x["setting"], x["usual"], x["others"]) for x in data["drift"]] == [
        ("web", "HostnameLookups", "Off", {"On": ["web10"]})
    ]
    assert [x["host"] for x in data["skipped"]] == ["cut", "pipe"]
    assert data["skipped"][0]["reason"].startswith("cut.json:1: this is not a whole snapshot")


def test_diff_lists_each_change_once_with_its_hosts(saved):
    done = tuner("fleet", "diff", "--snapshots", saved, "--only", "hostname-lookups", "--exit-code")

    assert done.returncode == 1
    assert "HostnameLookups (apache)\n  On → Off, reload: <b>\\x1b[31m, web10\n" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80


def test_a_name_stays_text(report):
    assert "&lt;b&gt;\\x1b[31m" in html_report(report)
    assert ODD not in html_report(report) + text_report(report) + diff_report(report)


def test_refuses_a_directory_without_snapshots(tmp_path):
    with pytest.raises(InputError, match=r"no \*\.json here"):
        report_on_snapshots(str(tmp_path), Options())
    with pytest.raises(InputError, match="cannot read the directory"):
        report_on_snapshots(str(tmp_path / "missing"), Options())


def test_snapshots_cannot_be_applied_to(saved):
    done = tuner("fleet", "apply", "--snapshots", saved, "--yes")

    assert (done.returncode, done.stdout) == (2, "")
    assert "only a record" in done.stderr


def test_without_a_majority_no_value_is_usual_and_an_unknown_is_no_difference():
    settings = [{"Timeout": "5", "MPM": "event"}, {"Timeout": "9"}]
    hosts = [HostSummary(f"h{n}", "web", settings=x) for n, x in enumerate(settings)]

    (drift,) = find_drift(hosts)

    assert (drift.usual, drift.others) == (None, {"5": ["h0"], "9": ["h1"]})


@given(st.text("./-%2E\0é", min_size=1), st.text("./-%2E\0é", min_size=1), st.sampled_from([1, 99]))
def test_each_host_has_a_visible_file_of_its_own(one, other, times):
    name = file_name(one * times)

    assert "/" not in name
    assert name[0] not in ".-"
    assert len(name.encode()) < 250
    assert (name == file_name(other * times)) == (one == other)


def test_a_mark_of_one_host_is_not_laid_on_the_others():
    safe = FindingSummary("mpm-sizing", Severity.WARNING, "", "", False, True, 1)
    shared = SharedFindings(safe, "a", {"a": safe, "b": safe._replace(risky=True)})

    assert shared.marks == ["risky on 1", "estimate"]
