"""Lays a repository's files over those of its base image."""

from __future__ import annotations

import posixpath
from dataclasses import replace

from tuner.host.base import Host
from tuner.host.checkout import CheckoutHost
from tuner.host.overlay import OverlayHost
from tuner.model.checkout import Addition, BaseImage, Checkout, Image, is_within, mounted
from tuner.model.layout import DROP_IN
from tuner.model.selection import Selection
from tuner.probe.apache.discovery.find import discover, read_found
from tuner.probe.checkout.base_images import PHP_DIRECTORY, base_of
from tuner.probe.checkout.build import Build, UnfollowedError, load_line
from tuner.probe.checkout.dockerfile import is_ignored
from tuner.probe.textfiles import glob


def over_its_base(
    plain: CheckoutHost, installed: Checkout, selection: Selection, *, is_main: bool
) -> Host:
    """`installed` has only the files that the image gets. `plain` serves where that fails."""
    image = plain.image
    base = base_of(image.base) if image else None
    if not (image and base and image.base_at):
        return plain
    own = CheckoutHost(installed, image)
    try:
        build = Build(own, image, base)
    except UnfollowedError as error:
        unknown = BaseImage(image.base, image.base_at, unfollowed=error.origin)
        return CheckoutHost(replace(plain.checkout, base=unknown), image)
    if not build.has_apache or glob(own, f"{build.directory}/mods-enabled/mpm_*.load", []):
        return plain
    files = {
        path: data
        for path, data in build.files().items()
        if own.stat(path) is None and not any(is_within(path, x) for x in image.volumes)
    }
    if base.kind == "php" and _has_stray_ini(own, image):
        files = {path: data for path, data in files.items() if not path.endswith(".ini")}
    checkout = replace(
        _with_a_drop_in(installed, image, build, own),
        main_file=installed.main_file if is_main else build.main_file,
        base=BaseImage(image.base, image.base_at),
    )
    # What commands add to the repository's own httpd.conf is in none of its lines.
    modules, includes = ((), ()) if build.main_file in files else (build.added, build.includes)
    mpms = [name[4:] for name in modules if name.startswith("mpm_")]
    image = image._replace(
        loads_modules=build.loads_modules,
        base_files=tuple(files),
        mpm=mpms[-1] if mpms else None,
        before=tuple(load_line(x) for x in modules if not x.startswith("mpm_")),
        after=tuple(f"Include {x}" for x in includes),
    )
    host = OverlayHost(CheckoutHost(checkout, image), files)
    if installed.main_file in (checkout.main_file, image.base_at and image.base_at.file):
        return host
    read = map(host.real_path, read_found(host, discover(host, selection)).files)
    return host if own.real_path(installed.main_file) in read else plain


def _has_stray_ini(own: Host, image: Image) -> bool:
    """One that no line installs may be mounted when the image runs, and load OPcache."""
    from tuner.probe.runtimes.loose_files import find_php_files

    installed = [
        local for server, local in image.mounts.items() if is_within(server, PHP_DIRECTORY)
    ]
    inis = (path for path in find_php_files(own) if path.endswith(".ini"))
    return any(not any(is_within(path, x) for x in installed) for path in inis)


def _with_a_drop_in(checkout: Checkout, image: Image, build: Build, own: Host) -> Checkout:
    """A place for settings that are the base image's, where no file here could hold them."""
    server = f"{build.directory}/conf-enabled/{DROP_IN}"
    if not (image.context and image.base_at) or build.base.kind == "httpd":
        return checkout
    local = posixpath.join(image.context, DROP_IN)
    is_hidden = any(is_within(server, x) for x in image.volumes)
    if is_hidden or mounted(server, checkout.mounts) or own.stat(local) is not None:
        return checkout
    if not checkout.holds(local) or is_ignored(own, image.base_at.file, image.context, DROP_IN):
        return checkout
    addition = Addition(local, image.base_at.file, f"COPY {DROP_IN} {server}")
    return replace(checkout, mounts={**checkout.mounts, server: local}, addition=addition)
