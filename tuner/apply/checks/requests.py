"""Which requests show that the server answers as it did. All go to its own local ports."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote, urlsplit

from tuner.apply.checks.dynamic_pages import PROGRAM, Site
from tuner.apply.services.addresses import local_address
from tuner.host.base import encode
from tuner.httpd.semantics.virtual_hosts import VirtualHost, VirtualHosts
from tuner.model.errors import InputError

MAX_MAIN_PORTS = 20
FILES_PER_DIRECTORY = 8
DIRECTORIES_PER_ROOT = 5
MISSING = "tuner-check-missing"

# Served as they are, or meant to be denied. Anything else might be a program.
_INERT = re.compile(
    r".*\.(html?|css|js|json|xml|txt|md|csv|pdf|ico|png|jpe?g|gif|svg|webp|woff2?|zip|gz|"
    r"sql|log|ini|conf|ya?ml|lock|bak|dist)|\.(ht\w+|env|gitignore)",
    re.I | re.S,
)
_HOST_NAME = re.compile(r"[\w.-]+", re.A)


@dataclass(frozen=True)
class Request:
    address: str
    port: int
    tls: bool
    host: str
    path: str = "/"
    is_file: bool = False  # Its body must stay the same too.
    is_script: bool = False  # It runs code, as far as tuner can tell.
    is_given: bool = False  # The operator named it.

    def __str__(self) -> str:
        port = "" if self.port == (443 if self.tls else 80) else f":{self.port}"
        return f"http{'s' * self.tls}://{self.host}{port}{self.path}"


@dataclass(frozen=True)
class Survey:
    requests: tuple[Request, ...] = ()
    scripted: tuple[Request, ...] = ()  # Directories in which some dynamic page should be asked.
    omitted: tuple[str, ...] = ()  # What is left out, in words.


def front_pages(servers: VirtualHosts, ports: Collection[int]) -> dict[VirtualHost, list[Request]]:
    """One for each address of each server that can be reached from this machine."""
    listens = list(_listens(servers, ports))
    pages = {server: list(_of_vhost(server, listens)) for server in servers.vhosts}
    claimed = {x.rpartition(":")[2] for server in servers.vhosts for x in server.addresses}
    asked = {page.port for group in pages.values() for page in group}
    rest = [x for x in listens if x.port not in asked and str(x.port) not in claimed]
    pages[servers.main] = [_named(servers.main, x) for x in rest[:MAX_MAIN_PORTS]]
    return {server: group for server, group in pages.items() if group}


def request_at(
    front: Request, path: str, *, is_file: bool = False, is_script: bool = False
) -> Request:
    return replace(front, path=quote(encode(path)), is_file=is_file, is_script=is_script)


def file_requests(site: Site, front: Request, places: Sequence[str]) -> Iterator[Request]:
    """Files and paths that ought to be refused: at the top, in these directories and a few more."""
    below = (f"/{name}" for name in site.names("", "directory")[:DIRECTORIES_PER_ROOT])
    for place in dict.fromkeys(("", *places, *below)) if site.root else places:
        for name, is_file in _names_among(site.names(place, "file")):
            yield request_at(front, f"{place}/{name}", is_file=is_file)


def given_request(url: str, pages: Sequence[Request]) -> Request:
    """The URL's host only names the site: the connection goes to Apache itself."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError as error:
        raise InputError(f"--check-url {url}: {error}") from None
    whole = parts.scheme in ("http", "https") and _HOST_NAME.fullmatch(parts.hostname or "")
    if not whole and (parts.netloc or not url.startswith("/")):
        raise InputError(f"--check-url {url}: give a path, or an http or https URL")
    fitting = [
        page
        for page in pages
        if not whole or (page.tls == (parts.scheme == "https") and port in (None, page.port))
    ]
    if not fitting:
        raise InputError(f"--check-url {url}: this Apache has no such port on this machine")
    page = next((x for x in fitting if x.host == parts.hostname), fitting[0])
    path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    path = quote(encode(path), safe="/%?&=+:;,@!$'()*")
    is_script = bool(PROGRAM.search(parts.path)) or not _INERT.fullmatch(parts.path)
    host = parts.hostname or page.host
    return replace(page, host=host, path=path, is_script=is_script, is_given=True)


def _names_among(names: Sequence[str]) -> Iterator[tuple[str, bool]]:
    inert = [name for name in names if _INERT.fullmatch(name) and not PROGRAM.search(name)]
    one_of_each_type = {name.rpartition(".")[2]: name for name in reversed(inert)}
    yield from ((name, True) for name in sorted(one_of_each_type.values())[:FILES_PER_DIRECTORY])
    yield from ((name, False) for name in (".htaccess", MISSING, f"{MISSING}.php"))
    if not any(PROGRAM.search(name) for name in names):  # Else its index could be one of them.
        yield "", False


def _listens(servers: VirtualHosts, ports: Collection[int]) -> Iterator[Request]:
    """`ports` are those that the process is seen to hold; empty where that cannot be seen."""
    for line in servers.main.own("listen"):
        host, _, port = line.args[0].rpartition(":") if line.args else ("", "", "")
        address = local_address(host)
        if address and port.isdecimal() and (not ports or int(port) in ports):
            tls = line.args[1].lower() == "https" if line.args[1:] else False
            yield Request(address, int(port), tls, "*" if _is_any(host) else "")


def _of_vhost(server: VirtualHost, listens: Sequence[Request]) -> Iterator[Request]:
    for written in server.addresses:
        host, colon, port = written.rpartition(":")
        if not colon or port.endswith("]"):
            host, port = written, "*"
        address = None if _is_any(host) else local_address(host)
        for listen in listens:
            reaches = _is_any(host) or (address and (listen.host or address == listen.address))
            if reaches and port in ("*", str(listen.port)):
                yield _named(server, replace(listen, address=address or listen.address))
                break


def _named(server: VirtualHost, listen: Request) -> Request:
    tls = server.serves_tls if server.servers.config.has_module("ssl") else listen.tls
    if other := server.own("gnutlsenable"):
        tls = other[-1].text.lower() == "on"
    name = _HOST_NAME.match(server.name.rpartition("://")[2]) if server.own("servername") else None
    return replace(listen, tls=tls, host=name[0] if name else "localhost")


def _is_any(host: str) -> bool:
    return host.lower() in ("", "*", "_default_", "0.0.0.0", "[::]")
