"""The logs that the configuration names, chosen so that no request is counted twice."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple, Optional

from tuner.host.base import Host
from tuner.httpd.semantics.access_logs import AccessLog, access_logs
from tuner.httpd.semantics.log_format import letters_of
from tuner.httpd.semantics.virtual_hosts import VirtualHost, VirtualHosts
from tuner.model.facts import Facts
from tuner.model.php import Fpm
from tuner.model.unknown import Unknown, known
from tuner.probe.logs.rotation import Log, LogFinder, written_path

STREAMS = ("/dev/stderr", "/dev/stdout", "/dev/fd/", "/proc/")

_DEFAULT_ERROR_LOG = "logs/error_log"


@dataclass
class AccessLogFiles:
    """One log, and every directive that writes to it."""

    files: Log
    writers: list[AccessLog] = field(default_factory=list)

    @property
    def formats(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(writer.format for writer in self.writers))

    @property
    def worth(self) -> tuple[bool, ...]:
        return max(_worth(writer.format) for writer in self.writers)

    @property
    def servers(self) -> list[tuple[VirtualHost, str]]:
        return [(server, x.condition) for x in self.writers for server in x.servers]


class ErrorLogFiles(NamedTuple):
    files: Log
    main: bool  # The parent process writes here, so it holds the limits of the whole server.
    fpm: Optional[Fpm] = None
    of_php: bool = False  # PHP's own `error_log`.


@lru_cache(maxsize=256)
def _worth(text: str) -> tuple[bool, ...]:
    letters = letters_of(text)
    return tuple(not letters.isdisjoint(x) for x in ("t", "DT", "D", "s", "rU", "bBO"))


def find_access_logs(
    servers: VirtualHosts, finder: LogFinder, unread: list[Unknown]
) -> list[AccessLogFiles]:
    by_path: dict[str, Log] = {}
    by_file: dict[tuple[int, int], AccessLogFiles] = {}
    for log in access_logs(servers):
        path = written_path(servers, log.target)
        if path is None and servers.config.incomplete and "${" in log.target:
            continue  # The copy's one note names the variable.
        if path is None:
            # Not the command itself, which may hold a key.
            reason = f"the access log at {log.line.origin} goes to no file that tuner can find"
            unread.append(Unknown(reason, "name the file: `tuner logs FILE`"))
            continue
        if path not in by_path:
            by_path[path] = finder.files(path)
        if files := by_path[path]:
            by_file.setdefault(files[0].identity, AccessLogFiles(files)).writers.append(log)
    return list(by_file.values())


def output_formats(host: Host, servers: VirtualHosts) -> tuple[str, ...]:
    """Of the access logs that go to the server's output or to a program, as in a container."""

    @cache
    def is_output(target: str) -> bool:
        path = written_path(servers, target)
        return path is None or (known(host.read_link(path)) or path).startswith(STREAMS)

    return tuple(dict.fromkeys(x.format for x in access_logs(servers) if is_output(x.target)))


def without_repeats(logs: Sequence[AccessLogFiles]) -> list[AccessLogFiles]:
    """The logs that cover the most servers, with durations where there is a choice."""
    dated = [log for log in logs if log.worth[0]]
    written = [server for log in dated for writer in log.writers for server in writer.servers]
    if len(set(written)) == len(written):
        return dated

    def complete(log: AccessLogFiles) -> tuple[bool, bool]:
        conditions = [writer.condition for writer in log.writers]
        return not any(conditions), all("=!" in x for x in conditions)

    def merit(choice: list[AccessLogFiles]) -> tuple[int, int]:
        covered = {server for log in choice for server, _ in log.servers}
        return len(covered), sum(len(log.servers) for log in choice if log.worth[1])

    best = _disjoint(dated, lambda log: (complete(log), log.worth, len(log.servers)))
    widest = _disjoint(dated, lambda log: (complete(log), len(log.servers), log.worth))
    return max(best, widest, key=merit)


def _disjoint(
    logs: Sequence[AccessLogFiles], rank: Callable[[AccessLogFiles], tuple[object, ...]]
) -> list[AccessLogFiles]:
    taken: dict[VirtualHost, set[str]] = {}
    chosen = []
    for log in sorted(logs, key=rank, reverse=True):
        if not any(_overlap(x, y) for server, x in log.servers for y in taken.get(server, ())):
            chosen.append(log)
            for server, condition in log.servers:
                taken.setdefault(server, set()).add(condition)
    return chosen


def _overlap(one: str, other: str) -> bool:
    """Whether a request is likely to meet both conditions."""
    if not one or not other or one == other:
        return True
    if one.replace("=!", "=", 1) == other.replace("=!", "=", 1):
        return False
    return "=!" in one or "=!" in other  # "All but some" holds most of any other selection.


def find_error_logs(
    facts: Facts, finder: LogFinder, unread: list[Unknown]
) -> Iterator[ErrorLogFiles]:
    servers = facts.servers
    targets = [main_error_log(servers)]
    targets += (x.directive.args[0] for x in servers.find("ErrorLog") if x.directive.args)
    paths = [(written_path(servers, x), x == targets[0], None) for x in dict.fromkeys(targets)]
    of_fpm = [(x, True, fpm) for fpm in facts.fpms if (x := fpm_log(fpm)).startswith("/")]
    seen = set()
    for path, main, fpm in (*paths, *of_fpm):
        files = finder.files(path) if path else ()
        if files and files[0].identity not in seen:
            seen.add(files[0].identity)
            yield ErrorLogFiles(files, main, fpm)
    for path in dict.fromkeys(_php_log_paths(facts)):
        if not path.startswith("/"):
            reason = "PHP's error_log is syslog, or a file beside each script"
            unread.append(Unknown(reason, "name the file: `tuner logs FILE`"))
        elif not path.startswith(STREAMS):  # Those lead to the server's own error log.
            files = [file for file in finder.files(path) if file.identity not in seen]
            seen.update(file.identity for file in files)
            if files:
                yield ErrorLogFiles(files, main=False, of_php=True)


def _php_log_paths(facts: Facts) -> Iterator[str]:
    settings = [facts.apache.php_ini.get("error_log")]
    for fpm in facts.fpms:
        pools = known(fpm.pools) or ()
        settings += (x.settings.get("error_log") or fpm.ini.get("error_log") for x in pools)
    yield from filter(None, (known(x.effective) for x in settings if x))
    if facts.apache.config.has_mod_php:
        lines = (x.directive.args for x in facts.servers.find("php_value", "php_admin_value"))
        yield from (args[1] for args in lines if len(args) == 2 and args[0] == "error_log")


def main_error_log(servers: VirtualHosts) -> str:
    lines = [line for line in servers.main.own("errorlog") if line.args]
    return lines[-1].args[0] if lines else _DEFAULT_ERROR_LOG


def fpm_log(fpm: Fpm) -> str:
    setting = fpm.settings.get("error_log")
    return (known(setting.effective) if setting else None) or ""
