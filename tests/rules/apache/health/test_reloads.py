import time

import pytest

from tests.support.serving import found, is_quiet

FILE = "/etc/logrotate.d/sites"
SCRIPT = "    postrotate\n        systemctl reload apache2\n    endscript\n"
LOGS = {f"/var/log/sites/{number}.log": "" for number in range(11)}
RELOAD = "[mpm_prefork:notice] [pid 7] AH00171: Graceful restart requested, doing restart"
RESUMED = "[mpm_prefork:notice] [pid 7] AH00163: Apache configured -- resuming normal operations"
CRASH = "[core:notice] [pid 7] AH00060: seg fault or similar nasty error detected in the parent"


def block(names="/var/log/sites/*.log", options=""):
    return f"{names} {{\n    daily\n{options}{SCRIPT}}}\n"


def error_log(*lines):
    stamp = time.strftime("%a %b %d %H:%M:%S.{:06} %Y", time.gmtime(time.time() - 3600))
    text = "".join(f"[{stamp.format(n * 1000)}] {line}\n" for n, line in enumerate(lines))
    return {"/var/log/apache2/error.log": text}


class TestReloadStorm:
    RULE = "reload-storm"

    @pytest.mark.parametrize("lines", [[RELOAD], [RESUMED], [RELOAD, RESUMED]])
    @pytest.mark.parametrize("logs", [LOGS, {}])
    def test_fires_on_a_crash_at_rotation_and_names_the_block(self, server, lines, logs):
        files = {FILE: "# Sites\n" + block(), **logs, **error_log(*lines * 11, CRASH)}

        (item,) = server(files=files).check(self.RULE).items

        assert item.severity == "critical"
        assert "AH00060" in item.finding.why
        assert "11 reloads in 1.0 s" in item.finding.why
        assert "sharedscripts" in item.finding.steps[0]
        assert str(item.finding.evidence[0]) == f"{FILE}:2"

    def test_fires_with_the_usual_cause_where_logrotate_is_not_seen(self, server):
        (finding,) = found(server(files=error_log(*[RELOAD] * 11, CRASH)), self.RULE)

        assert "sharedscripts" in finding.why

    def test_fires_on_a_crash_by_itself_and_blames_no_reload(self, server):
        (finding,) = found(server(files=error_log(CRASH)), self.RULE)

        assert "CoreDumpDirectory" in finding.steps[0]

    @pytest.mark.parametrize(
        "text", [block(), block("/a.log /b.log\n/c.log"), block(options="sharedscripts\n") * 3]
    )
    def test_fires_before_any_crash(self, server, text):
        (finding,) = found(server(files={FILE: text, **LOGS}), self.RULE)

        assert "sharedscripts" in finding.steps[0]

    @pytest.mark.parametrize(
        "files",
        [
            {FILE: block(options="sharedscripts\n")},
            {FILE: block("/a.log /b.log")},
            {FILE: block(), "/etc/logrotate.conf": "sharedscripts\ninclude /etc/logrotate.d\n"},
            {FILE: block().replace("reload apache2", "reload nginx # Not\n# reload apache2")},
            {f"{FILE}.dpkg-old": block()},
            error_log(*[RELOAD] * 4),
        ],
    )
    def test_quiet(self, server, files):
        assert is_quiet(server(files=files | LOGS), self.RULE)
