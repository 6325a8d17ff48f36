from dataclasses import replace

import pytest

from tests.probe.logs.lines import T0, line
from tests.probe.logs.test_error_groups import LOOP, NOISE
from tests.probe.logs.test_errors import CLIENT, NEW, WORKERS
from tuner.model.incidents import ERRORS as ERRORS_KIND
from tuner.model.incidents import Incident, LoggedEvent

ERRORS = "/var/log/apache2/error.log"
ACCESS = 'CustomLog /l/access "%h %l %u %t \\"%r\\" %>s %b"\n'


def logging(server, lines, days_ago=0):
    def alter(facts):
        return replace(facts, evidence=replace(facts.evidence, now=T0 + 60 + days_ago * 86400))

    return server(files={ERRORS: "\n".join(lines)}, alter=alter)


class TestLoggedErrors:
    RULE = "logged-errors"

    def test_fires_with_the_meaning_of_a_known_error(self, server):
        (item,) = logging(server, [NEW + CLIENT + LOOP] * 750).check(self.RULE).items

        assert "nested in a loop" in item.finding.title
        assert f"AH00125 is in {ERRORS} 750 times" in item.finding.why

    @pytest.mark.parametrize(
        ("level", "count", "days_ago", "severities"),
        [
            ("error", 10, 0, ["warning"]),
            ("error", 9, 0, []),
            ("crit", 1, 0, ["warning"]),
            ("warn", 100, 0, ["info"]),
            ("error", 10, 2, ["info"]),
            ("error", 10, 8, []),
        ],
    )
    def test_fires_on_an_unknown_one(self, server, level, count, days_ago, severities):
        lines = [NEW.replace("error", level) + "no shelf for user 'jo'"] * count

        items = logging(server, lines, days_ago).check(self.RULE).items

        assert [item.severity.value for item in items] == severities
        assert all('"no shelf for user *"' in item.finding.why for item in items)

    def test_quiet_on_everyday_noise(self, server):
        assert not logging(server, NOISE * 200).check(self.RULE).items


class TestServerErrors:
    RULE = "server-errors"

    def host(self, server, failed, **options):
        lines = [line(T0 + n, status=500 if n in failed else 200) for n in range(4000)]
        return server(ACCESS, files={"/l/access": "".join(lines)}, **options)

    @pytest.mark.parametrize("failed", [range(0, 4000, 50), range(1000, 1039)])
    def test_fires(self, server, failed):
        (item,) = self.host(server, failed).check(self.RULE).items

        assert f"{len(failed)} of the 4,000 requests" in item.finding.why

    def test_quiet(self, server):
        assert not self.host(server, range(0, 4000, 150)).check(self.RULE).items

    @pytest.mark.parametrize(
        ("event", "others", "is_minor"),
        [
            ("oom", (), True),
            ("database-connections", (), True),
            ("started", (), False),
            ("oom", range(3000, 3100), False),
        ],
    )
    def test_is_minor_where_an_incident_explains_them_all(self, server, event, others, is_minor):
        def alter(facts):
            span = T0 + 1000, T0 + 1200
            told = {"statuses": ("500",), "events": (LoggedEvent(event, span[0]),)}
            incident = Incident(ERRORS_KIND, *span, 200, 200, span[1], 1, **told)
            logs = replace(facts.evidence.logs, incidents=(incident,))
            return replace(facts, evidence=replace(facts.evidence, logs=logs))

        host = self.host(server, {*range(1000, 1200), *others}, alter=alter)

        (item,) = host.check(self.RULE).items
        assert item.is_minor == is_minor


@pytest.mark.parametrize(
    ("module", "day", "bottleneck"),
    [("proxy_ajp", "14", "backend"), ("proxy_ajp", "12", "workers"), ("md", "14", "workers")],
)
def test_an_unknown_error_about_a_backend_at_the_peak_is_its_failure(
    server, module, day, bottleneck
):
    odd = NEW.replace("core", module).replace("14", day) + "AH09999: odd\n"
    requests = "".join(line(T0 + n // 50) for n in range(1000))
    files = {ERRORS: odd * 20 + NEW + WORKERS, "/l/access": requests}

    assert server(ACCESS, files=files).advise().diagnosis.bottleneck == bottleneck
