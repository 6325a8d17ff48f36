"""Fetches pages from a shadow, and says where two servers' answers differ."""

from __future__ import annotations

import hashlib
import http.client
import socket
import zlib
from collections.abc import Iterator, Sequence

from tuner.bench.shadow.model import LOOPBACK, RequestedSite, Response, ShadowError
from tuner.host.tls import unverified
from tuner.model.units import MIB, format_size

TIMEOUT_S = 30
MOST_BYTES = 64 * MIB  # Of a longer body, only this much is compared.
SIZE_TOLERANCE = 0.1  # For a page that is never the same twice.
HEADERS = (("Accept-Encoding", "gzip"),)  # As a browser asks.

# These follow the moment, the connection or the encoding, not the content.
_INCIDENTAL = {
    *("date", "age", "expires", "x-cache", "x-cache-detail", "connection", "keep-alive"),
    *("upgrade", "transfer-encoding", "content-length", "content-encoding"),
}
# A plan may set these on purpose: they say how to cache a page, not what it is.
_CACHING = frozenset(("cache-control", "etag", "vary", "last-modified", "accept-ranges"))


def fetch(site: RequestedSite, port: int, path: str) -> Response:
    connection = http.client.HTTPConnection(LOOPBACK, port)
    try:
        connection.sock = socket.create_connection((LOOPBACK, port), TIMEOUT_S)
        if site.scheme == "https":
            connection.sock = unverified(connection.sock, site.host)
        connection.request("GET", path, headers={"Host": site.authority, **dict(HEADERS)})
        answer = connection.getresponse()
        body = answer.read(MOST_BYTES)
        if answer.getheader("Content-Encoding") == "gzip":
            body = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(body, MOST_BYTES)
    except (OSError, http.client.HTTPException, zlib.error) as error:
        raise ShadowError(f"no answer for {site.url(path)}: {error}") from None
    finally:
        connection.close()
    names = {name.lower() for name in answer.headers} - _INCIDENTAL
    headers = {name: answer.getheader(name, "") for name in sorted(names)}
    return Response(answer.status, headers, len(body), hashlib.sha256(body).hexdigest())


def varies(responses: Sequence[Response]) -> bool:
    return len({response.digest for response in responses}) > 1


def differences(a: Sequence[Response], b: Sequence[Response]) -> Iterator[str]:
    """Only what each server says the same way every time can differ between them."""
    statuses = [sorted({response.status for response in side}) for side in (a, b)]
    if set(statuses[0]).isdisjoint(statuses[1]):
        yield f"status {statuses[0][0]} became {statuses[1][0]}"
        return
    for name in sorted({name for response in (*a, *b) for name in response.headers} - _CACHING):
        was, now = ({response.headers.get(name) for response in side} for side in (a, b))
        steady = len(was) == len(now) == 1
        if was.isdisjoint(now) and (steady or None in was | now):
            yield f"the {name} header differs"
    if not {x.digest for x in a}.isdisjoint(x.digest for x in b):
        return
    small, large = sorted(sorted(x.size_bytes for x in side) for side in (a, b))
    if not (varies(a) or varies(b)) or large[0] > small[-1] * (1 + SIZE_TOLERANCE):
        sizes = (format_size(side[0].size_bytes) for side in (a, b))
        yield "the body differs ({}, then {})".format(*sizes)
