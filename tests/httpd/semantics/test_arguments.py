"""tuner calls an argument wrong only if the real httpd does."""

import pytest

from tests.httpd.signature_table import configtest
from tuner.httpd.semantics.arguments import _VALUES, bad_arguments
from tuner.httpd.semantics.modules import providers

WORDS = (
    "soon",
    "0",
    "1",
    "12",
    "5s",
    "500ms",
    "1M",
    "-1",
    "on",
    "prod",
    "warning",
    "ssl:info",
    "e",
)
LINES = (
    *("ProxyTimeout soon", "ProxyTimeout 30s", "LogLevel warning", "LogLevel warn core:info"),
    *("RewriteEngine yes", "RewriteEngine On # x", "ServerName a b", "AddType text/a"),
    *("Header ste A b", "ServerTokens ProductOnly", "LimitRequestBody 1024", "Listen http"),
)


def verdicts(line):
    name, *args = line.split()
    module = providers()[name.lower()][0].removesuffix("_module")
    return bool(bad_arguments(name.lower(), tuple(args))), configtest(
        [module], line
    ).returncode != 0


@pytest.mark.parametrize("line", LINES)
def test_common_lines_are_judged_as_httpd_does(line):
    ours, httpds = verdicts(line)

    assert ours == httpds


@pytest.mark.slow
@pytest.mark.parametrize("name", _VALUES)
def test_no_value_that_httpd_takes_is_called_wrong(name):
    judged = {word: verdicts(f"{name} {word}") for word in WORDS if bad_arguments(name, (word,))}

    assert judged
    assert [word for word, (_, httpds) in judged.items() if not httpds] == []
