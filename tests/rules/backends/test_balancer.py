import json
import re
import time

import pytest

from benchmarks import uneven_balancer
from benchmarks.load import browse
from tests.probe.logs.lines import line
from tests.support.advice import SITE

MODULES = ("proxy", "proxy_http", "proxy_balancer", "lbmethod_byrequests")
MEMBERS = "BalancerMember http://a\nBalancerMember http://b\n"


def config(inside="", route="ProxyPass / balancer://app/\n"):
    return f"<Proxy balancer://app>\n{MEMBERS}{inside}</Proxy>\n{route}"


def log(*durations_s, path="/api", status=200):
    """Twenty requests a second take these times in turn. The stock format has no duration."""
    first_at = int(time.time()) - 100
    starts = [first_at + n / 20 for n in range(600)]
    ends = sorted((at + durations_s[n % len(durations_s)], at) for n, at in enumerate(starts))
    return "".join(line(at, path, status) for _, at in ends)


def balanced(server, text, lines, modules=MODULES):
    text += 'CustomLog /var/log/access.log "%h %l %u %t \\"%r\\" %>s %b"\n'
    return server(text, modules=modules, files={"/var/log/access.log": lines})


class TestBalancerMethod:
    RULE = "balancer-method"

    @pytest.mark.parametrize(
        ("text", "after"),
        [
            (config(), "ProxySet lbmethod=bybusyness\n</Proxy>"),
            (config("ProxySet lbmethod=byrequests timeout=3\n"), "=bybusyness timeout=3\n"),
            (config(route="ProxyPass /api balancer://app/ lbmethod=bytraffic\n"), "/ lbmethod=byb"),
        ],
    )
    def test_fires_and_loads_the_module(self, server, text, after):
        host = balanced(server, text, log(0.5, 5))
        diagnosis = host.advise().diagnosis

        assert diagnosis.bottleneck == "backend"
        assert 3.5 < float(re.search(r"about ([\d.]+) s", diagnosis.sentence)[1]) < 5
        host.fix(self.RULE)
        assert after in host.read(SITE)
        assert host.subject().facts.apache.config.has_module("lbmethod_bybusyness")
        assert host.advise().diagnosis.bottleneck is None

    def test_fires_for_a_difference_under_a_second(self, server):
        assert balanced(server, config(), log(0.05, 0.6)).changes()["lbmethod"] == "bybusyness"

    def test_members_outside_a_section(self, server):
        text = MEMBERS.replace("Member", "Member balancer://app") + "ProxyPass / balancer://app/\n"

        balanced(server, text, log(0.5, 5)).fix(self.RULE)

    def test_risky_where_the_quick_answers_may_be_errors(self, server):
        (item,) = balanced(server, config(), log(0.01, 5, status=500)).check(self.RULE).items

        assert item.finding.risky

    @pytest.mark.parametrize(
        ("text", "lines"),
        [
            (config(), log(5, 5)),
            (config(), log(0.05, 0.12)),
            (config(), log(*[0.1] * 49, 30)),
            (config(), log(0.5, 5, path="/film.mp4")),
            (config(route="ProxyPass /api !\nProxyPass / balancer://app/\n"), log(0.5, 5)),
            (config(route="ProxyPass /shop balancer://app/\n"), log(0.5, 5)),
            (config("BalancerMember http://c loadfactor=5\n"), log(0.5, 5)),
            (config().replace("http://b", "http://b status=+H"), log(0.5, 5)),
            (config() + "BufferedLogs On\n", log(0.5, 5)),
        ],
        ids=range(9),
    )
    def test_quiet(self, server, text, lines):
        assert not balanced(server, text, lines).check(self.RULE).items


@pytest.mark.slow
def test_a_real_balancer_takes_the_method_on_a_reload(sandbox):
    box = sandbox("event")
    uneven_balancer.site(box, {8081: 50, 8082: 2000})
    manager = "ProxyPass /m !\n<Location /m>\nSetHandler balancer-manager\n</Location>\n"
    box.write("/etc/apache2/conf-enabled/manager.conf", manager)
    box.start()
    browse(box, "callers", "http://127.0.0.1/api", 30, 2)

    assert json.loads(box.tuner("recommend", "--format", "json").stdout)["bottleneck"] == "backend"
    box.tuner("apply", "--yes", "--only", "balancer-method")

    assert b"<td>bybusyness</td>" in box.get("/m").body
