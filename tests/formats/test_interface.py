"""What scripts rely on. Add to interface-1.yaml at a release, and never take anything out."""

import importlib
import inspect
import json
from pathlib import Path

import click
import pytest
import yaml

from tests.probe.logs.lines import T0, TIMED, line
from tests.support.advice import pool
from tests.support.command import tuner
from tuner import api
from tuner.advice.profiles import shipped_profiles
from tuner.bench.statistics import compare
from tuner.cli.main import cli
from tuner.rules.catalogue import catalogue

RELEASED = yaml.safe_load(Path(__file__).with_name("interface-1.yaml").read_text())
LOG = "/var/log/apache2/access.log"
CONFIG = f"""\
MaxRequestWorkers 7
MaxRequestWorkers 1010
HostnameLookups On
Timeout ${{UNSET}}
KeepAlive maybe
CustomLog {LOG} '{TIMED}'
"""


def options_of(command, path="tuner"):
    """`(command, {"--flag", "--flag=choice"})` for this command and all below it."""
    words = set()
    for option in (each for each in command.params if isinstance(each, click.Option)):
        flags = (*option.opts, *option.secondary_opts)
        words.update(flags, (f"{flags[-1]}={x}" for x in getattr(option.type, "choices", ())))
    yield path, words
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from options_of(command.get_command(context, name), f"{path} {name}")


def keys_of(value, above=""):
    """Dotted paths. Where the keys are data, such as the names of settings, they become `*`."""
    if isinstance(value, list):
        return {key for each in value for key in keys_of(each, f"{above}[]")}
    if not isinstance(value, dict):
        return set()
    keys = set()
    for name, each in value.items():
        is_data = above.endswith(("settings", "hosts[].unchecked")) or not name.isidentifier()
        path = f"{above}.{'*' if is_data else name}"
        keys |= {path[1:], *keys_of(each, path)}
    return keys


def reports(server, directory):
    requests = "".join(line(T0 + number, took_s=2) for number in range(20))
    files = {LOG: requests, "/etc/php/8.2/fpm/pool.d/www.conf": pool(children=500)}
    root = ("--root", server(CONFIG, php="fpm", files=files).root)
    profile = directory / "own.yaml"
    profile.write_text("skip: {keepalive: We know.}\n")
    (snapshots := directory / "snapshots").mkdir()
    tuner("probe", *root, "--output", snapshots / "web.json")
    for name, *args in [
        ("recommend", *root, "--profile", profile, "--concurrency", 100),
        ("logs", *root),
        ("capacity", *root, "--cpu-per-request", "20ms", "--response-time", "100ms", "--rate", 50),
        ("fleet recommend", "--snapshots", snapshots),
        ("apply", *root, "--yes", "--only", "hostname-lookups"),
        ("history", *root),
        ("rollback", *root, "--yes"),
    ]:
        done = tuner(*name.split(), *args, "--format", "json")
        assert done.returncode == 0, done.stderr
        yield name, keys_of(json.loads(done.stdout))


def missing(released, found):
    gone = {name: set(words.split()) - found.get(name, set()) for name, words in released.items()}
    return {name: words for name, words in gone.items() if words or name not in found}


def test_every_command_keeps_its_options():
    assert missing(RELEASED["commands"], dict(options_of(cli))) == {}


@pytest.mark.parametrize(("kind", "names"), [("rules", catalogue), ("profiles", shipped_profiles)])
def test_every_name_is_still_known(kind, names):
    assert set(RELEASED[kind].split()) - set(names()) == set()


def test_every_report_keeps_its_keys(server, tmp_path):
    assert missing(RELEASED["reports"], dict(reports(server, tmp_path))) == {}


@pytest.mark.parametrize("path", RELEASED["python"])
def test_every_python_name_keeps_its_fields_or_arguments(path):
    module, _, name = path.rpartition(".")
    offered = getattr(importlib.import_module(module), name)
    released = RELEASED["python"][path].split()

    assert list(inspect.signature(offered).parameters)[: len(released)] == released


def test_a_comparison_keeps_its_fields():
    found = compare([101, 98, 103], [150, 146, 155])
    low, high = found.interval

    assert (found.a, found.b, found.verdict.name) == (101, 150, "BETTER")
    assert low < found.ratio < high


def test_the_api_offers_every_released_name():
    released = {x.removeprefix("tuner.api.") for x in RELEASED["python"] if ".api." in x}

    assert released <= set(api.__all__)
