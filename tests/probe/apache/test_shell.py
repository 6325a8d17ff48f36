"""The reader of environment files, against a real shell."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.programs import require
from tests.support.trees import write_tree
from tuner.host.overlay import OverlayHost
from tuner.host.root import RootHost
from tuner.model.unknown import Unknown
from tuner.probe.apache.startup.shell import Shell


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    return RootHost(str(tmp_path_factory.mktemp("empty")))


def read(host, text):
    shell = Shell(OverlayHost(host, {"/vars": text.encode(errors="surrogateescape")}), {})
    shell.source("/vars")
    return shell


def by_a_real_shell(text):
    script = f"{text}\n{require('env')} -0"
    done = subprocess.run([require("sh"), "-c", script], env={}, capture_output=True, text=True)
    pairs = (entry.split("=", 1) for entry in done.stdout.split("\0") if entry)
    return {name: value for name, value in pairs if len(name) == 1 and name != "_"}


@pytest.mark.parametrize(
    "text",
    [
        'export A=1 B=\'x y\' C="a\\"b $D" # E=1',
        "A=1\nB=2\nexport A",
        "set -a\nA=a#b\nB=a\\ b\\\nc\nset +a\nC=1",
        "A=/etc/apache2-x; export B=${A##/etc/apache2-} C=${A%/*} D=${A#*/} E=${A%%e*}",
        'export A=${X:-d} B="${X-a b}" C=${X:+no} D="${X:-${Y:-deep}}"',
        ': ${A:=5}\n: "${A:=6}"\nexport A',
        'if [ -z "$X" ]; then export A=1; elif true; then export A=2; else export A=3; fi',
        "if [ a = b ]\nthen\n if true; then export B=1; fi\nelif test -n x\nthen export A=2\nfi",
        "[ -f /nonexistent ] && export A=1 || export B=2",
        "if ! [ a != a ] && [ ! -d /nonexistent ]; then export A=1; fi",
        "export A=1; unset A; export B='line\nbreak'",
        "export A=1\n(A=2)\nA=3 true\nexport B=$A",
        "cat >/dev/null <<END\nexport A=1\nEND\nexport B=2",
        'export A="it\'s" B=\'$A\' C="\\$A" D=$ E="a\\b"',
    ],
)
def test_as_a_real_shell(empty, text):
    expected = by_a_real_shell(text)

    assert expected
    assert read(empty, text).environment == expected


_VALUES = st.sampled_from(
    ["x", "", "'y z'", '"$A"', "${B:-d}", '"${A#x}"', "${C:+p}q", "$(echo r)"]
)
_NAMES = st.sampled_from("ABC")
_TESTS = st.sampled_from(
    ['[ -n "$A" ]', '[ "$B" = x ]', "true", "false", "[ 1 -lt 2 ]", '! [ "$C" ]']
)
_SIMPLE = st.one_of(
    st.builds("{}={}".format, _NAMES, _VALUES),
    st.builds("export {}={}".format, _NAMES, _VALUES),
    st.builds("export {}".format, _NAMES),
    st.builds("unset {}".format, _NAMES),
)
_STATEMENTS = st.recursive(
    _SIMPLE,
    lambda inner: st.one_of(
        st.builds("{}\n{}".format, inner, inner),
        st.builds("{} {} {}".format, _TESTS, st.sampled_from(["&&", "||"]), _SIMPLE),
        st.builds("if {}; then {}; else {}; fi".format, _TESTS, inner, inner),
        st.builds("if {}; then {}; elif {}; then {}; fi".format, _TESTS, inner, _TESTS, inner),
        st.builds("for i in 1 2; do {}; done".format, inner),
        st.builds("case $A in x) {};; *) {};; esac".format, inner, inner),
        st.builds("f() {{ {}; }}".format, inner),
        st.builds("( {} )".format, inner),
    ),
)


@settings(max_examples=100)
@given(st.lists(_STATEMENTS, max_size=5).map("\n".join))
def test_what_it_claims_to_know_is_right(empty, text):
    shell, real = read(empty, text), by_a_real_shell(text)
    unknown = {name for name, value in shell.values.items() if isinstance(value, Unknown)}

    assert shell.environment.items() <= real.items()
    assert all(shell.values.get(name) == real[name] for name in real.keys() - unknown)


def test_nothing_is_run_and_only_that_variable_is_lost(empty, tmp_path):
    shell = read(empty, f"export A=$(touch {tmp_path}/ran) B=2\nexport C=$A D=`id`\n")

    assert shell.environment == {"B": "2"}
    assert "/vars:2" in shell.values["C"].reason
    assert not (tmp_path / "ran").exists()


def test_includes_and_files_as_people_save_them(tmp_path):
    files = {"/a": b"\xef\xbb\xbfexport A=1\r\n# caf\xe9\r\n. /b\r\n. /a", "/b": "export\tB=$A"}
    shell = Shell(RootHost(str(write_tree(tmp_path, files))), {})
    shell.source("/a")

    assert shell.environment == {"A": "1", "B": "1"}
    assert "limit" in shell.unread[0].reason


@pytest.mark.parametrize(
    "text",
    [
        "A=x\n" + "A=$A$A\n" * 99,
        "A=x\n" + "A+=$A\n" * 99,
        'A="' + "$(x)${y}" * 5000,
        "! " * 5000 + "x",
        "function " * 5000,
    ],
    ids=["doubling", "appending", "unclosed", "negations", "functions"],
)
def test_hostile_files_end(empty, text):
    assert not isinstance(read(empty, text).values.get("A"), str)


_PIECES = [
    *"$(){}`'\"\\#;&|<>=![]\n\0 A",
    "if ",
    "then ",
    "fi",
    "else ",
    "export ",
    "for ",
    "${A",
    ". ",
    "test ",
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(_PIECES)).map("".join))
def test_any_text_leaves_earlier_variables_in_place(empty, text):
    assert read(empty, f"export Z=1\n{text}").environment["Z"] == "1"
