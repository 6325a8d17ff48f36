"""Whatever the bytes, only InputError comes out."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.httpd.generator import FAULTS, WORDS
from tuner.host.base import encode
from tuner.host.overlay import OverlayHost
from tuner.host.root import RootHost
from tuner.httpd.semantics.directories import directory_config
from tuner.httpd.semantics.tunables import SYNTAX
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.httpd.syntax.htaccess import read_access_file
from tuner.httpd.syntax.invocation import Invocation
from tuner.httpd.syntax.quoting import quote
from tuner.httpd.syntax.reader import read_config
from tuner.httpd.syntax.words import split_words
from tuner.model.errors import InputError

SECTIONS = (
    *("IfModule", "IfDefine", "IfVersion", "IfFile", "IfDirective", "IfSection", "Macro", "Perl"),
    *("VirtualHost", "Directory", "DirectoryMatch", "Directory ~"),
)
NAMES = (
    *("Include", "IncludeOptional", "Define", "UnDefine", "Use", "UndefMacro", "LoadModule"),
    *("ServerRoot", "DocumentRoot", "ErrorLog", "Options", "AllowOverride", "ServerName", *SYNTAX),
)
ODD = (
    "",
    '""',
    "/",
    "*",
    "[",
    "[z-a]",
    "[]",
    "(",
    "\\",
    "\0",
    "..",
    "C:",
    "~",
    "!",
    ">=",
    "9" * 5000,
)
word = st.sampled_from((*WORDS, *ODD, "A", "other")) | st.text(
    "/*?[]!^-\\\"'${}<>. 1aé", max_size=6
)
arguments = st.lists(word, max_size=3).map(" ".join)
directive = st.builds("{} {}".format, st.sampled_from(NAMES), arguments)


def section(inner):
    def build(name, args, lines):
        return "\n".join([f"<{name} {args}>", *lines, f"</{name.split()[0]}>"])

    return st.builds(build, st.sampled_from(SECTIONS), arguments, st.lists(inner, max_size=3))


block = st.recursive(directive | st.sampled_from(FAULTS) | arguments, section, max_leaves=6)
files = st.lists(block, max_size=4).map("\n".join).map(encode) | st.binary(max_size=40)


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    return RootHost(str(tmp_path_factory.mktemp("empty")))


@settings(max_examples=300)
@given(files, files, st.sampled_from([(2, 2), (2, 4), (2, 4, 62)]), st.booleans())
def test_any_configuration_is_read_or_refused(empty, main, other, version, flag):
    host = OverlayHost(empty, {"/httpd.conf": main, "/other": other})
    invocation = Invocation("/httpd.conf", "/", version, (), windows=flag, default_mpm="event")
    with suppress(InputError):
        servers = VirtualHosts(read_config(host, invocation))
        servers.clamps(), servers.log_files(), servers.tunables()
        for server in servers.all:
            found = directory_config(server, server.document_root or "/a/1")
            assert server.name is not None
            assert server.setting("KeepAliveTimeout").effective is not None
            assert isinstance(found.reads_htaccess, bool)
            assert isinstance(found.options, frozenset)


@given(files)
def test_any_access_file_is_read_or_refused(data):
    with suppress(InputError):
        assert all(each.line >= 1 for each in read_access_file(data, "/.htaccess")[0])


@given(st.text("ab \t\\\"'<>#$é\xa0", max_size=8))
def test_a_quoted_word_reads_back_as_itself(text):
    assert split_words(f"Name {quote(text)} next") == ["Name", text, "next"]


@pytest.mark.parametrize("text", ["a\nInclude /x", "/srv/${HOME}", "a\0"])
def test_what_no_quoting_can_protect_is_refused(text):
    with pytest.raises(InputError, match="cannot be written"):
        quote(text)
