"""Where load may go: to this machine, unless the user says that another is theirs."""

from __future__ import annotations

import ipaddress
import re
import socket
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from tuner.model.bench import Load
from tuner.model.errors import InputError

_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[a-z0-9_][a-z0-9_.-]*|[0-9a-f:.]+")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_LEFT_ALONE = "%/:?@!$&'()*+,;=[]~"


@dataclass(frozen=True)
class LoadUrl:
    scheme: str
    host: str
    port: int
    path: str  # With the query.

    def authority(self, host: str | None = None) -> str:
        host = host or self.host
        name = f"[{host}]" if ":" in host else host
        return name if self.port == _PORTS[self.scheme] else f"{name}:{self.port}"

    def text(self, host: str | None = None) -> str:
        return f"{self.scheme}://{self.authority(host)}{self.path}"


@dataclass(frozen=True)
class LoadTarget:
    urls: tuple[LoadUrl, ...]
    address: str  # The checked one. Generators connect to it, and resolve nothing.
    local: bool
    host_header: str
    headers: tuple[tuple[str, str], ...]  # The others.

    @property
    def name(self) -> str:
        """For the TLS handshake. httpd answers 421 if that and Host pick different sites."""
        name = re.sub(r":\d+$", "", self.host_header.strip().lower()).strip("[]")
        return name if _HOST.fullmatch(name) else self.urls[0].host


def parse_url(text: str) -> LoadUrl:
    """Errors do not repeat the URL, which may hold a password."""
    try:
        parts = urlsplit(text.strip())
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise InputError("the URL's host or port is not valid") from None
    if parts.scheme not in _PORTS or not _HOST.fullmatch(host) or port == 0:
        raise InputError("a URL must look like http://localhost/page or https://localhost:8443/")
    path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    path = quote(path, _LEFT_ALONE, errors="surrogateescape")
    return LoadUrl(parts.scheme, host, port or _PORTS[parts.scheme], path)


def checked_target(load: Load) -> LoadTarget:
    urls = tuple(map(parse_url, load.urls))
    if len({(url.scheme, url.host, url.port) for url in urls}) != 1:
        raise InputError("the URLs must share one scheme, host and port")
    headers = _headers(load)
    name = load.address or urls[0].host
    addresses = _resolve(name)
    foreign = [address for address in addresses if not is_local(address)]
    if foreign and not load.remote_allowed:
        where = name if name == foreign[0] else f"{name} ({foreign[0]})"
        raise InputError(
            f"{where} is not this machine; if that server is yours to load, add --i-own-the-target"
        )
    hosts = [value for key, value in headers if key.lower() == "host"]
    others = tuple(header for header in headers if header[0].lower() != "host")
    host_header = hosts[-1] if hosts else urls[0].authority()
    return LoadTarget(urls, addresses[0], addresses[0] not in foreign, host_header, others)


def _headers(load: Load) -> list[tuple[str, str]]:
    headers = list(load.headers)
    for name, value in headers:
        if not _HEADER_NAME.fullmatch(name) or _CONTROL.search(value):
            raise InputError("a header must be one line, like 'Accept-Encoding: gzip'")
    login, at, _ = urlsplit(load.urls[0].strip()).netloc.rpartition("@")
    if at and "authorization" not in {name.lower() for name, _ in headers}:
        from base64 import b64encode
        from urllib.parse import unquote_to_bytes

        secret = unquote_to_bytes(login if ":" in login else f"{login}:")
        headers.append(("Authorization", f"Basic {b64encode(secret).decode()}"))
    return headers


def _resolve(name: str) -> list[str]:
    """IPv4 first: `localhost` is often both, on a server that listens on IPv4 alone."""
    try:
        found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise InputError(f"cannot find the address of {name}") from None
    return sorted(dict.fromkeys(str(entry[4][0]) for entry in found), key=lambda ip: ":" in ip)


def is_local(address: str) -> bool:
    """Asks the routing table; a datagram socket's `connect` sends nothing.

    The kernel reaches its own address from that same address. Whether `bind` succeeds is no
    test: with ip_nonlocal_bind, as on many balancers, it takes any address.
    """
    ip = ipaddress.ip_address(address.partition("%")[0])
    if ip.is_loopback:
        return True
    try:
        with socket.socket(
            socket.AF_INET6 if ip.version == 6 else socket.AF_INET, socket.SOCK_DGRAM
        ) as route:
            route.connect((address, 9))
            source = ipaddress.ip_address(route.getsockname()[0].partition("%")[0])
    except OSError:
        return False
    return source == ip or (ip.is_unspecified and source.is_loopback)
