import subprocess
import sys

import pytest

from tuner.report import table
from tuner.report.table import table_lines


def test_columns_line_up_by_what_a_terminal_shows():
    rows = [("Site", "Hits", "Note"), ("日本", "7", ""), ("a", "12,345", "slow")]

    assert table_lines(rows, right=(1,)) == [
        "  Site    Hits  Note",
        "  日本       7",
        "  a     12,345  slow",
    ]


def test_a_cell_stays_text(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")

    _, line = table_lines([("a", "b"), ("[red]:fire:[/]", "\x1b[2J\n\udcff")])

    assert line == r"  [red]:fire:[/]  \x1b[2J\n\xff"


def test_nothing_is_cut_or_broken_whatever_the_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "10")
    path, value = "/srv/" + "long " * 20 + "name", "x " * 60 + "y"

    assert table_lines([("Path", "Hits"), (path, "1"), ("/", "22")], right=(1,)) == [
        "  Path  Hits",
        f"  {path}\n           1",
        "  /       22",
    ]
    assert table_lines([("Name", "Value"), ("a", value)])[1] == f"  a     {value}"


def test_a_repeated_row_is_drawn_once(monkeypatch):
    drawn, draw = [], table._drawn
    monkeypatch.setattr(table, "_drawn", lambda rows, *how: drawn.extend(rows) or draw(rows, *how))

    lines = table_lines([("Name", "Value"), *[("a", "1"), ("b", "2")] * 5000])

    assert lines[1:] == ["  a     1", "  b     2"] * 5000
    assert len(drawn) == 3


@pytest.mark.parametrize(
    "args",
    [("watch", "--help"), ("recommend",), ("recommend", "--format=json"), ("diff", "--patch")],
)
def test_a_command_without_a_table_loads_neither_rich_nor_the_decoder(server, args):
    where = ("--root", server("HostnameLookups On\n").root, "--profile", "general")
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "tuner",
        *args,
        *where * ("--help" not in args),
    ]

    done = subprocess.run(command, capture_output=True, text=True, check=True)

    loaded = {line.rpartition(" ")[2] for line in done.stderr.splitlines()}
    assert loaded & {"click", "rich", "bs4"} == {"click"}
