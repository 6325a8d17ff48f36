"""What a Dockerfile or a Compose file says of the server that a configuration is for."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

from tuner.host.base import Host
from tuner.model.checkout import Image, StatedSize, is_within
from tuner.model.setting import Origin
from tuner.model.units import parse_size
from tuner.model.unknown import known
from tuner.probe.textfiles import MAX_CONFIG_BYTES, glob, names_in, split_lines

_DOCKERFILE = r"(?i)(.+\.)?(docker|container)file([-.].+)?"
_COMPOSE = r"(docker-)?compose([-.].+)?\.ya?ml"
_VARIABLE = r"\$(?:\{(\w+)(?::?-([^}]*))?\}|(\w+))"
_OF_THE_HTTPD_IMAGE = r"(?:.*/)?httpd(?::(2\.\d\.\d+)?.*)?"
_HTTPD_PREFIX = "/usr/local/apache2"
# What a build or a start script does to the configuration does not show in the checkout.
_LOADS_MODULES = r"LoadModule|a2enmod|\bsed\b.*(?:mod_|_module)"


def image_of(host: Host, main_file: str, directories: Sequence[str]) -> Image | None:
    """The nearest that installs this file. Compose files come first: they say more."""
    for pattern in (_COMPOSE, _DOCKERFILE):
        for directory in directories:
            names = sorted(names_in(host, directory, []), key=len)
            paths = {name: posixpath.join(directory, name) for name in names}
            for path in (paths[name] for name in names if re.fullmatch(pattern, name)):
                images = (
                    _services(host, path)
                    if pattern is _COMPOSE
                    else _stages(host, path, directories[directories.index(directory) :])
                )
                for image in images:
                    if any(is_within(main_file, local) for local in image.mounts.values()):
                        return image
    return None


def _text(host: Host, path: str) -> str:
    return known(host.read_text(path, limit_bytes=MAX_CONFIG_BYTES)) or ""


def _expanded(text: str, values: dict[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        return values.get(found[1] or found[3], found[0] if found[2] is None else found[2])

    return re.sub(_VARIABLE, value, text)[:4096]


def _based_on(name: str) -> Image:
    found = re.fullmatch(_OF_THE_HTTPD_IMAGE, name)
    version = tuple(map(int, found[1].split("."))) if found and found[1] else None
    return Image({}, {"HTTPD_PREFIX": _HTTPD_PREFIX} if found else {}, {}, [], version)


def _instructions(text: str) -> Iterator[tuple[int, str, str]]:
    first, joined = 0, ""
    for number, line in enumerate(map(str.strip, split_lines(text)), 1):
        if line and line[0] != "#":
            first, joined = first or number, joined + line.removesuffix("\\") + " "
            if line[-1] != "\\":
                name, _, rest = joined.replace("\t", " ").partition(" ")
                yield first, name.upper(), rest.strip()
                first, joined = 0, ""


def _stages(host: Host, path: str, contexts: Sequence[str]) -> list[Image]:
    """The last first. The build's context is the nearest directory that holds a source."""
    stages, arguments, workdir = [_based_on("")], dict[str, str](), "/"
    named: dict[str, Image] = {}
    for number, name, rest in _instructions(_text(host, path)):
        stage = stages[-1]
        if name in ("RUN", "CMD", "ENTRYPOINT") and re.search(_LOADS_MODULES, rest):
            stage.loads_modules.append(Origin(path, number))
        text = _expanded(rest, {**arguments, **stage.env})
        try:
            words = re.findall(r'"([^"]*)"', text) if text.endswith('"]') else shlex.split(text)
        except ValueError:
            continue
        words = [word for word in words if not word.startswith("--")]
        if name == "FROM" and words:
            base = named.get(words[0]) or _based_on(words[0])
            copy = (dict(base.mounts), dict(base.env), dict(base.set_at), list(base.loads_modules))
            stages.append(named.setdefault(words[-1], Image(*copy, base.version, is_built=True)))
            workdir = stages[-1].env.get("HTTPD_PREFIX", "/")
        elif name == "WORKDIR" and words:
            workdir = posixpath.join(workdir, words[0])
        elif name in ("ENV", "ARG") and words:
            pairs = words if "=" in words[0] else [f"{words[0]}={' '.join(words[1:])}"]
            for key, _, value in (pair.partition("=") for pair in pairs):
                if name == "ARG" and value:
                    arguments[key] = value
                elif name == "ENV" and "$" not in value:
                    stage.env[key], stage.set_at[key] = value, Origin(path, number)
        elif name in ("COPY", "ADD") and len(words) > 1 and "--from" not in text:
            for source in words[:-1]:
                target = posixpath.join(workdir, words[-1])
                stage.mounts.update(_copied(host, source, target, contexts))
    return stages[::-1]


def _copied(host: Host, source: str, target: str, contexts: Sequence[str]) -> dict[str, str]:
    place = posixpath.normpath(target)
    for context in contexts if "$" not in target else ():
        local = posixpath.normpath(f"{context}/{source}")
        if host.is_dir(local):
            return {place: local}
        if files := glob(host, local, []):
            if (
                files == [local]
                and not target.endswith(("/", "/."))
                and _is_file_name(place, local)
            ):
                return {place: local}
            return {posixpath.join(place, posixpath.basename(file)): file for file in files}
    return {}


def _is_file_name(target: str, source: str) -> bool:
    """A target that is a directory in the base image needs no final slash."""
    name = posixpath.basename(target)
    return name == posixpath.basename(source) or ("." in name and not name.endswith(".d"))


def _services(host: Host, path: str) -> Iterator[Image]:
    import yaml

    def keys(node: yaml.Node | None) -> dict[str, yaml.Node]:
        pairs = node.value if isinstance(node, yaml.MappingNode) else ()
        return {word(key): value for key, value in pairs}

    def items(node: yaml.Node | None) -> list[yaml.Node]:
        return node.value if isinstance(node, yaml.SequenceNode) else []

    def word(node: yaml.Node | None) -> str:
        return _expanded(node.value, {"PWD": "."}) if isinstance(node, yaml.ScalarNode) else ""

    def beside(text: str, directory: str = posixpath.dirname(path)) -> str:
        return posixpath.normpath(posixpath.join(directory, text))

    try:
        document = yaml.compose(_text(host, path), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError):
        return
    for service in map(keys, keys(keys(document).get("services")).values()):
        image = _based_on(word(service.get("image")))
        if build := service.get("build"):
            context = beside(word(build) or word(keys(build).get("context")))
            recipe = beside(word(keys(build).get("dockerfile")) or "Dockerfile", context)
            image = _stages(host, recipe, [context])[0]
        for volume in items(service.get("volumes")):
            long = [word(keys(volume).get(key)) for key in ("source", "target")]
            source, target, *_ = (*word(volume).split(":"), "") if word(volume) else long
            if source.startswith(".") and target.startswith("/") and "$" not in source + target:
                image.mounts[posixpath.normpath(target)] = beside(source)
        environment = service.get("environment")
        pairs = [(f"{key}={word(value)}", value) for key, value in keys(environment).items()]
        for text, node in (*pairs, *((word(item), item) for item in items(environment))):
            name, _, value = text.partition("=")
            image.set_at[name] = Origin(path, node.start_mark.line + 1)
            image.env.pop(name, None)
            if value and "$" not in value:
                image.env[name] = value
        limits = keys(keys(keys(service.get("deploy")).get("resources")).get("limits"))
        memory = word(limits.get("memory") or service.get("mem_limit"))
        cpus = word(limits.get("cpus") or service.get("cpus"))
        yield image._replace(size=_size(path, memory, cpus))


def _size(path: str, memory: str, cpus: str) -> StatedSize | None:
    """Zero is no limit, and one that cannot be read is none that is known."""
    try:
        memory_bytes = parse_size(memory) or None
    except ValueError:
        memory_bytes = None
    count = float(cpus) if re.fullmatch(r"[0-9]{0,4}\.?[0-9]{1,9}", cpus) else None
    return StatedSize(path, memory_bytes, count or None) if memory_bytes or count else None
