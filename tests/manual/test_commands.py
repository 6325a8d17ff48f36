"""Every command on every page is run, in the page's order, against real Apache and PHP-FPM.

A command added to a page needs no entry here. If it reads a file that the page has not made,
add that to `EXAMPLES` in reader.py.
"""

import importlib.util
import os
import re
import shlex
import subprocess
from itertools import takewhile

import click
import pytest

from tests.manual.pages import CHECKOUT, PAGES, blocks, commands, scripts, text
from tests.manual.reader import Reader
from tests.support.sandbox import Sandbox
from tuner.cli.main import cli

NOT_RUN = {
    r"scripts/test|\.ci/run": "it runs these tests",
    r"> docs/|scripts/generate|manual\.sample": "it rewrites files that tests compare",
    r"scripts/bench|-m benchmarks": "a benchmark needs minutes of a quiet machine",
    r"--install-recorder": "it needs systemd; scripts/vm-recorder-check runs it",
    r"scripts/vm": "it boots a virtual machine",
    r"-m tests\.httpd\.differential": "thousands of trees; tests/httpd runs the first 120",
    r"\b(pip|pipx|uv|uvx|git clone) |bundle --for": "a sandbox has no network",
}
SLOW = re.compile(r"tuner (optimize|bundle)|hosts\.ini|tuner\.pyz")
CHANGES_THE_SERVER = re.compile(r" (apply|rollback|patch)\b|hosts\.ini|https://")


def can_run(command):
    return not any(re.search(pattern, command) for pattern in NOT_RUN)


def to_run(page, *, slow):
    """What follows a slow command in its block may rest on it, and so is slow too."""
    runnable = [filter(can_run, script) for script in scripts(page)]
    return [x for each in runnable for x in takewhile(lambda x: slow or not SLOW.search(x), each)]


def runs():
    for page in PAGES:
        quick, whole = to_run(page, slow=False), to_run(page, slow=True)
        if quick:
            yield pytest.param(page, quick, id=page.name)
        if whole != quick:
            yield pytest.param(page, whole, id=f"{page.name}-whole", marks=pytest.mark.slow)


def succeeded(command, done):
    if "Traceback" in done.stdout + done.stderr:
        return False
    if "tuner check" in command:  # Nagios's codes, of which 3 is a failure to check.
        return done.returncode < 3 and "tuner: " not in done.stderr
    if " verify" in command and done.returncode == 3:  # Trials this short are mostly noise.
        return bool(re.search(r"^Verdict: worse.* The responses are the same", done.stdout, re.M))
    return done.returncode == 0


def shows_the_real_copy(page, printed):
    assert blocks(page, "apache")[0] in re.sub(r"(?m)^\+", "", printed)


def shows_a_real_sample(page, printed):
    def keys(output):
        return re.findall(r"(\w+)=", re.search(r"(?m)^[\d:]{8} workers=.*", output)[0])

    # Only a server at a limit names one.
    assert [*keys(printed), "limit"][: len(keys(text(page)))] == keys(text(page))


SHOWS_OUTPUT = {"htaccess.md": shows_the_real_copy, "evidence.md": shows_a_real_sample}


@pytest.fixture(scope="module")
def common_reader():
    with Sandbox(php="fpm") as box:
        yield Reader(box)


@pytest.fixture
def reader(request, sandbox, lines):
    """Pages that leave the server as it is share one."""
    if any(map(CHANGES_THE_SERVER.search, lines)):
        return Reader(sandbox(php="fpm"))
    shared = request.getfixturevalue("common_reader")
    shared.clear_home()
    return shared


@pytest.mark.parametrize(("page", "lines"), list(runs()))
def test_every_command_works(reader, page, lines):
    failures, printed = [], ""

    for line in lines:
        done = reader.type(line)
        printed += done.stdout
        if not succeeded(line, done):
            failures.append(f"$ {line}\n{done.stdout}{done.stderr}[exit status {done.returncode}]")

    assert not failures, "\n\n".join(failures)
    assert reader.box.get("/shop/").body == b"shop"
    if page.name in SHOWS_OUTPUT:
        SHOWS_OUTPUT[page.name](page, printed)


@pytest.mark.slow
@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x, "python")], ids=lambda x: x.name)
def test_every_python_example_works(sandbox, page):
    done = Reader(sandbox(php="fpm")).run_python("".join(blocks(page, "python")))

    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("line", sorted({x for p in PAGES for x in commands(p) if not can_run(x)}))
def test_a_command_that_cannot_run_here_names_real_things(line):
    subprocess.run(["bash", "-n", "-c", line], check=True)
    for script in re.findall(r"(?:scripts|\.ci)/[\w-]+", line):
        assert (CHECKOUT / script).is_file()
        assert script.startswith(".ci") or os.access(CHECKOUT / script, os.X_OK)
    for module in re.findall(r"python3? -m ([\w.]+)", line):
        assert importlib.util.find_spec(module)
    for name in re.findall(r"(?:scripts/bench|-m benchmarks) ([a-z_]+)", line):
        assert (CHECKOUT / f"benchmarks/{name}.py").is_file()
    for arguments in re.findall(r"^(?:sudo )?tuner ([^|>&]*)", line):
        name, *words = shlex.split(arguments)
        context = click.Context(cli)
        cli.get_command(context, name).make_context(name, words, context)


def test_every_reason_not_to_run_is_still_needed():
    shown = "\n".join(line for page in PAGES for line in commands(page))

    assert [pattern for pattern in NOT_RUN if not re.search(pattern, shown)] == []


def test_commands_are_found_in_blocks_and_in_sentences(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "`tuner bench` and `tuner fleet diff` are names; `tuner explain\nsmt` is not.\n"
        "```sh\n# First\ntuner logs \\\n  a.log  # why\nls\n```\n```text\n`tuner no such`\n```\n"
    )

    assert scripts(page) == [["tuner logs a.log", "ls"], ["sudo tuner explain smt"]]
