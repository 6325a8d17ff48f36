"""DNS look-ups made while a request waits."""

from __future__ import annotations

from functools import cache

from tuner.httpd.semantics.tunables import setting_of
from tuner.model.change import Exactly
from tuner.model.finding import Finding, Severity
from tuner.model.unknown import Unknown
from tuner.rules.apache.serving import htaccess_lines
from tuner.rules.base import ORACLE, Context, Results, rule
from tuner.rules.changes import is_last_in_its_section, line_change

# Without look-ups, each of these sees an address in REMOTE_HOST.
_TESTS = (
    *("setenvif", "setenvifnocase", "setenvifexpr", "rewritecond", "rewriterule"),
    *("require", "sslrequire", "if", "elseif"),
)


@rule(
    "hostname-lookups",
    Severity.WARNING,
    risk="Logs and REMOTE_HOST show addresses instead of names. Risky where a rule tests the name.",
    activation="A reload.",
    sources=(ORACLE,),
)
def hostname_lookups(ctx: Context) -> Results:
    """Resolve client names when reading logs, not while serving.

    With HostnameLookups On or Double, a worker waits for DNS on each new connection: seconds, if
    the client's reverse zone is broken. `logresolve` adds the names to a log afterwards.
    `Require host` makes its own look-ups and keeps working.

    The change counts as risky for Double, which somebody chose in order to trust the name, and
    where a rewrite rule, an expression or SetEnvIf tests REMOTE_HOST, in an .htaccess file too.
    """
    lines = [x for x in ctx.servers.find("HostnameLookups") if is_last_in_its_section(x)]
    tests_the_name = cache(lambda: _tests_the_name(ctx))  # Once, however many hosts there are.
    for found in lines:
        setting = setting_of(found.directive, "HostnameLookups")
        if isinstance(setting.effective, Unknown):
            yield setting.effective
        elif setting.effective != "Off":
            yield Finding(
                "Workers wait for DNS on every connection",
                f"HostnameLookups {setting.effective} looks up each client's name before the"
                " request is served, and the worker can do nothing else meanwhile.",
                (line_change(found, setting, Exactly("Off"), "Workers waited for DNS."),),
                risky=setting.effective == "Double" or tests_the_name(),
            )


def _tests_the_name(ctx: Context) -> bool:
    lines = (*(found.directive for found in ctx.servers.find(*_TESTS)), *htaccess_lines(ctx))
    return any(line.name in _TESTS and "remote_host" in line.text.lower() for line in lines)
