import json

import pytest

from tests.support.advice import running
from tests.support.namespace import CHECKOUT
from tuner.advice.profiles import load_profile, profile_values, shipped_profile, shipped_profiles
from tuner.model.errors import InputError
from tuner.model.units import GIB, parse_size

CLEAN = "extends: php-app\nreserve: 2G\npin:\n  apache:\n    KeepAlive: Off\n"


def load(tmp_path, content):
    path = tmp_path / "own.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_profile(str(path))


@pytest.mark.parametrize(
    "text", ["2G", "2GB", "2 GiB", "2.0g", "2048m", " 2\u00a0gb", "2147483648"]
)
def test_sizes_as_people_write_them(text):
    assert parse_size(text) == 2 * GIB


@pytest.mark.parametrize("name", shipped_profiles())
def test_a_shipped_profile_is_the_same_unchecked(name):
    assert repr(shipped_profile(name)) == repr(load_profile(name))


def test_a_profile_survives_being_written_out(tmp_path):
    profile = load(tmp_path, CLEAN + "  php-fpm:\n    www:\n      pm.max_children: 9\n")
    assert profile.pin.php_fpm == {"www": {"pm.max_children": "9"}}
    assert load(tmp_path, json.dumps(profile_values(profile))) == profile


@pytest.mark.parametrize("name", shipped_profiles())
def test_every_shipped_profile_loads_and_is_in_the_manual(name):
    page = (CHECKOUT / "docs/profiles.md").read_text("utf-8")

    assert load_profile(name).name == name
    assert f"`{name}`" in page, f"add a row for `{name}` to the table in docs/profiles.md"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        b"# caf\xe9\n" + CLEAN.rstrip().encode(),
        f"# für\n{CLEAN}".encode("cp850"),
        CLEAN.replace("  ", "\t"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN + "skip:\n",
        CLEAN + "description:\n",
        CLEAN + 'format: "1"\n',
    ],
)
def test_a_profile_extends_another_however_it_was_saved(tmp_path, content):
    profile = load(tmp_path, content)

    assert (profile.php_share, profile.reserve) == (1, 2 * GIB)
    assert profile.pin.apache == {"KeepAlive": "Off"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\nreserv: 1G\n", "own.yaml:2: unknown key reserv; did you mean reserve?"),
        ("reserve: lots\n", "own.yaml:1: reserve: 'lots' is not a size"),
        ("pin:\n  apache: {MaxRequestWorker: 5}\n", "did you mean MaxRequestWorkers?"),
        ('pin:\n  apache: {Timeout: "5\\nInclude /x"}\n', "Timeout must be a whole number"),
        ("pin: {}\npin: {}\n", "own.yaml:2: pin is given twice"),
        ("format: 2\n", "reads profile format 1, not 2"),
        ("extends: own.yaml\n", "extends itself"),
        ("a: &a [1]\nb: *a\n", "no aliases"),
        ("a: [\n", "not valid YAML"),
        ("skip:\n  noatime:\n", "own.yaml:2: skip.noatime"),
    ],
)
def test_a_bad_profile_names_the_place_and_cause(tmp_path, content, message):
    with pytest.raises(InputError) as error:
        load(tmp_path, content)

    assert message in str(error.value)


def test_a_skipped_rule_is_listed_with_its_reason(server, tmp_path):
    load(tmp_path, "skip:\n  hostname-lookups: the audit needs names\n")

    plan = server("HostnameLookups On\n").advise(profile=str(tmp_path / "own.yaml")).plan
    assert "hostname-lookups" not in [item.rule.id for item in plan.items]
    assert plan.skipped[0].reason == "the audit needs names"


@pytest.mark.parametrize(
    ("config", "options", "name"),
    [
        ("", {}, "general"),
        ("", {"alter": running([], "512M")}, "small-vm"),
        ("", {"php": "fpm"}, "php-app"),
        ("ProxyPass / http://localhost:8080/\n", {"modules": ["proxy"]}, "reverse-proxy"),
        ("LoadModule csp_module_sa /opt/CSPa24.so\n", {}, "api-gateway"),
        (
            "".join(
                f"<VirtualHost *>\nServerName s{n}\nSuexecUserGroup u{n} g\n</VirtualHost>\n"
                for n in range(10)
            ),
            {"modules": ["suexec"]},
            "shared-hosting",
        ),
    ],
)
def test_picks_a_profile_and_says_why(server, config, options, name):
    advice = server(config, **options).advise()

    assert advice.profile.name == name
    assert advice.profile_reason
