"""`tuner.api` does what the commands do, and what docs/api.md says."""

import json
import math
import re
import subprocess
import sys
from dataclasses import asdict

import pytest

from tests.support.advice import SITE
from tests.support.command import tuner
from tests.support.namespace import CHECKOUT
from tuner import api

PAGE = (CHECKOUT / "docs/api.md").read_text("utf-8")


@pytest.fixture
def host(server):
    return server("HostnameLookups On\n", php="fpm")


def test_the_examples_run(host, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", PAGE, re.S):
        exec(example.replace("/mnt/web1", str(host.root)), {})

    printed = capsys.readouterr()
    assert "  HostnameLookups: On -> Off\n" in printed.out
    promised = re.search(r"# (no rule .*)", PAGE)[1]
    assert printed.out.endswith(f"['{SITE}']\n{1 << 30}\n{promised}\n")
    assert printed.err == ""
    assert b"+HostnameLookups Off\n" in (tmp_path / "web1.patch").read_bytes()
    assert host.read(SITE) == "HostnameLookups On\n"


def test_it_agrees_with_the_commands(host):
    selection, options = api.Selection(root=host.root), api.Options(cpus=1.5, skip=["noatime"])
    same = ("--root", host.root, "--cpus", "1.5", "--skip", "noatime")
    changes = api.diff(selection, options)
    printed = json.loads(tuner("recommend", "--format", "json", *same).stdout)
    for setting in printed["apache"]["settings"].values():
        setting.setdefault("reason", None)

    assert json.loads(json.dumps(asdict(changes.report))) == printed
    assert api.recommend(selection, options) == changes.report
    done = tuner("diff", "--patch", *same)
    assert (changes.patch.decode(), changes.notes) == (done.stdout, done.stderr)


def test_rules_and_schemas():
    assert "mpm-sizing" in [rule.id for rule in api.rules()]
    assert "findings" in api.json_schema("report")["required"]
    with pytest.raises(api.InputError, match="there are report, snapshot, profile"):
        api.json_schema("plan")


@pytest.mark.parametrize(
    "given",
    [
        {"options": api.Options(memory_bytes="2G")},
        {"options": api.Options(memory_bytes=0)},
        {"options": api.Options(concurrency=-1)},
        {"options": api.Options(cpus=math.nan)},
        {"options": api.Options(only="noatime")},
        {"options": api.Options(risky="no")},
        {"selection": api.Selection(mpm="itk")},
        {"selection": api.Selection(version="2.4.62")},
        {"selection": api.Selection(defines="SSL")},
    ],
)
def test_a_value_that_the_command_line_would_refuse_is_refused(host, given):
    with pytest.raises(api.InputError, match=r"^\w+ must be "):
        api.recommend(**{"selection": api.Selection(root=host.root), **given})


def test_options_in_the_place_of_a_selection_are_refused():
    with pytest.raises(TypeError, match="expected Selection, not Options"):
        api.recommend(api.Options())


def test_importing_it_loads_no_library():
    code = "import sys, tuner.api; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert not {"click", "jinja2", "psutil", "pydantic", "yaml", "tuner.rules"} & set(loaded)
