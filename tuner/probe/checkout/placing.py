"""Whether a file that --config names is this machine's, and if not, where its server keeps it."""

from __future__ import annotations

import posixpath
import re
from dataclasses import replace

from tuner.host.base import Host, Stat
from tuner.host.checkout import CheckoutHost
from tuner.httpd.semantics.patterns import resolve_path, wildcard
from tuner.httpd.syntax.copies import lists_modules
from tuner.model.checkout import Checkout, Image, is_within
from tuner.model.errors import InputError
from tuner.model.selection import Selection
from tuner.probe.apache.discovery.choice import given_path, named_file, reads
from tuner.probe.apache.discovery.installations import installed_as, is_fragment
from tuner.probe.apache.discovery.instances import find_instances
from tuner.probe.apache.discovery.layouts import DEBIAN, SCHEMES
from tuner.probe.checkout.dockerfile import based_on
from tuner.probe.checkout.layers import over_its_base
from tuner.probe.checkout.recipes import image_of, is_dockerfile
from tuner.probe.textfiles import glob, text_of

# To take one of these for a checkout would bring in the rest of this machine.
_THE_SYSTEMS = ("/", "/etc", "/opt", "/usr", "/usr/local", "/usr/local/etc", "/var")
_REPOSITORY_MARKS = (".git", ".hg", ".svn")
_ETC_MARKS = (".etckeeper", "passwd", "fstab", "hostname", "nsswitch.conf")
_ARGUMENT = r"""[ \t]+["']?([^"'\r\n]*[^"'\s])"""
_MODULE_LISTS = ("mods-enabled/*.load", "../conf.modules.d/*.conf")


def checkout_host(host: Host, selection: Selection) -> Host | None:
    """None where the file belongs to this machine."""
    named = named_file(host, selection)
    if named is None or not host.is_file(named):
        return None
    if not selection.mappings and installed_as(host, named).standard:
        return None
    directory, name = posixpath.split(named)
    file = posixpath.join(host.real_path(directory), name)
    repository, root = repository_of(host, file), _server_root(host, file, selection)
    if not selection.mappings and (
        _runs_here(host, file, root, repository)
        or any(reads(host, x, file) for x in find_instances(host) if not x.in_container)
    ):
        return None
    here = host.real_path(given_path(host, "."))
    is_here = is_within(file, here) and here not in _THE_SYSTEMS
    is_typed_so = is_here and not (selection.config or "").startswith("/")
    top = repository or (here if is_typed_so else "/")
    around = _directories(file, top if top != "/" else posixpath.dirname(posixpath.dirname(file)))
    found = image_of(host, file, around) or based_on("")
    beside, installed = _placed(host, file, top, around, root, found, selection)
    is_recipe = is_dockerfile(file)
    if is_recipe:
        installed = replace(installed, main_file=file)
    is_main = not (is_recipe or is_fragment(file, text_of(host, file)))
    layered = over_its_base(CheckoutHost(beside, found), installed, selection, is_main=is_main)
    if is_recipe and not (layered.image and layered.image.base_files):
        base = layered.checkout and layered.checkout.base
        if base and base.unfollowed:
            cause = f"tuner cannot follow what line {base.unfollowed.line} does to Apache's files"
            file = base.unfollowed.file
        else:
            cause = "tuner does not know the Apache of this image"
        raise InputError(f"{cause}; give Apache's own file to --config", file)
    return layered


def _placed(
    host: Host,
    file: str,
    top: str,
    around: list[str],
    root: str | None,
    image: Image,
    selection: Selection,
) -> tuple[Checkout, Checkout]:
    """With what lies beside the file, and with only what is said to be installed."""
    own = [x for x in around if x not in _THE_SYSTEMS]
    bound = own[-1] if own else file
    real = {server: host.real_path(local) for server, local in image.mounts.items()}
    given = {server: local for server, local in real.items() if is_within(local, bound)}
    for server, local in selection.mappings.items():
        path = given_path(host, local)
        if not isinstance(host.stat(path), Stat):
            raise InputError(f"--map {server}: no such file or directory", path)
        given[resolve_path("/", server)] = host.real_path(path)
    # A line for the file itself says more than one that copies the whole repository.
    ranked = sorted(given.items(), key=lambda x: (x[0] in selection.mappings, len(x[1])))
    places = [
        resolve_path("/", server + file[len(local) :])
        for server, local in ranked
        if is_within(file, local)
    ]
    main_file = places[-1] if places else _usual_place(file, root) or file
    mounts = {bound: bound}
    server, local = posixpath.dirname(main_file), posixpath.dirname(file)
    if main_file != file and local not in _THE_SYSTEMS:
        # conf/httpd.conf brings what is beside conf; etc/apache2/apache2.conf the rest of etc.
        while local != top and posixpath.dirname(local) not in _THE_SYSTEMS:
            if posixpath.basename(server) != posixpath.basename(local):
                break
            server, local = posixpath.dirname(server), posixpath.dirname(local)
        mounts[server] = local
    installed = Checkout(top, main_file, {bound: bound, **given, main_file: file}, image.size)
    return replace(installed, mounts={**mounts, **installed.mounts}), installed


def _directories(file: str, last: str) -> list[str]:
    """From the file's own upwards."""
    found = [posixpath.dirname(file)]
    while found[-1] not in (last, "/"):
        found.append(posixpath.dirname(found[-1]))
    return found


def repository_of(host: Host, file: str) -> str | None:
    for directory in _directories(file, "/"):
        marks = (isinstance(host.stat(f"{directory}/{x}"), Stat) for x in _REPOSITORY_MARKS)
        if directory not in _THE_SYSTEMS and any(marks):
            return directory
    return None


def _server_root(host: Host, file: str, selection: Selection) -> str | None:
    """Where the main file or the options give a whole path."""
    text = text_of(host, file)
    lines = re.findall(rf"(?im)^[ \t]*ServerRoot{_ARGUMENT}", text)
    if not lines:
        return selection.server_root and given_path(host, selection.server_root)
    values = {
        **selection.env,
        **dict(re.findall(rf"(?im)^[ \t]*Define[ \t]+(\w+){_ARGUMENT}", text)),
    }
    root = re.sub(r"\$\{(\w+)\}", lambda found: values.get(found[1], found[0]), lines[-1])
    return resolve_path("/", root) if re.match(r"/|[A-Za-z]:", root) and "${" not in root else None


def _runs_here(host: Host, file: str, root: str | None, repository: str | None) -> bool:
    """Whether its paths are this machine's, as those of a second server that is stopped are."""
    if is_fragment(file, text_of(host, file)) or (root and host.stat(root) is None):
        return False
    directory = posixpath.dirname(file)
    is_at_home = root is not None and is_within(file, host.real_path(root))
    if not is_at_home and (repository or _in_a_tree(file)):
        return False
    lists = (path for pattern in _MODULE_LISTS for path in glob(host, f"{directory}/{pattern}", []))
    text = "\n".join(text_of(host, path) for path in (file, *lists))
    modules = re.findall(rf"(?im)^[ \t]*LoadModule[ \t]+\w+{_ARGUMENT}", text)
    if not modules:
        return root is not None and (is_at_home or _has_module_lists(host, text, root))
    paths = (resolve_path(root or directory, module) for module in modules)
    return any("${" in path or host.stat(path) is not None for path in paths)


def _has_module_lists(host: Host, text: str, root: str) -> bool:
    """Whether the lists of modules that a main file includes are on this machine."""
    included = re.findall(rf"(?im)^[ \t]*Include(?:Optional)?{_ARGUMENT}", text)
    patterns = (resolve_path(root, x) for x in included if "${" not in x)
    return all(glob(host, x, []) for x in patterns if lists_modules(x))


def host_of_etc(host: Host, directory: str) -> Host | None:
    """A directory that is a copy of /etc itself, as etckeeper makes; None for any other."""
    top = host.real_path(given_path(host, directory))
    if not any(host.stat(f"{top}/{x}") for x in _ETC_MARKS):
        return None
    patterns = (x for scheme in SCHEMES for x in scheme.main_files if x.startswith("/etc/"))
    for file in (x for each in patterns for x in glob(host, top + each.removeprefix("/etc"), [])):
        mounts = {"/etc": top}
        return CheckoutHost(Checkout(top, "/etc" + file[len(top) :], mounts), based_on(""))
    return None


def _in_a_tree(file: str) -> str | None:
    """The usual main file that this path ends with."""
    parts = file.split("/")
    for pattern in (pattern for scheme in SCHEMES for pattern in scheme.main_files):
        tail = "/" + "/".join(parts[-pattern.count("/") :])
        if wildcard(pattern)(tail):
            return tail
    return None


def _usual_place(file: str, root: str | None) -> str | None:
    name = posixpath.basename(file)
    if root is None and name == posixpath.basename(DEBIAN.main_files[0]):
        return _in_a_tree(file) or DEBIAN.main_files[0]
    guesses = [f"{root}/{directory}{name}" for directory in ("conf/", "etc/", "")] if root else []
    return _in_a_tree(file) or next((x for x in guesses if _in_a_tree(x) == x), None)
