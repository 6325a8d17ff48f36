"""Tab, as click answers it and in the real shells."""

import os
import pty
import re
import select
import shlex
import subprocess
import sys

import click
import pytest

from tests.support.namespace import CHECKOUT
from tests.support.programs import find
from tuner.cli.main import COMMANDS, cli
from tuner.cli.manpage import every_command
from tuner.cli.tab_completion import answer

# What is typed before Tab, and the line after it.
KEYS = {
    "tuner recom": "tuner recommend",
    "tuner fleet roll": "tuner fleet rollback",
    "tuner recommend --fail-on cr": "tuner recommend --fail-on critical",
    "tuner diff --only noatime,hostname-l": "tuner diff --only noatime,hostname-lookups",
    "tuner diff --profile small": "tuner diff --profile small-vm",
    "tuner diff --profile=small": "tuner diff --profile=small-vm",
    "tuner diff --profile ou": "tuner diff --profile ours.yaml",
    "tuner diff --instance t3.sm": "tuner diff --instance t3.small",
    "tuner diff --root we": "tuner diff --root web1",
    "tuner diff --root=we": "tuner diff --root=web1",
    "tuner diff --cpus=2 --ris": "tuner diff --cpus=2 --risky",
    "tuner fleet apply --format ": "tuner fleet apply --format",
    "tuner bundle --output=ou": "tuner bundle --output=ours.yaml",
    "tuner diff --snapshot web1.": "tuner diff --snapshot web1.json",
}


def offered(line):
    kind, *items = answer(cli, "=" + line.replace(" ", "\n"))
    return [item.partition("\t")[0] for item in items] if kind == "plain" else [f"<{kind}>"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", list(COMMANDS)),
        ("--vers", ["--version"]),
        ("fleet a", ["apply"]),
        ("apply --allow", ["--allow-restart"]),
        ("check --format ", ["nagios", "prometheus"]),
        ("explain hostname-l", ["hostname-lookups"]),
        ("diff --memory bad --skip noatime,hostname-l", ["noatime,hostname-lookups"]),
        ("diff --skip noatime,noati", []),
        ("capacity --profile s", ["shared-hosting", "small-vm", "static-mirror"]),
        ("diff --profile ./", ["<file>"]),
        ("capacity --current-type t3.sm", ["t3.small"]),
        ("generate --out ", ["<dir>"]),
        ("logs ", ["<file>"]),
    ],
)
def test_what_is_offered(line, words):
    assert offered(line) == words


def test_every_value_that_names_something_completes():
    for ctx in every_command(click.Context(cli)):
        for param in ctx.command.params:
            if re.search(r"\b(FILE|DIR|RULE|TYPE|INVENTORY)\b", param.metavar or ""):
                assert param.shell_complete(ctx, ""), (ctx.command_path, param.name)


def read_until(screen, pattern):
    text = ""
    while not (found := re.search(pattern, text)):
        assert select.select([screen], [], [], 60)[0], text
        text += os.read(screen, 4096).decode(errors="replace")
    return found


# Each loads the script, and binds Ctrl-T to print the line and clear it.
START = {
    "bash": (
        "--norc --noprofile",
        'eval "$(tuner completion bash)"; '
        """bind -x '"\\C-t": echo "line=<$READLINE_LINE>"; READLINE_LINE='""",
    ),
    "zsh": (
        "-f",
        "tuner completion zsh >_tuner; fpath=($PWD $fpath); autoload compinit; compinit -u; "
        'say() { echo "line=<$BUFFER>"; BUFFER= }; zle -N say; bindkey "^T" say',
    ),
    "fish": (
        "--no-config",
        "set fish_autosuggestion_enabled 0; tuner completion fish | source; bind \\t complete; "
        """bind \\ct 'echo "line=<"(commandline)">"; commandline ""'""",
    ),
}


@pytest.mark.parametrize(
    ("shell", "typed"),
    [
        ("bash", ["tuner recom", "tuner diff --profile=small", "tuner diff --root we"]),
        *(pytest.param(shell, list(KEYS), marks=pytest.mark.slow) for shell in START),
    ],
)
def test_tab_in_a_real_shell(shell, typed, tmp_path):
    program = find(shell) or pytest.skip(f"{shell} is not installed")
    for name in ("bin", "web1"):
        (tmp_path / name).mkdir()
    for name in ("ours.yaml", "web1.json"):
        (tmp_path / name).touch()
    (tmp_path / "bin/tuner").write_text(
        f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m tuner "$@"'
    )
    (tmp_path / "bin/tuner").chmod(0o755)
    env = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin", "HOME": str(tmp_path), "TERM": "vt100"}
    env["PYTHONPATH"] = str(CHECKOUT)
    flags, setup = START[shell]
    screen, terminal = pty.openpty()
    argv = ["setsid", "--ctty", program, *flags.split(), "-i"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    lines = {}
    with subprocess.Popen(argv, **streams, env=env, cwd=tmp_path) as process:
        try:
            os.write(screen, f"{setup}; printf 'rea%s\\n' dy\n".encode())
            read_until(screen, "ready")
            for keys in typed:
                os.write(screen, f"{keys}\t\x14".encode())
                lines[keys] = read_until(screen, r"line=<(tuner.*?)[ /]?>")[1]
        finally:
            process.kill()
            os.close(screen)
            os.close(terminal)

    assert lines == {keys: KEYS[keys] for keys in typed}
