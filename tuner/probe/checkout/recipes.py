"""Which image of a repository's Dockerfiles and Compose files a configuration is for."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence

from tuner.host.base import Host
from tuner.host.checkout import CheckoutHost
from tuner.model.checkout import Checkout, Image, is_within
from tuner.probe.checkout.dockerfile import based_on, stages_of
from tuner.probe.textfiles import names_in

_DOCKERFILE = r"(?i)(.+\.)?(docker|container)file([-.].+)?"
_COMPOSE = r"(docker-)?compose([-.].+)?\.ya?ml"
_APACHE = r"apache|httpd"
_INSTALLS_A_DATABASE = r"(?:mysql|mariadb|redis)-server|\bpostgresql(?:-\d+)?(?:\s|$)"
_MAY_START_APACHE = rf"{_APACHE}|supervisord|(?:^|/)(?:[\w-]*entrypoint|start|run|init)(?:\.sh)?$"


def is_dockerfile(path: str) -> bool:
    return bool(re.fullmatch(_DOCKERFILE, posixpath.basename(path))) and not path.endswith(".conf")


def image_of(host: Host, main_file: str, directories: Sequence[str]) -> Image | None:
    """The one that installs this file, or is built by it. Nothing above `directories` is read."""
    if (top := directories[-1]) != "/":
        host = CheckoutHost(Checkout(top, main_file, {top: top}), based_on(""))
    images = [x for x in _images(host, directories) if _has(x, main_file)]
    if not images:
        return None
    most = max(_signs(x, main_file) for x in images)
    best = [x for x in images if _signs(x, main_file) == most]
    sizes = {(x.size.memory_bytes, x.size.cpus) for x in best if x.size}
    is_shared = any(re.search(_INSTALLS_A_DATABASE, x.text) for x in best[0].commands)
    is_sized = all(most) and len(sizes) == 1 and not is_shared
    return best[0] if is_sized else best[0]._replace(size=None)


def _images(host: Host, directories: Sequence[str]) -> Iterator[Image]:
    """Compose files first, and then the nearest first."""
    for pattern in (_COMPOSE, _DOCKERFILE):
        for index, directory in enumerate(directories):
            for name in sorted(names_in(host, directory, []), key=len):
                if not re.fullmatch(pattern, name):
                    continue
                path = posixpath.join(directory, name)
                if pattern is _COMPOSE:
                    from tuner.probe.checkout.compose import services_of

                    yield from services_of(host, path)
                else:
                    yield from stages_of(host, path, directories[index:], {})


def _has(image: Image, file: str) -> bool:
    if is_dockerfile(file):
        return bool(image.base_at and image.base_at.file == file)
    return any(is_within(file, local) for local in image.mounts.values())


def _signs(image: Image, file: str) -> tuple[bool, bool]:
    """That it serves with this file. A queue's worker shares the image, a bundler the directory."""
    places = (
        server + file[len(local) :] if server in ("/", "/etc", "/usr/local") else server
        for server, local in image.mounts.items()
        if is_within(file, local)
    )
    return (
        is_dockerfile(file) or any(re.search(_APACHE, x) for x in places),
        not image.start_command or bool(re.search(_MAY_START_APACHE, image.start_command)),
    )
