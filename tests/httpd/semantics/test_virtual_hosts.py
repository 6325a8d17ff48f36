import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuner.httpd.semantics.directories import directory_config
from tuner.httpd.semantics.mpm import MPM_DIRECTIVES, clamp
from tuner.model.unknown import Unknown


def vhost(body="", address="*:80"):
    return f"<VirtualHost {address}>\n{body}\n</VirtualHost>\n"


def test_a_setting_has_its_line_what_it_shadows_and_its_clamped_value(servers):
    found = servers("MaxClients 50\nmaxrequestworkers 1010\n")
    setting = found.tunables()["MaxRequestWorkers"]

    assert (setting.value, setting.effective, setting.origin.line) == ("1010", "400", 2)
    assert [(lost.value, lost.origin.line) for lost in setting.shadows] == [("50", 1)]
    assert [each.code for each in found.clamps()] == ["AH00513", "AH00515"]


def test_silent_corrections_have_no_code():
    written = {"StartServers": 9, "MaxRequestWorkers": 100, "MaxSpareThreads": 10}
    _, clamps = clamp("worker", written, (2, 4))

    assert [(c.name, c.effective, c.code) for c in clamps] == [
        ("StartServers", 4, None),
        ("MaxSpareThreads", 101, None),
    ]


@pytest.mark.parametrize(
    ("mpm", "written", "workers"),
    [
        ("prefork", {"ServerLimit": 500, "MaxRequestWorkers": 500}, 500),
        ("prefork", {"MaxRequestWorkers": 500, "ServerLimit": 500}, 256),
        ("worker", {"MaxRequestWorkers": 500, "ThreadsPerChild": 50}, 500),
        ("worker", {"ThreadsPerChild": 50}, 800),
    ],
)
def test_2_2_checks_each_line_against_those_before_it(mpm, written, workers):
    assert clamp(mpm, written, (2, 2))[0]["MaxRequestWorkers"] == workers


@given(st.sampled_from(sorted(MPM_DIRECTIVES)), st.data())
def test_effective_values_need_no_further_correction(mpm, data):
    """Not so on 2.2, which never checks a default against a limit."""
    version = (2, 4)
    names = st.sampled_from(MPM_DIRECTIVES[mpm])
    values, _ = clamp(mpm, data.draw(st.dictionaries(names, st.integers(-5, 300_000))), version)

    assert clamp(mpm, values, version) == (values, ())


@pytest.mark.parametrize(
    ("text", "version", "name", "effective"),
    [
        ("", (2, 2), "Timeout", "300"),
        ("", (2, 2), "MaxRequestsPerChild", "10000"),
        ("", (2, 4), "EnableSendfile", "Off"),
        ("", (2, 4), "ServerTokens", None),
        ("Timeout 5m", (2, 4), "Timeout", "5"),
        ("KeepAliveTimeout 500ms", (2, 4), "KeepAliveTimeout", "0.5"),
        ("KeepAliveTimeout 2mi", (2, 4), "keepalivetimeout", "120"),
        ("hostnamelookups DOUBLE", (2, 4), "HostnameLookups", "Double"),
        ("AsyncRequestWorkerFactor 2.9", (2, 4), "AsyncRequestWorkerFactor", "2"),
        ("Protocols h2 http/1.1", (2, 4), "Protocols", "h2 http/1.1"),
    ],
)
def test_a_virtual_host_inherits_values_as_httpd_reads_them(
    servers, text, version, name, effective
):
    [host] = servers(vhost() + text, version=version).vhosts

    assert (host.setting(name).value, host.setting(name).effective) == (None, effective)


@pytest.mark.parametrize(
    ("version", "expected"), [((2, 4), ["30", "30", "2", "5"]), ((2, 2), ["30", "30", "30", "5"])]
)
def test_keep_alive_timeout_comes_from_the_first_host_on_the_address(servers, version, expected):
    text = vhost("KeepAliveTimeout 30", "_default_:80") + vhost() + vhost("KeepAliveTimeout 2")
    hosts = servers(text + vhost(address="*:443"), version=version).vhosts

    assert [host.setting("KeepAliveTimeout").effective for host in hosts] == expected


def test_find_gives_every_scope_in_reading_order(servers):
    inner = "ServerName a\n<Directory /w>\n<Files f>\nEnableMMAP Off\n</Files>\n</Directory>"
    found = servers(vhost(inner) + "enablesendfile On\n").find("EnableSendfile", "ENABLEMMAP")

    assert [(f.directive.line, f.server.name, [s.name for s in f.sections]) for f in found] == [
        (5, "a", ["directory", "files"]),
        (9, "the main server", []),
    ]


def test_log_files_are_absolute_and_distinct(servers):
    text = 'ErrorLog logs/e\nCustomLog "|/bin/rotate x" common\nTransferLog ${X}/t\n'
    text += vhost("ErrorLog syslog:local1\nCustomLog /etc/logs/../logs/e c\nCustomLog C:/a c")

    assert servers(text).log_files() == ("/etc/logs/e", "/a")


@pytest.mark.parametrize(
    ("text", "version", "effective", "reads"),
    [
        ("", (2, 4), None, True),
        ("", (2, 2), "All", True),
        ("AllowOverride none", (2, 4), "None", False),
        ("AllowOverride None\nAllowOverrideList Redirect", (2, 4), "None", True),
    ],
)
def test_only_an_explicit_none_stops_htaccess(servers, text, version, effective, reads):
    found = directory_config(
        servers(f"<Directory />\n{text}\n</Directory>", version=version).main, "/w"
    )

    assert (found.allow_override.effective, found.reads_htaccess) == (effective, reads)


def test_a_section_with_an_undefined_variable_clouds_only_paths_that_it_could_name(servers):
    main = servers("<Directory ${APP}/bin>\nEnableSendfile On\n</Directory>").main

    assert directory_config(main, "/var/www").setting("EnableSendfile").effective == "Off"
    assert isinstance(
        directory_config(main, "/o/a/bin").setting("EnableSendfile").effective, Unknown
    )


@pytest.mark.parametrize(
    ("main", "address", "body", "tls"),
    [
        ("Listen 80", "*:80", "SSLEngine on", True),
        ("Listen 80\nSSLEngine on", "*:80", "", True),
        ("Listen 443", "*:443", "SSLCertificateFile /c", True),
        ("Listen 8443 https", "*:8443", "SSLCertificateFile /c", True),
        ("Listen 8443 https", "127.0.0.1:8443", "SSLCertificateFile /c", False),
        ("Listen 443 http", "*:443", "SSLCertificateFile /c", False),
        ("Listen 443", "*:443", "SSLCertificateFile /c\nSSLEngine off", False),
        ("Listen 443", "*:443", "", False),
    ],
)
def test_which_hosts_serve_tls(servers, main, address, body, tls):
    assert servers(f"{main}\n{vhost(body, address)}").vhosts[0].serves_tls == tls
