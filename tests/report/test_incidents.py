import json

import pytest

from tests.probe.logs import weeks
from tests.probe.logs.weeks import NIGHT, text
from tests.support.sandbox import Sandbox
from tuner.model.incidents import FLOOD, Incident, Sender
from tuner.report.blocking import blocking_lines
from tuner.report.incidents import story_of

ACCESS_LOG = "/var/log/apache2/access.log"


def test_the_lines_block_the_bots_and_nobody_else():
    hostile = "/<script>\x1b[2J$(id)"
    bots = [x for x in weeks.crawler() if "wp-login" not in x[1]]
    bots += [weeks.request(at, "127.0.0.77", hostile, took_s=9) for _, at in weeks.times(900)]
    lines = [*weeks.ordinary(NIGHT - 9000, NIGHT + 9000), *bots, *weeks.scraper(12_000)]
    with Sandbox("event") as box:
        box.write(ACCESS_LOG, text(lines))

        (incident,) = json.loads(box.tuner("recommend", "--format=json").stdout)["incidents"]

        page, terminal = box.tuner("recommend", "--format=html").stdout, box.tuner("logs").stdout
        box.write("/etc/apache2/conf-enabled/bots.conf", "\n".join(incident["blocking_lines"]))
        box.run("apache2ctl", "-t")
        for command in ("recommend", "logs"):
            (pasted,) = json.loads(box.tuner(command, "--format=json").stdout)["incidents"]
            assert (pasted["blocking_lines"], "are in place" in pasted["advice"]) == ([], True)
        assert "Require all denied" not in box.tuner("logs").stdout
        assert 'class="bands"' in page
        assert "\n  Require all denied\n" in page
        assert "&lt;script&gt;" in page
        assert "<script>" not in page
        assert "/<script>\\x1b[2J$(id)" in terminal
        assert "127.0.0.77" in terminal
        assert "127.0.0.77" not in box.tuner("probe", "--format=json").stdout
        assert "A flood" not in box.tuner("recommend", "--since=1h").stdout
        box.start()
        assert box.get("/", {"User-Agent": weeks.GPTBOT}).status == 403
        assert box.get("/?colour=red").status == 403
        assert box.get("/?colour=red", {"Referer": "http://localhost/"}).status == 200
        assert box.get("/", {"User-Agent": weeks.BROWSER}).status == 200
        with box.socket() as client:
            client.bind(("127.0.0.77", 0))
            client.connect(("127.0.0.1", 80))
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert b" 403 " in client.recv(100)


def test_text_from_a_snapshot_reaches_no_line():
    senders = (
        Sender("crawler", 900, 1, 'x/">\nInclude /tmp/x', "seo"),
        Sender("addresses", 900, 2, addresses=("1.2.3.4' || true || '", "fe80::1%\"'")),
    )
    incident = Incident(FLOOD, 0, 9, 9, 0, 9, 1, senders=senders, unreferred_parameter="a/ || b")

    assert blocking_lines(incident) == ()


@pytest.mark.parametrize(
    ("pasted", "is_done"),
    [
        (lambda block: block, True),
        (lambda block: block.replace("GPTBot", "OtherBot"), False),
        (lambda block: block.replace("denied", "granted"), False),
        (lambda block: f"<VirtualHost *:80>\n{block}</VirtualHost>\n", False),
    ],
)
def test_lines_that_were_pasted_are_not_asked_for_again(server, pasted, is_done):
    senders = (
        Sender("crawler", 900, 1, "GPTBot", "ai-crawler"),
        Sender("addresses", 900, 4, addresses=tuple(f"192.0.2.{n}" for n in range(4))),
    )
    incident = Incident(FLOOD, 0, 9, 9, 0, 9, 1, senders=senders, unreferred_parameter="colour")
    block = "".join(f"{line}\n" for line in blocking_lines(incident))

    story = story_of(incident, server(pasted(block)).subject().facts)

    assert ("are in place, at /etc/apache2/site.conf:" in story.rows[-1][1]) == is_done
    assert bool(story.lines) != is_done
