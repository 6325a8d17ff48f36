"""From one backend's plan to the configuration of a front end."""

from __future__ import annotations

import re

from tuner.advice.pipeline import probe_and_advise
from tuner.export.balancer.model import BalancedSite
from tuner.export.balancer.sizing import size_balancer
from tuner.model.errors import InputError
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.model.unknown import CannotCheckError
from tuner.subsystems.entries import render

_HOST = r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?"
_BACKEND = re.compile(rf"(?:http://)?({_HOST}|\[[0-9A-Fa-f:.]+\])(?::([0-9]{{1,5}}))?/?")
# What both servers read literally between double quotes.
_PATH = re.compile(r"/[^\"\\$\x00-\x1f\x7f]*")
_URL_PATH = re.compile(r"/[\w./~=&?%-]*", re.A)


def make_site(
    server_name: str,
    backends: tuple[str, ...],
    port: int | None,
    health_path: str,
    certificate: str | None,
    key: str | None,
) -> BalancedSite:
    if not re.fullmatch(_HOST, server_name):
        raise InputError(f"--server-name {server_name!r} is not a host name")
    if not _URL_PATH.fullmatch(health_path):
        raise InputError(f"--health-path {health_path!r} is not a path such as /health")
    if key and not certificate:
        raise InputError("--key needs --certificate")
    for path in filter(None, (certificate, key)):
        if not _PATH.fullmatch(path):
            raise InputError(f"{path!r} must be an absolute path without quotes, `\\` or `$`")
    addresses = dict.fromkeys(_address(x.strip()) for given in backends for x in given.split(","))
    port = port or (443 if certificate else 80)
    return BalancedSite(
        server_name, tuple(addresses), port, health_path, certificate, key or certificate
    )


def _address(text: str) -> str:
    found = _BACKEND.fullmatch(text)
    if not found or not 0 < int(found[2] or 80) < 65536:
        raise InputError(f"--backend {text!r} is not HOST or HOST:PORT, reached over plain HTTP")
    return f"{found[1]}:{int(found[2] or 80)}"


def balancer_config(kind: str, site: BalancedSite, selection: Selection, options: Options) -> str:
    _, advice = probe_and_advise(selection, options)
    try:
        balancer = size_balancer(site, advice)
    except CannotCheckError as error:
        raise InputError(f"cannot size a front end: {error}") from None
    return render(f"balancer-{kind}.conf.j2", front=balancer, site=site)
