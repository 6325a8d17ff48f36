"""What the differential test cannot show: copies, other versions, doubt, and places."""

import os

import pytest

from tests.support.trees import Link
from tuner.host.root import RootHost
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.httpd.syntax import limits
from tuner.httpd.syntax.htaccess import read_access_file
from tuner.httpd.syntax.invocation import Invocation
from tuner.httpd.syntax.reader import read_config
from tuner.model.errors import InputError
from tuner.model.unknown import Unknown


class Unprivileged(RootHost):
    """Root can read every file, so permissions alone would not make one unreadable."""

    def read_bytes(self, path, **options):
        if "secret" in path:
            return Unknown(f"cannot read {path}: permission denied")
        return super().read_bytes(path, **options)


def effective(config, name):
    return VirtualHosts(config).main.setting(name).effective


def fatal(config):
    return [(p.origin.line, p.cause) for p in config.problems if p.fatal]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"\xef\xbb\xbfTimeout 9\n", "byte-order mark"),
        ("Timeout 9\r\n".encode("utf-16"), "UTF-16"),
        ("Timeout 9 # short\n", "a line of its own"),
        ("Include gone.conf\nTimeout 9\n", "no file /etc/gone.conf"),
        ("Include gone/*.conf\nTimeout 9\n", "no directory /etc/gone"),
        ("KeepAliveTimeout 1m\nTimeout 9\n", "not '1m'"),
        ("MinSpareServers 1\nTimeout 9\n", "event MPM"),
    ],
)
def test_what_httpd_would_refuse_is_reported_and_reading_goes_on(read, text, cause):
    config = read(text)

    [(line, said)] = fatal(config)
    assert line == 1
    assert cause in said
    assert effective(config, "Timeout") == "9"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("\n<Directory />\n", 2, "not closed"),
        ("<IfDefine NO>\n<Files a>\n</IfDefine>\n", 3, "expected </Files>"),
        ("</Directory>\n", 1, "closes no section"),
        ("<Directory /\n</Directory>\n", 1, "closing >"),
        ("<Macro M>\n", 1, "not closed"),
        ("Include httpd.conf\n", 1, "include loop"),
        ("<Macro M>\nUse M\n</Macro>\nUse M\n", 2, "uses itself"),
        ("<If x>\n" * 65, 65, "nest deeper"),
        ("Define A aa\n" + "Define A ${A}${A}\n" * 30, 24, "limit"),
        (b"\x7fELF\0\0\1", None, "not a text file"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_line(read, text, line, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read(text)

    assert (caught.value.file, caught.value.line) == ("/etc/httpd.conf", line)


def test_a_missing_main_file_a_fifo_and_a_directory_loop_are_refused(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "loop").mkdir()
    (tmp_path / "loop/again").symlink_to(".")
    (tmp_path / "a").write_text("IncludeOptional fifo")
    (tmp_path / "b").write_text("Include loop")

    for main, cause in {"none": "no such", "fifo": "FIFO", "a": "FIFO", "b": "leads back"}.items():
        with pytest.raises(InputError, match=cause):
            read_config(RootHost(str(tmp_path)), Invocation(main, "/"))


def test_includes_nest_as_deep_as_in_httpd_and_no_deeper(read):
    files = {f"/etc/{n}": f"Include {n + 1}\n" for n in range(1, 129)}
    files["/etc/129"] = "Timeout 9\n"

    assert effective(read("Include 2", files), "Timeout") == "9"
    with pytest.raises(InputError, match="deeper"):
        read("Include 1", files)


def test_includes_and_macros_that_multiply_meet_a_limit(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 1000)
    monkeypatch.setattr(limits, "MAX_MACRO_LINES", 1000)
    files = {f"/etc/{n}": f"Include {n + 1}\n" * 2 for n in range(40)}
    macros = "".join(f"<Macro M{n}>\nUse M{n + 1}\nUse M{n + 1}\n</Macro>\n" for n in range(40))

    with pytest.raises(InputError, match="1,000 files"):
        read("Include 0", files)
    with pytest.raises(InputError, match="1,000 lines from macros"):
        read(macros + "Use M0\n")


def test_an_unreadable_include_hides_what_it_could_override(read):
    text = "Timeout 9\nInclude secret.conf\nKeepAlive Off\n"
    config = read(text, {"/etc/secret.conf": ""}, host=Unprivileged)

    assert "secret.conf" in effective(config, "Timeout").reason
    assert isinstance(effective(config, "MaxRequestWorkers"), Unknown)
    assert effective(config, "KeepAlive") == "Off"
    assert not config.problems


def test_an_unreadable_include_in_a_virtual_host_hides_only_that_host(servers):
    text = "<VirtualHost *>\nInclude secret\n</VirtualHost>\n<VirtualHost *>\n</VirtualHost>\n"
    found = servers(text, {"/etc/secret": ""}, host=Unprivileged)

    known = [isinstance(server.setting("Timeout").effective, str) for server in found.all]
    assert known == [True, False, True]


def test_an_undefined_variable_is_unknown_even_through_define_and_macro(read):
    text = "Define A ${B}\n<Macro M $n>\nThreadsPerChild $n\nTimeout 9\n</Macro>\nUse M ${A}\n"
    config = read(text)

    assert "${B}" in effective(config, "ThreadsPerChild").reason
    assert isinstance(effective(config, "MaxRequestWorkers"), Unknown)
    assert (effective(config, "ServerLimit"), effective(config, "Timeout")) == ("16", "9")
    assert [(p.origin.line, p.fatal) for p in config.problems] == [(1, False)]


@pytest.mark.parametrize(
    ("opening", "options", "decided"),
    [
        ("IfVersion >= 2.4", {"version": (2, 4)}, "9"),
        ("IfVersion < 2.4", {"version": (2, 4)}, "60"),
        ("IfVersion >= 2.4.26", {"version": (2, 4)}, None),
        ("IfDefine ${X}", {"env_complete": False}, None),
        ("IfDirective SecRule", {"static_modules": ("security2_module",)}, None),
        ("IfDirective StrictHostCheck", {"version": (2, 4, 37)}, None),
        ("IfDirective php_value", {"static_modules": ("php7_module",)}, "9"),
        ("IfModule prefork.c", {"mpm": None}, None),
        ("IfModule prefork.c", {"mpm": None, "default_mpm": "prefork"}, "9"),
        ("IfModule mpm_winnt.c", {"mpm": None, "windows": True}, "9"),
    ],
)
def test_a_condition_is_decided_only_where_it_can_be(read, opening, options, decided):
    config = read(f"<{opening}>\nTimeout 9\n</{opening.split()[0]}>\nKeepAlive Off\n", **options)

    value = effective(config, "Timeout")
    assert isinstance(value, Unknown) if decided is None else value == decided
    assert effective(config, "KeepAlive") == "Off"


def test_doubt_follows_a_define_out_of_its_conditional(read):
    text = "<IfVersion > 2.4.9>\nDefine A 5\n</IfVersion>\nTimeout ${A}\n"
    config = read(text + "<IfDefine A>\nKeepAlive Off\n</IfDefine>\n", version=(2, 4))

    assert isinstance(effective(config, "Timeout"), Unknown)
    assert isinstance(effective(config, "KeepAlive"), Unknown)


@pytest.mark.parametrize(
    ("load", "name"),
    [
        ("php7_module modules/libphp7.4.so", "mod_php7.c"),
        ("security2_module modules/mod_security2.so", "mod_security2.c"),
        ("csp_module_sa /opt/mod_csp.so", "mod_csp.c"),
        ("dispatcher_module modules/mod_dispatcher.so", "disp_apache2.c"),
    ],
)
def test_a_third_party_module_is_known_by_its_source_name(read, load, name):
    config = read(f"LoadModule {load}\n<IfModule {name}>\nTimeout 9\n</IfModule>\n")

    assert effective(config, "Timeout") == "9"


def test_the_files_name_the_mpm_unless_the_user_does(read):
    text = "<IfModule !prefork.c>\nLoadModule mpm_worker_module w.so\n</IfModule>\n"
    loaded = read(text + "LoadModule mpm_itk_module i.so", mpm=None, default_mpm="prefork")
    given = read("LoadModule mpm_worker_module w.so\nThreadLimit 9", mpm="prefork")
    assumed = read("", mpm=None, default_mpm="prefork")

    assert (loaded.mpm, loaded.mpm_assumed) == ("worker", False)
    assert (given.mpm, given.has_module("mpm_worker"), given.problems) == ("prefork", False, ())
    assert (assumed.mpm_assumed, assumed.has_module("mpm_prefork")) == (True, True)


def test_2_2_takes_an_empty_wildcard_but_not_the_newer_names(read):
    text = "Include d/*.conf\nMaxClients 9\nMaxConnectionsPerChild 5\n"
    config = read(text, {"/etc/d/README": ""}, version=(2, 2, 15), mpm="prefork")

    assert fatal(config) == [(3, "Apache 2.2 has no MaxConnectionsPerChild")]


def test_windows_paths_take_drives_backslashes_any_case_and_a_bom(read):
    text = '\ufeffServerRoot "c:\\APACHE"\nInclude Conf\\*.CONF\n'
    config = read(text, {"/Apache/conf/a.conf": "Timeout 9"}, windows=True, mpm=None)

    assert VirtualHosts(config).main.setting("Timeout").origin.file == "/Apache/conf/a.conf"
    assert (config.mpm, config.problems) == ("winnt", ())


@pytest.mark.parametrize("link", [Link("../there/a.conf"), "../there/a.conf"])
def test_a_file_keeps_the_name_of_its_link_even_if_the_copy_flattened_it(read, link):
    config = read("Include on/*", {"/etc/on/a.conf": link, "/etc/there/a.conf": "\nTimeout 9"})

    assert str(VirtualHosts(config).main.setting("Timeout").origin) == "/etc/on/a.conf:2"
    flattened = {} if isinstance(link, Link) else {"/etc/on/a.conf": "/etc/there/a.conf"}
    assert dict(config.flattened_links) == flattened


def test_lines_know_their_extent_and_the_use_lines_that_wrote_them(read):
    text = "<Macro In>\nTimeout \\\n 9\n</Macro>\n<Macro Out>\n<Files a>\n</Files>\nUse In\n"
    section, timeout = read(text + "</Macro>\nUse Out\n").directives

    assert (section.first_line, section.last_line, section.children) == (6, 7, ())
    assert (timeout.first_line, timeout.line) == (2, 3)
    assert [use.line for use in timeout.via] == [10, 8]


def test_a_line_that_mod_macro_loses_is_reported(read):
    config = read("<Macro M $n>\nTimeout $n\n</Macro>\nUse M 1\nUse M 2")

    assert effective(config, "Timeout") == "1"
    assert [(p.origin.line, p.fatal) for p in config.problems] == [(5, False)]
    assert [line for line, _ in fatal(read("<Macro M>\n</Macro>\nUse M\nTime\\\nout 9"))] == [4]


def test_only_server_level_includes_are_places_for_a_drop_in(read):
    text = "Timeout 1\nInclude d\nIncludeOptional e/*.conf\n<VirtualHost *>\nInclude d\n"
    text += "</VirtualHost>\n<Macro M>\nInclude d\n</Macro>\nUse M\n"
    config = read(text, {"/etc/d/a": "Timeout 2", "/etc/d/b": "Timeout 3"})

    assert [(point.pattern, point.files, point.end_order) for point in config.includes] == [
        ("/etc/d/*", (("/etc/d/a", 1), ("/etc/d/b", 2)), 3),
        ("/etc/e/*.conf", (), 3),
    ]
    assert config.files == ("/etc/httpd.conf", "/etc/d/a", "/etc/d/b")


def test_code_in_a_perl_section_is_not_configuration(read):
    config = read("<Perl >\nwhile (\n<FILE>) { ${x} }\n</Perl>\nTimeout 9\n")

    assert [directive.name for directive in config.directives] == ["perl", "timeout"]
    assert not config.problems


def test_an_access_file_is_parsed_but_not_evaluated():
    data = b"<IfModule !mod_x.c>\r\n  Include ${A} \\\r\n b\r\n</ifmodule>"
    [section] = read_access_file(data, "/w/.htaccess")[0]

    assert (section.name, section.args, section.last_line) == ("ifmodule", ("!mod_x.c",), 4)
    assert [(line.name, line.args) for line in section.children] == [("include", ("${A}", "b"))]


@pytest.mark.parametrize("data", [b"<Files a>", b"</Files>", b"\xef\xbb\xbfA", b"A " + b"x" * 9000])
def test_an_access_file_that_httpd_would_refuse_is_an_error(data):
    with pytest.raises(InputError, match=r"/w/\.htaccess:1: "):
        read_access_file(data, "/w/.htaccess")
