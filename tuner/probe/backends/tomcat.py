"""Tomcat's threads: those of the Connector in server.xml that has the port, or of its Executor."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple
from xml.parsers import expat

from tuner.host.base import Host, encode
from tuner.model.backends import TOMCAT, Backend
from tuner.model.setting import Origin, Setting
from tuner.model.unknown import Unknown, known
from tuner.probe.arguments import option_value
from tuner.probe.backends.program import AppServer, count, default
from tuner.probe.textfiles import glob, read_config, split_lines, text_of

MAX_THREADS, MAX_CONNECTIONS, ACCEPT_COUNT = 200, 8192, 100
SPARE_THREADS = {"Connector": 10, "Executor": 25}
_INSTALLED = ("/etc/tomcat*/server.xml", "/opt/*tomcat*/conf/server.xml")
_NAME_LENGTH = 15  # The kernel keeps this much of a thread's name.
_OTHER_THREADS = 2  # A connector's acceptor and poller begin with the same letters.


class _Element(NamedTuple):
    tag: str
    attributes: Mapping[str, str]
    origin: Origin

    def setting(self, name: str, usual: int) -> Setting:
        if name in self.attributes:
            return count(name, self.attributes[name], self.origin)
        return replace(default(name, usual), origin=self.origin)


def recognises(program: AppServer) -> bool:
    return any(word.startswith("-Dcatalina.") for word in program.parent.argv)


def read(program: AppServer) -> Backend:
    argv = program.parent.argv
    given = dict(word[2:].partition("=")[::2] for word in argv if word.startswith("-D"))
    base = program.path(given.get("catalina.base") or given.get("catalina.home", ""))
    named = option_value(argv, "-config") or "conf/server.xml"
    file = program.files.real_path(named if named.startswith("/") else f"{base}/{named}")
    lines = split_lines(text_of(program.files, f"{base}/conf/catalina.properties"))
    pairs = (line.partition("=") for line in lines if not line.startswith("#"))
    properties = {**given, **{name.strip(): value.strip() for name, _, value in pairs}}
    elements = _elements(program.files, file, properties)
    connector = _connector(elements, program.address)
    if connector is None:
        unknown = Unknown(f"{file} cannot be read, or has no Connector for it")
        return Backend(
            TOMCAT, default("", 1), default("maxThreads", unknown), Setting("acceptCount")
        )
    backend, pool = _backend(connector, elements)
    return replace(backend, started_on_demand=_started(program, pool, elements))


def installed(host: Host, address: str) -> Backend | None:
    """In a copied tree."""
    for file in (path for pattern in _INSTALLED for path in glob(host, pattern, [])):
        elements = _elements(host, file, {})
        if connector := _connector(elements, address):
            return _backend(connector, elements)[0]
    return None


def _backend(connector: _Element, elements: list[_Element]) -> tuple[Backend, _Element]:
    """With the element that has the threads."""
    name = connector.attributes.get("executor")
    executors = (x for x in elements if x.tag == "Executor" and x.attributes.get("name") == name)
    pool = next(executors, connector)
    threads = pool.setting("maxThreads", MAX_THREADS)
    is_virtual = "VirtualThread" in pool.attributes.get("className", "")
    if is_virtual or pool.attributes.get("useVirtualThreads") == "true":
        threads = default("maxThreads", None)
    most = connector.setting("maxConnections", MAX_CONNECTIONS)
    if 0 < (known(most.number) or 0) < (known(threads.number) or 0):
        threads, most = most, threads
    backend = Backend(
        TOMCAT,
        default("", 1),
        threads,
        connector.setting("acceptCount", ACCEPT_COUNT),
        most_threads=most if known(most.number) else None,
        file=connector.origin.file,
    )
    return backend, pool


def _started(program: AppServer, pool: _Element, elements: list[_Element]) -> int:
    """Past the spare ones, it starts a thread only when all are busy, for a minute."""
    prefix, others = pool.attributes.get("namePrefix", "tomcat-exec-"), 0
    if pool.tag == "Connector":
        alike = [x for x in elements if x.tag == "Connector" and _scheme(x) == _scheme(pool)]
        if len(alike) > 1:  # Their threads have the same names.
            return 0
        prefix, others = _scheme(pool), _OTHER_THREADS
    threads = program.threads_of(program.parent)
    started = sum(x.name.startswith(prefix[:_NAME_LENGTH]) for x in threads) - others
    spare = known(pool.setting("minSpareThreads", SPARE_THREADS[pool.tag]).number)
    return started if spare is not None and started > spare else 0


def _scheme(connector: _Element) -> str:
    if "ajp" in connector.attributes.get("protocol", "").lower():
        return "ajp-"
    return "https-" if connector.attributes.get("SSLEnabled") == "true" else "http-"


def _connector(elements: list[_Element], address: str) -> _Element | None:
    servers = (known(x.setting("portOffset", 0).number) for x in elements if x.tag == "Server")
    offset = next(servers, 0) or 0
    for each in (x for x in elements if x.tag == "Connector"):
        port = known(each.setting("port", 0).number) or 0
        if address in (str(port + offset), each.attributes.get("unixDomainSocketPath")):
            return each
    return None


def _elements(host: Host, file: str, properties: Mapping[str, str]) -> list[_Element]:
    found: list[_Element] = []
    parser = expat.ParserCreate()

    def expanded(match: re.Match[str]) -> str:
        return properties.get(match[1], match[0] if match[2] is None else match[2])

    def start(tag: str, attributes: dict[str, str]) -> None:
        values = {
            k: re.sub(r"\$\{([\w.-]+)(?::-([^}]*))?\}", expanded, v) for k, v in attributes.items()
        }
        found.append(_Element(tag, values, Origin(file, parser.CurrentLineNumber)))

    def refuse(name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        if value and "&" in value:  # Nested entities can expand without bound.
            raise expat.ExpatError(name)

    parser.StartElementHandler, parser.EntityDeclHandler = start, refuse
    try:
        parser.Parse(encode(read_config(host, file, []) or ""), True)
    except (expat.ExpatError, LookupError, ValueError):
        return []
    return found
