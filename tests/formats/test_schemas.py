"""The published JSON Schemas are current, take what tuner writes and reads, and refuse the rest."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from tests.support.namespace import CHECKOUT
from tuner.advice.profiles import load_profile
from tuner.formats.schemas import json_schema
from tuner.formats.snapshot.store import dump_snapshot
from tuner.model.errors import InputError
from tuner.report.json_report import report_json

PROFILE_1 = Path(__file__).with_name("profile-1.yaml")
SNAPSHOT_1 = CHECKOUT / "tests/formats/snapshot-1.json"


def published(name):
    return json.loads((CHECKOUT / f"schemas/{name}.schema.json").read_text())


def errors(name, document, *, closed=False):
    """A published schema lets new keys in. `closed`, it shows a key that it does not describe."""
    schema = published(name)
    for part in (schema, *schema["$defs"].values()) if closed else ():
        if "properties" in part:
            part["additionalProperties"] = False
    found = Draft202012Validator(schema).iter_errors(document)
    return [f"{error.json_path}: {error.message[-200:]}" for error in found]


@pytest.mark.parametrize("name", ["report", "snapshot", "profile"])
def test_the_published_file_is_a_schema_and_current(name):
    Draft202012Validator.check_schema(published(name))
    assert published(name) == json_schema(name), "run scripts/generate"


def test_the_report_and_snapshot_of_a_running_server_are_described(sandbox):
    box = sandbox(mpm="event", php="fpm")
    box.start()
    box.get("/")

    report = json.loads(box.tuner("recommend", "--format", "json", "--risky").stdout)
    snapshot = json.loads(box.tuner("probe", "--format", "json").stdout)
    assert report["apache"]["state"] == "running"
    assert errors("report", report, closed=True) == []
    assert errors("snapshot", snapshot, closed=True) == []


@pytest.mark.parametrize("memory", ["256M", None])
def test_those_of_a_tree_with_unknowns_are_described(server, memory):
    config = "HostnameLookups On\nTimeout 5\nTimeout ${UNSET}\nMaxRequestWorkers 1010\n"
    advice = server(config, php="fpm", memory=memory).advise(profile=str(PROFILE_1))

    assert errors("report", json.loads(report_json(advice)), closed=True) == []
    assert errors("snapshot", json.loads(dump_snapshot(advice.facts)), closed=True) == []


def test_a_damaged_report_is_refused(server):
    report = json.loads(report_json(server("HostnameLookups On\n").advise()))
    report["a_later_key"] = 1
    assert errors("report", report) == []

    report["findings"][0]["severity"] = "fatal"
    report["host"]["memory_bytes"] = "4G"
    del report["unchecked"]
    places = {error.partition(":")[0] for error in errors("report", report)}
    assert places == {"$", "$.findings[0].severity", "$.host.memory_bytes"}


def test_the_frozen_snapshot_is_taken_and_a_damaged_one_is_not():
    snapshot = json.loads(SNAPSHOT_1.read_text())
    assert errors("snapshot", snapshot) == []

    snapshot["format"] = 2
    snapshot["facts"]["mounts"] = {"$unknown": ["no remedy"]}
    snapshot["facts"]["apache"]["state"] = "asleep"
    places = {error.partition(":")[0] for error in errors("snapshot", snapshot)}
    assert places == {"$.format", "$.facts.mounts", "$.facts.apache.state"}


@pytest.mark.parametrize(
    "path", [PROFILE_1, *sorted(CHECKOUT.glob("profiles/*.yaml"))], ids=lambda path: path.stem
)
def test_real_profiles_are_taken(path):
    assert errors("profile", yaml.safe_load(path.read_text())) == []


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        ("reserve: 0", True),
        ("reserve: 2048m", True),
        ("reserve: 2097152", True),
        ("pin:\nskip:", True),
        ("pin: {apache: {KeepAlive: 'Off', Timeout: '30'}}", True),
        ("format: 2", False),
        ("concurency: 4", False),
        ("concurrency: 0", False),
        ("reserve: 512", False),
        ("reserve: lots", False),
        ("php_worker_size: 0", False),
        ("page_cache_share: 0.9", False),
        ("skip: {noatime: ''}", False),
        ("pin: {nginx: {}}", False),
        ("pin: {apache: {DocumentRoot: /srv}}", False),
        ("pin: {apache: {KeepAlive: 5}}", False),
        ("pin: {apache: {MaxRequestWorkers: 0}}", False),
        ("pin: {php-fpm: {www: {pm: static}}}", False),
        ("pin: {sysctl: {swappiness: 1}}", False),
        ("pin: {sysctl: {vm.swappiness: '1; reboot'}}", False),
    ],
)
def test_the_profile_schema_agrees_with_tuner(tmp_path, text, is_valid):
    (tmp_path / "own.yaml").write_text(text)
    try:
        opens = bool(load_profile(str(tmp_path / "own.yaml")))
    except InputError:
        opens = False

    assert (opens, not errors("profile", yaml.safe_load(text))) == (is_valid, is_valid)


def test_a_profile_of_format_1_opens():
    """Never regenerate that file."""
    profile, written = asdict(load_profile(str(PROFILE_1))), yaml.safe_load(PROFILE_1.read_text())
    del written["extends"]
    written["reserve"], written["php_worker_size"] = 1536 << 20, 48 << 20
    written["pin"] = {
        "apache": {"KeepAlive": "On", "KeepAliveTimeout": "3", "MaxConnectionsPerChild": "0"},
        "php_fpm": {"www": {"pm.max_children": "40"}},
        "sysctl": {"vm.swappiness": "5", "net.ipv4.ip_local_port_range": "10240 65000"},
    }

    assert {key: profile[key] for key in written} == written
