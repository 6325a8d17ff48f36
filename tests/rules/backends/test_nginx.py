import json
import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.probing import facts_of_tree
from tests.support.programs import require
from tests.support.trees import write_tree
from tuner.advice.advise import advise
from tuner.formats.snapshot.store import dump_snapshot
from tuner.host.live import LiveHost
from tuner.model.options import Options
from tuner.model.unknown import Unknown
from tuner.probe.neighbours.nginx.syntax import read_tree

CONF = "/etc/nginx/nginx.conf"
PERSISTENT = 'proxy_http_version 1.1; proxy_set_header Connection "";'


def conf(top="worker_processes auto;", events="worker_connections 768;", **parts):
    parts = {"upstream": "", "listen": "81", "server": "", "location": "", **parts}
    return (
        f"{top}\nevents {{\n{events}\n}}\nhttp {{\n"
        f"upstream apache {{ server 127.0.0.1:8080;\n{parts['upstream']}\n}}\n"
        f"server {{\nlisten {parts['listen']};\n{parts['server']}\n"
        f"location / {{ proxy_pass {parts.get('to', 'http://apache')}; {parts['location']} }}\n"
        "}\n}\n"
    )


@pytest.fixture
def behind(server):
    def make(text, config="Listen 8080\n", version="1.22.1", **options):
        binary = f"nginx version: nginx/{version}\0http2_max_concurrent_streams"
        return server(config, files={CONF: text, "/usr/sbin/nginx": binary}, **options)

    return make


class TestNginxWorkers:
    RULE = "nginx-workers"

    @pytest.mark.parametrize(
        ("text", "load", "changes"),
        [
            (conf(events="worker_connections 64;"), None, {"worker_connections": "512"}),
            (conf(top=""), None, {"worker_processes": "auto"}),
            (conf(top="worker_processes 16;"), None, {"worker_processes": "auto"}),
            (conf(), 3000, {"worker_connections": "4096", "worker_rlimit_nofile": "8192"}),
        ],
    )
    def test_fires(self, behind, text, load, changes):
        host = behind(text)

        assert host.changes(self.RULE, concurrency=load) == changes
        assert not host.patch(only=(self.RULE,), concurrency=load).files

    def test_quiet_with_the_packaged_values(self, behind):
        plan = behind(conf()).check(self.RULE)

        assert not plan.items
        assert not plan.unchecked


class TestNginxHttp2:
    RULE = "nginx-http2"

    @pytest.mark.parametrize(
        ("version", "step"), [("1.22.1", "Add http2 to"), ("1.26.0", "Add http2 on;")]
    )
    def test_fires_in_the_words_of_its_version(self, behind, version, step):
        (item,) = behind(conf(listen="443 ssl"), version=version).check(self.RULE).items

        assert item.finding.steps[0].startswith(step)
        assert item.finding.evidence[0].line == 10

    @pytest.mark.parametrize(
        "text",
        [
            conf(),
            conf(listen="443 ssl http2"),
            conf(listen="443 ssl", server="http2 on;"),
            conf(listen="443 ssl", server="listen 443 http2; } server { listen 443;"),
        ],
    )
    def test_quiet(self, behind, text):
        assert not behind(text).check(self.RULE).items


class TestNginxKeepalive:
    RULE = "nginx-keepalive"

    def test_fires_where_idle_connections_hold_prefork_workers(self, behind):
        host = behind(conf(upstream="keepalive 128;", location=PERSISTENT), mpm="prefork")

        assert host.changes(self.RULE) == {"keepalive": "32", "keepalive_timeout": "4s"}

    def test_asks_no_old_nginx_for_a_directive_that_it_lacks(self, behind):
        host = behind(conf(upstream="keepalive 8;", location=PERSISTENT), version="1.14.1")

        (item,) = host.check(self.RULE).items

        assert not item.finding.changes
        assert "1.15.3" in item.finding.steps[0]

    def test_fires_on_the_defaults_of_a_recent_nginx(self, behind):
        assert behind(conf(), version="1.30.0").changes(self.RULE) == {"keepalive_timeout": "4s"}

    def test_fires_where_a_deeper_header_drops_the_one_that_it_needs(self, behind):
        text = conf(upstream="keepalive 8;", server=PERSISTENT, location="proxy_set_header A b;")

        (item,) = behind(text).check(self.RULE).items

        assert "no effect" in item.finding.title
        assert f"{CONF}:12" in item.finding.steps[1]

    def test_fires_without_any_under_a_stated_load(self, behind):
        (item,) = behind(conf()).check(self.RULE, concurrency=500).items

        assert "keepalive 32;" in item.finding.steps[0]

    @pytest.mark.parametrize("mpm", ["prefork", "event"])
    @pytest.mark.parametrize(
        "text",
        [
            conf(),
            conf(upstream="keepalive 32; keepalive_timeout 4s;", location=PERSISTENT),
            conf(
                upstream="keepalive 999;",
                location="proxy_http_version 1.1; proxy_set_header Connection $upgrade;",
            ),
        ],
    )
    def test_quiet(self, behind, text, mpm):
        assert not behind(text, mpm=mpm).check(self.RULE).items


@pytest.mark.parametrize(
    ("listen", "to", "leads"),
    [
        ("8080", "http://localhost:8080/", True),
        ("127.0.0.1:8080", "http://127.0.0.1:8080$request_uri", True),
        ("7080", "http://203.0.113.5:7080", True),
        ("8080", "http://127.0.0.1:3000", False),
        ("8080", "http://10.0.0.9:8080", False),
        ("10.0.0.1:8080", "http://127.0.0.1:8080", False),
        ("8080", "http://$backend", False),
        ("8081", "http://apache", False),
    ],
)
def test_only_an_nginx_that_leads_to_this_apache_counts(behind, listen, to, leads):
    facts = behind(conf(to=to, listen="203.0.113.5:81"), f"Listen {listen}\n").subject().facts

    assert (facts.nginx is not None) == leads
    assert "203.0.113.5" not in dump_snapshot(facts)


@pytest.mark.parametrize(
    "text",
    [
        "env A;env  'B;}' ; # env C;\nenv D#E;",
        'env "A\\"B";\r\nenv\n\tC\\;D;\r\n',
        "env ${A}b; env C}D;",
        "include parts/*.conf; include 'parts/a b.conf'; include none*;",
        "env A",
        "env 'A;",
        "env A; }",
        "env A;;",
        "http {",
        "\ufeffenv A;",
        "include missing.conf;",
    ],
)
def test_the_reader_agrees_with_nginx(tmp_path, text):
    parts = {"parts/z.conf": "env Z;", "parts/a b.conf": "env A;", "parts/z.conf~": "{"}
    write_tree(tmp_path, {"nginx.conf": f"{text}\nevents {{}} pid {tmp_path}/pid;", **parts})
    if text == "env A":
        (tmp_path / "nginx.conf").write_text("events {}\nenv A")
    main = str(tmp_path / "nginx.conf")
    usage = subprocess.run([require("nginx"), "-h"], capture_output=True, text=True).stderr
    log = ("-e", "stderr") if "-e filename" in usage else ()  # Since 1.19.5.
    command = [require("nginx"), "-T", *log, "-p", tmp_path, "-c", main]

    real = subprocess.run(command, capture_output=True, text=True, check=False)
    tree = read_tree(LiveHost(), main)

    assert isinstance(tree, Unknown) == bool(real.returncode), real.stderr
    if not real.returncode:
        files = re.findall(r"^# configuration file (.*):$", real.stdout, re.M)
        assert {line.origin.file for line in tree.children} == set(files)
        assert all(len(line.args) == 1 for line in tree.all("env"))


def test_lua_is_passed_over(behind):
    lua = "content_by_lua_block { if #t > 1 then x = {'}'} end -- it's }\n}"

    assert behind(conf(location=lua)).subject().facts.nginx.routes


def test_no_text_breaks_the_reader(behind):
    words = "{ } ; ; ; http server upstream listen proxy_pass http://apache include nginx.conf ' #"
    host = behind("")

    @settings(max_examples=25)
    @given(
        st.lists(st.sampled_from(words.split()), max_size=12), st.sampled_from(["server", "top"])
    )
    def check(chosen, place):
        write_tree(host.root, {CONF: conf(**{place: " ".join(chosen)})})
        assert not host.advise(only=("nginx-workers", "nginx-keepalive")).plan.crashed

    check()


def test_a_running_nginx_accepts_the_advice(sandbox, tmp_path):
    box = sandbox(mpm="prefork")
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a"
    box.run(require("openssl"), *request.split(), "-keyout", key, "-out", certificate)
    parts = {
        "top": "worker_processes 2;",
        "events": "worker_connections 32;",
        "upstream": "keepalive 64;",
        "listen": "443 ssl",
        "server": f"listen 81; ssl_certificate {certificate}; ssl_certificate_key {key};",
        "location": PERSISTENT,
    }
    box.write("/etc/apache2/ports.conf", "Listen 8080\n")
    box.write(CONF, conf(**parts))
    box.run("mkdir", "-p", "/var/log/nginx", "/var/lib/nginx")
    box.start()
    box.run(require("nginx"))

    def findings():
        rules = (f"--only=nginx-{name}" for name in ("workers", "http2", "keepalive"))
        return json.loads(box.tuner("recommend", "--format=json", *rules).stdout)["findings"]

    found = findings()
    lines = {x["name"]: f"{x['name']} {x['recommended']};" for f in found for x in f["changes"]}
    (step,) = (f["steps"][0] for f in found if f["rule"] == "nginx-http2")
    parts["server" if "http2 on;" in step else "listen"] += (
        " http2 on;" if "http2 on;" in step else " http2"
    )
    parts["events"] = lines.pop("worker_connections")
    parts["upstream"] = lines.pop("keepalive") + lines.pop("keepalive_timeout")
    box.write(CONF, conf(**parts))

    assert not lines
    assert "warn" not in box.run("nginx", "-t").stderr
    assert box.get("/", port=81).status == 200
    assert not findings()


def test_plesk_is_named_and_its_nginx_noted(tmp_path):
    files = {
        "/etc/apache2/apache2.conf": "Listen 7080\n",
        CONF: "# Managed by Ansible\nevents { worker_connections 8; }\n"
        "http { include plesk.conf.d/*.conf; }\n",
        "/etc/nginx/plesk.conf.d/a.conf": "server { listen 192.0.2.5:443 ssl;"
        " location / { proxy_pass http://192.0.2.5:7080; } }\n",
    }
    facts = facts_of_tree(tmp_path, files)
    plan = advise(facts, Options(only=("nginx-http2", "nginx-workers"), cpus=1)).plan

    assert facts.apache.front_proxy == "nginx"
    assert ["Plesk" in step for x in plan.items for step in x.finding.steps] == [True]
    assert {x.change.by_hand for x in plan.decisions} == {
        f"{CONF} is managed by Ansible: set it there"
    }
