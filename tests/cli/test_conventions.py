"""What a Unix user expects of any command: help, a man page, pipes, colour and a full -v."""

import os
import pty
import re
import shlex
import subprocess
import sys

import click
import pytest

from tests.support.advice import MAIN
from tests.support.command import tuner
from tests.support.namespace import CHECKOUT
from tests.support.programs import require
from tuner import __version__
from tuner.cli.main import cli
from tuner.cli.manpage import every_command, man_page

ROOT = click.Context(cli, info_name="tuner")
COMMANDS = [ROOT, *every_command(ROOT)]
TUNER = [sys.executable, "-m", "tuner"]
each_command = pytest.mark.parametrize("ctx", COMMANDS, ids=lambda ctx: ctx.command_path)


def parse(words):
    """Converts every value as a run would, and returns the command's name."""
    command, ctx = cli, ROOT
    while isinstance(command, click.Group):
        name, *words = words
        command = command.get_command(ctx, name)
        ctx = click.Context(command, ctx, name)
    click.Command.parse_args(command, ctx, words)
    return ctx.command_path


@each_command
def test_help_has_examples_that_parse(ctx):
    examples = re.search(r"Examples?:\n(.*?)\n\n", ctx.get_help(), re.S)[1].replace("\\\n", "")
    shown = [re.search(r"\btuner (.*?)( [|>#]|$)", line)[1] for line in examples.splitlines()]
    names = [parse(shlex.split(line)) for line in shown]

    assert any(name.startswith(ctx.command_path) for name in names)


@each_command
def test_every_option_has_help(ctx):
    assert [x.name for x in ctx.command.params if isinstance(x, click.Option) and not x.help] == []


def test_the_man_page_is_current():
    assert (CHECKOUT / "man/tuner.1").read_text() == man_page(cli), "run scripts/generate"


def test_groff_sets_every_option_and_example_as_it_is_typed():
    groff = [require("groff"), "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=100n"]
    done = subprocess.run(
        groff, input=man_page(cli), capture_output=True, encoding="utf-8", check=True
    )

    assert done.stderr == ""
    assert """--log-format '%h %l %u %t "%r" %>s %b %D'""" in done.stdout
    assert "--server-name example.org \\\n" in done.stdout
    for ctx in COMMANDS:
        flags = [x for each in ctx.command.params for x in each.opts if x.startswith("-")]
        assert [x for x in (ctx.command_path, *flags) if f" {x}" not in done.stdout] == []


def test_the_version_and_help_load_nothing_but_click():
    done = tuner("--version", PYTHONPROFILEIMPORTTIME="1")
    helped = tuner("--help", PYTHONPROFILEIMPORTTIME="1")

    assert done.stdout == f"tuner {__version__}\n"
    assert "tuner.cli.main" in helped.stderr
    assert not re.search(
        r"\b(jinja2|psutil|pydantic|yaml|tuner\.(advice|probe|rules))\b", helped.stderr
    )


def with_a_closed_pipe(stream, *args):
    reader, writer = os.pipe()
    os.close(reader)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: writer}
    with open(writer, "wb"):
        return subprocess.run([*TUNER, *map(str, args)], **streams, text=True, check=False)


@pytest.mark.parametrize("args", ["--help", "--version", "fleet", "check --help", "man"])
def test_a_closed_pipe_is_quiet(args):
    done = with_a_closed_pipe("stdout", *args.split())

    assert (done.returncode, done.stderr) == (0, "")


def test_a_closed_pipe_costs_neither_the_exit_status_nor_the_other_stream(server):
    args = ("diff", "--patch", "--exit-code", "-v", "--root", server("HostnameLookups On\n").root)
    no_reader, no_listener = (
        with_a_closed_pipe("stdout", *args),
        with_a_closed_pipe("stderr", *args),
    )

    assert (no_reader.returncode, no_listener.returncode) == (1, 1)
    assert "Once the files are in place" in no_reader.stderr
    assert "+HostnameLookups Off" in no_listener.stdout


@pytest.mark.parametrize(
    ("redirection", "status", "said"),
    [
        (">&-", 0, ""),
        (">/dev/full", 2, "tuner: cannot write the output: No space left on device\n"),
    ],
)
def test_output_that_cannot_be_written(redirection, status, said):
    script = f"{shlex.join(TUNER)} man {redirection}"
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=False)

    assert (done.returncode, done.stderr) == (status, said)


@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_no_color_on_a_terminal(server, no_color, is_coloured):
    argv = [*TUNER, "recommend", "--only", "hostname-lookups"]
    argv += ["--root", server("HostnameLookups On\n").root]
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb"):
        env = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
        subprocess.run(argv, stdout=terminal, stderr=terminal, env=env, check=True)
        text = shown.read(4096)

    assert b"Apache" in text
    assert (b"\x1b[" in text) == is_coloured


def test_verbose_names_the_files_given_to_it_too(server, tmp_path):
    snapshot, log = CHECKOUT / "tests/formats/snapshot-1.json", tmp_path / "a\x1b.log"
    recording = CHECKOUT / "tests/formats/recording-1.json"
    log.write_text('::1 - - [01/Mar/2026:10:00:00 +0000] "GET / HTTP/1.1" 200 5\n')
    advised = tuner("recommend", "-v", "--snapshot", snapshot, "--recording", recording)
    summed = tuner("logs", "-v", log, "--root", server().root)

    assert f"tuner: reading {snapshot}\n" in advised.stderr
    assert f"tuner: reading {recording}\n" in advised.stderr
    assert f"tuner: reading {tmp_path}/a\\x1b.log\n" in summed.stderr
    assert not re.search(r"\.pyc?$", advised.stderr, re.M)


@pytest.mark.slow
def test_verbose_names_all_that_strace_sees_of_an_apply(sandbox, tmp_path):
    box = sandbox(mpm="event", php="fpm")
    box.start()
    strace = [
        require("strace"),
        "-o",
        tmp_path / "calls",
        "-zye",
        "trace=openat,vfork,clone,clone3",
    ]
    said = box.run(*strace, *TUNER, "apply", "-v", "--yes", "--concurrency", "300").stderr
    calls = (tmp_path / "calls").read_text()

    named = re.findall(r"^tuner: reading (.*)", said, re.M)
    real = {*named, *box.run("realpath", "-m", *named).stdout.splitlines()}
    opened = re.findall(r'"(.*)", O_RDONLY(?!.*O_DIRECTORY).* = \d+<(.*)>', calls)
    # What Python and the C library load for themselves.
    runtime = r"\.(pyc?|so[.\d]*|pth|cfg)$|-info/|/locale|/gconv/|/zoneinfo/|/ssl/.*\.cnf$"
    runtime += r"|^/etc/(ld\.so\.cache|localtime|nsswitch\.conf|passwd|group|hosts?(\.conf)?)$"
    runtime += r"|^/etc/(resolv|gai)\.conf$|^/proc/sys/vm/overcommit_memory$"
    runtime += r"|/tuner-stage-\w+$"  # A directory, as it is removed.
    missed = {
        path
        for given, path in opened
        if not {given, path, re.sub(r"/\d+(?=/)", "/*", path)} & real
        and not re.search(runtime, path)
    }
    assert MAIN in named
    assert missed == set()
    started = re.findall(r"^(?:vfork|clone3?)\((?!.*CLONE_THREAD)", calls, re.M)
    commands = re.findall(r"^tuner: running (.*)", said, re.M)
    commands.remove("/usr/sbin/apache2ctl graceful")  # By a second process, which is not traced.
    assert len(commands) == len(started) > 0


@pytest.mark.parametrize("words", [("-v", "recommend"), ("-v", "recommend", "-v")])
def test_verbose_may_come_before_the_command(server, words):
    root = server().root

    def configuration(*args):
        return [x for x in tuner(*args, "--root", root).stderr.splitlines() if "apache2" in x]

    assert configuration(*words) == configuration("recommend", "-v") != []
