"""Services that start at boot and take much memory, but show no process to measure."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase

from tuner.host.base import Host
from tuner.model.neighbours import EnabledService
from tuner.model.unknown import known
from tuner.probe.neighbours.stopped import TRACES, enabled_services, starts_services

# By the kind of neighbour that it would be: the names of its services, and of its processes.
_LARGE = {
    **{kind: (traces.services, ("*",)) for kind, traces in TRACES.items()},
    "php-fpm": (("*php*fpm*",), ("php*",)),
    "clamav": (("clamav-daemon", "clamd*"), ("clamd",)),
    "java": (("elasticsearch", "opensearch", "solr", "tomcat*", "jenkins"), ("java", "jsvc")),
    "spamassassin": (("spamassassin", "spamd"), ("spamd*", "perl")),
    "amavis": (("amavis*",), ("*amavi*",)),
    "rabbitmq": (("rabbitmq-server",), ("beam*",)),
}


def read_enabled(host: Host) -> Iterator[EnabledService]:
    """On a live host, the neighbours have those of `TRACES` already, running or not."""
    if host.live and not starts_services(host):
        return
    running = {process.name for process in known(host.processes()) or ()}
    for name in enabled_services(host, [x for names, _ in _LARGE.values() for x in names]):
        for kind, (names, processes) in _LARGE.items():
            is_up = any(fnmatchcase(each, pattern) for each in running for pattern in processes)
            if not is_up and any(fnmatchcase(name, pattern) for pattern in names):
                yield EnabledService(name, kind)
