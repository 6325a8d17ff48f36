import pytest

from tests.diagnosis.scenes import hit, logged

ERROR_LOG = "/var/log/apache2/error.log"


def findings(server, rule, *hits):
    return [item.finding for item in server(alter=logged(*hits)).check(rule).items]


class TestStartFailures:
    RULE = "start-failures"

    @pytest.mark.parametrize(
        ("error", "cause"),
        [
            ("(1)Operation not permitted", "syscall filter"),
            ("(11)Resource temporarily unavailable", "task limit"),
            ("(12)Cannot allocate memory", "no memory"),
        ],
    )
    def test_fires_with_the_cause_of_the_errno_and_raises_nothing(self, server, error, cause):
        line = (
            f"[Mon Jan 05 10:00:00.000001 2099] [mpm_event:alert] [pid 7:tid 8] {error}: AH00480:"
            " apr_thread_create: unable to create worker thread\n"
        )
        host = server(files={ERROR_LOG: line})

        (item,) = host.check(self.RULE).items
        assert "AH00480" in item.finding.why
        assert cause in item.finding.why
        assert "MaxRequestWorkers" not in host.changes(concurrency=1000)

    def test_quiet_about_history(self, server):
        assert not findings(server, self.RULE, hit("threads", since_change=0))


class TestDescriptorsExhausted:
    RULE = "descriptors-exhausted"

    @pytest.mark.parametrize(
        ("more", "limit"),
        [
            ({"errno": 24}, "Double"),
            ({"errno": 23}, "fs.file-max"),
            ({"pool": "www"}, "rlimit_files"),
        ],
    )
    def test_fires_and_names_the_limit(self, server, more, limit):
        (finding,) = findings(server, self.RULE, hit("descriptors", **more))

        assert limit in finding.steps[0]

    def test_quiet_about_history(self, server):
        assert not findings(server, self.RULE, hit("descriptors", since_change=0))


class TestScoreboardFull:
    RULE = "scoreboard-full"

    def test_fires(self, server):
        (finding,) = findings(server, self.RULE, hit("scoreboard", "AH03490"))

        assert "AH03490 is in error.log 3 times" in finding.why
        assert "ServerLimit" in finding.steps[0]

    def test_quiet_about_other_limits(self, server):
        assert not findings(server, self.RULE, hit("workers"))


class TestCrashes:
    RULE = "crashes"

    def test_fires_for_each_server(self, server):
        assert len(findings(server, self.RULE, hit("crash"), hit("fpm-crash"))) == 2

    def test_quiet_about_a_kill(self, server):
        assert not findings(server, self.RULE, hit("fpm-killed"))


class TestBackendFailures:
    RULE = "backend-failures"

    def test_fires_on_timeouts(self, server):
        (finding,) = findings(server, self.RULE, hit("backend-timeout", "AH01075"))

        assert "More Apache workers do not help" in finding.why

    def test_a_denied_connection_is_not_blamed_on_the_backend(self, server):
        denied = hit("backend-down", "AH02454", errno=13, cause="Permission denied")
        (finding,) = findings(server, self.RULE, denied)

        assert "let Apache's user write to it" in finding.steps[0]

    def test_quiet_without_logs(self, server):
        plan = server().check(self.RULE)

        assert not plan.items
        assert not plan.unchecked


class TestPhpLimitsHit:
    RULE = "php-limits-hit"

    def test_fires_with_the_limit(self, server):
        (finding,) = findings(server, self.RULE, hit("php-memory", limit=128 << 20))

        assert "128 MiB" in finding.why

    def test_quiet_about_history(self, server):
        assert not findings(server, self.RULE, hit("php-memory", since_change=0))
