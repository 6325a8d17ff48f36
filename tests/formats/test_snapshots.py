import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.probing import facts_of, facts_of_tree
from tuner.formats.snapshot import store
from tuner.formats.snapshot.allowlist import kept_arguments
from tuner.formats.snapshot.store import dump_snapshot, load_snapshot, write_snapshot
from tuner.model.errors import InputError
from tuner.model.sysctl import Sysctls
from tuner.model.unknown import NOT_PROBED, Unknown

MAIN = "/etc/apache2/apache2.conf"
FROZEN = Path(__file__).with_name("snapshot-1.json")
PLAIN = (
    b"LoadModule mpm_prefork_module m.so\nMaxRequestWorkers 300\nTimeout ${T}\n"
    b"<VirtualHost *:80>\nDocumentRoot /caf\xe9\n</VirtualHost>\n"
)


@pytest.fixture
def facts(tmp_path):
    return facts_of_tree(tmp_path / "root", {MAIN: PLAIN})


def through_a_file(facts, tmp_path):
    write_snapshot(facts, tmp_path / "host.json")
    return load_snapshot(tmp_path / "host.json")


def test_facts_without_secrets_come_back_equal(facts, tmp_path):
    lookalike = {"reason": "a", "remedy": Unknown("b")}
    for live in (lookalike, {}, Unknown("no kernel", "ask")):
        changed = replace(facts, sysctls=Sysctls(live=live))
        assert through_a_file(changed, tmp_path) == changed


def test_the_corpus_keeps_its_settings(shared, tmp_path):
    for root in sorted((shared / "corpus/roots").iterdir()):
        facts = facts_of(root=str(root))
        loaded = through_a_file(facts, tmp_path)

        assert loaded.servers.tunables() == facts.servers.tunables()
        assert loaded.servers.log_files() == facts.servers.log_files()
        assert replace(loaded.apache.config, directives=()) == replace(
            facts.apache.config, directives=()
        )
        assert (loaded.unread, loaded.apache.layout) == (facts.unread, facts.apache.layout)


def test_format_1_stays_readable():
    facts = load_snapshot(FROZEN)

    assert facts.servers.main.setting("MaxRequestWorkers").effective == "150"
    assert facts.apache.service.children[0].rss_bytes > 0
    assert facts.fpms[0].pools[0].setting("pm.max_children").value == "5"
    # A renamed field would be dropped in silence.
    assert _keys(json.loads(FROZEN.read_text())) <= _keys(json.loads(dump_snapshot(facts)))


def _keys(value, above=""):
    if isinstance(value, list):
        return {key for each in value for key in _keys(each, above)}
    if isinstance(value, dict):
        return {above}.union(*(_keys(each, f"{above}.{name}") for name, each in value.items()))
    return {above}


def test_a_fact_that_an_older_snapshot_lacks_is_unknown(facts, tmp_path):
    document = json.loads(dump_snapshot(facts))
    del document["facts"]["mounts"]
    (tmp_path / "old.json").write_text(json.dumps(document))

    assert load_snapshot(tmp_path / "old.json").mounts == NOT_PROBED


@pytest.mark.parametrize(
    "lines",
    [
        "Define DB hunter2x",
        "Define API_TOKEN hunter2x\n<Location /hook/${API_TOKEN}>\n</Location>",
        "SetEnv DB_PASSWORD hunter2x",
        'RequestHeader set Authorization "Basic hunter2x"',
        "Header always set X-Key hunter2x\nHeader set Vary A \"expr=-R '203.0.113.9'\"",
        "RewriteCond %{REMOTE_ADDR} 203.0.113.9\nRewriteRule ^ /?k=hunter2x",
        "<Location />\nRequire ip 203.0.113.9 2001:db8::9\n</Location>",
        "<Location />\nRequire not host hunter2x.com\n</Location>",
        "SetEnvIf Remote_Addr 203.0.113.9 hunter2x",
        "<Location />\nRequire user hunter2x\nRequire expr \"-R '203.0.113.9'\"\n</Location>",
        "Allow from 203.0.113.9/24 env=hunter2x\nDeny from 203.0.113",
        "<If \"%{HTTP:X-Key} == 'hunter2x'\">\n</If>",
        "ProxyPass / ajp://app/ secret=hunter2x max=5",
        "ProxyPass / http://me:hunter2x@app/\nProxyPassReverse / http://me:a@b/hunter2x@app/",
        "ProxyPass / http://app/?k=hunter2x\nBalancerMember http://app hcuri=/hunter2x",
        '<Proxy "http://me:hunter2x@app">\nProxySet Secret=hunter2x\n</Proxy>',
        'SetHandler "proxy:fcgi://me:hunter2x@app"',
        'CustomLog "|/bin/ship --key hunter2x" common\nErrorLog "|$ship hunter2x"',
        "CustomLog a.log common \"expr=-R '203.0.113.9'\"",
        'LogFormat "[hunter2x-aaaa-bbbb-cccc@41058] %h" a\nLogFormat "api_key=hunter2x %h" b',
        "AuthLDAPBindPassword hunter2x\nOIDCClientSecret hunter2x",
        "php_value mysqli.default_pw hunter2x",
        "SSLSessionCache redis://:hunter2x@cache\nRemoteIPTrustedProxy 203.0.113.9",
        'Error "the password is hunter2x"',
        "hunter2x:$apr1$abc\nMIIEvQ+hunter2x/AAAA==",
        "Use absent hunter2x",
        "ProxyPass /t http://h/bot123456:AAHdqhunter2xCH1vGW/",
        "<Location /hook-9f8e7d6c5bhunter2x>\n</Location>",
        "RewriteRule hunter2x unix:/a.sock|fcgi://h/a?k=hunter2x [P,E=K:hunter2x]",
        "Redirect 302 /a /hunter2x\nRedirectMatch 403 ^/9f8e7d6c5bhunter2x",
        "WSGIDaemonProcess app processes=2 python-path=hunter2x",
        "Header set Vary A \"EXPR=%{HTTP:X} == 'hunter2x'\"",
    ],
)
def test_no_secret_survives(tmp_path, lines):
    files = {MAIN: f"DocumentRoot /www\n{lines}\n", "/www/.htaccess": lines}
    text = dump_snapshot(facts_of_tree(tmp_path, files))

    for secret in ("hunter2x", "203.0.113", "2001:db8"):
        assert secret not in text


def test_no_secret_survives_from_the_environment_or_a_stray_word(tmp_path):
    files = {
        MAIN: "DocumentRoot /www\nProxyPass /t ${URL}/\n"
        "<Location /a-${DB_PASSWORD}>\n</Location>\n",
        "/etc/apache2/envvars": "API_TOKEN=hunter2x\nexport URL=http://h/v1/$API_TOKEN\n"
        "export DB_PASSWORD=swordfish\n",
        "/www/.htaccess": "opensesame\n<Files a>\ncachemoney 1\nAuthName a\n</Files>\n",
    }
    text = dump_snapshot(facts_of_tree(tmp_path, files))

    for secret in ("hunter2x", "swordfish", "opensesame", "cachemoney"):
        assert secret not in text
    for kept in ("http://h/v1/redacted/", "/a-redacted", '"authname"'):
        assert kept in text


def test_backends_stay_recognisable(tmp_path):
    socket = "unix:/run/3f786850e387550fdab836ed7e6dc881de23001b.sock|fcgi://localhost/www/$1"
    lines = f"RewriteRule ^/(.*)$ {socket} [P,L]\n" + "".join(
        f"ProxyPass /customer-portal-v2 http://h/{n}f786850e387550fdab8/\n" for n in (1, 2)
    )
    loaded = through_a_file(facts_of_tree(tmp_path / "root", {MAIN: lines}), tmp_path)

    assert [line.text for line in loaded.apache.config.directives] == [
        f"redacted {socket} [P]",
        "/customer-portal-v2 http://h/redacted-1/",
        "/customer-portal-v2 http://h/redacted-2/",
    ]


def test_no_secret_survives_from_outside_the_configuration(tmp_path):
    files = {
        "/web/httpd.conf": "DocumentRoot /www\n",
        "/www/.htaccess": "</hunter2x secret>\n",
    }
    facts = facts_of_tree(tmp_path, files, env={"K": "hunter2x"}, after=("SetEnv K hunter2x",))
    layout = replace(facts.apache.layout, test_command=("httpd", "-c", "SetEnv K hunter2x"))

    assert "hunter2x" not in dump_snapshot(
        replace(facts, apache=replace(facts.apache, layout=layout))
    )


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("require not ip 10.1.2.3 127.0.0.1", "not ip 192.0.2.1 127.0.0.1"),
        ("require host a.example.com", "host redacted.example"),
        ("require all denied", None),
        ("allow from all", None),
        ("deny from cafe.be 10.1", "from redacted.example 192.0.2.1"),
        ("proxypassmatch ^/(.*\\.php)$ fcgi://127.0.0.1:9000/www/$1 enablereuse=on max=9", None),
        ("proxypassmatch ^/(.*?)$ http://app:80/@x/$1 nocanon", None),
        ("sethandler proxy:unix:/run/php.sock|fcgi://localhost", None),
        ("logformat %h_%{X-Forwarded-For-Client-1}i_%>s_%D timed", None),
        ("customlog /var/log/a.log combined env=!skip", None),
        ("sslsessioncache shmcb:/run/cache(512000)", None),
        ("php_admin_value memory_limit 256M", None),
        ("fcgidinitialenv KEY value", ""),
    ],
)
def test_what_rules_read_is_kept(line, kept):
    name, *args = line.split()

    assert list(kept_arguments(name, tuple(args))) == (args if kept is None else kept.split())


def test_piped_logs_stay_distinct(tmp_path):
    facts = facts_of_tree(tmp_path / "root", {MAIN: "ErrorLog |a\nErrorLog |b\nErrorLog |a\n"})
    logs = through_a_file(facts, tmp_path).servers.main.own("errorlog")

    assert [log.text for log in logs] == ["|redacted-1", "|redacted-2", "|redacted-1"]


def test_saved_privately_and_never_through_a_link(facts, tmp_path):
    victim, path = tmp_path / "victim", tmp_path / "host.json"
    victim.write_text("mine")
    path.symlink_to(victim)
    write_snapshot(facts, path)

    assert victim.read_text() == "mine"
    assert path.lstat().st_mode == 0o100600
    assert sorted(each.name for each in tmp_path.iterdir()) == ["host.json", "root", "victim"]


def test_odd_places(facts, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    for path in (tmp_path, tmp_path / "fifo", tmp_path / "missing/host.json"):
        with pytest.raises(InputError, match=path.name):
            write_snapshot(facts, path)
        with pytest.raises(InputError, match=path.name):
            load_snapshot(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_as_a_redirect_saves_it(facts, tmp_path, encoding):
    (tmp_path / "a.json").write_bytes(dump_snapshot(facts).replace("\n", "\r\n").encode(encoding))

    assert load_snapshot(tmp_path / "a.json") == facts


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b'{"format": 1, "facts": {', "not a whole snapshot"),
        (b"\x80\x81", "not a snapshot"),
        (b"[" * 100_000, "not a"),
        (b'{"schema": 1}', "not a snapshot"),
        (b'{"format": 2}', "format 2.*upgrade"),
        (b'{"format": 1, "facts": {}}', "damaged at 'facts.system'"),
        (b" " * 200_001, "limit"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_files(tmp_path, monkeypatch, data, message):
    monkeypatch.setattr(store, "MAX_SNAPSHOT_BYTES", 200_000)
    (tmp_path / "a.json").write_bytes(data)

    with pytest.raises(InputError, match=message):
        load_snapshot(tmp_path / "a.json")


@settings(max_examples=30)
@given(
    st.data(),
    st.sampled_from([None, -1, 1e300, "x", "\ud800", [], [[]], {}, {"$unknown": ["a", ""]}]),
)
def test_damage_anywhere_gives_facts_or_a_clear_error(tmp_path_factory, data, junk):
    document = holder = json.loads(FROZEN.read_text())
    key = "facts"
    while isinstance(holder[key], (dict, list)) and holder[key] and data.draw(st.integers(0, 5)):
        holder = holder[key]
        key = data.draw(
            st.sampled_from(list(holder if isinstance(holder, dict) else range(len(holder))))
        )
    holder[key] = junk
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(json.dumps(document))

    try:
        outcome = dump_snapshot(load_snapshot(path))
    except InputError as error:
        outcome = str(error)
    assert outcome.startswith(('{"format":1', f"{path}: the snapshot is damaged"))
