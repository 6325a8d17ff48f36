"""What a Dockerfile or a Compose file says of the server that a configuration is for."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from copy import deepcopy

from tuner.host.base import Host
from tuner.model.checkout import BuildCommand, Image, StatedSize, is_within
from tuner.model.setting import Origin
from tuner.model.units import parse_size
from tuner.model.unknown import known
from tuner.probe.checkout.base_images import ENVIRONMENT, WORKDIR, base_of
from tuner.probe.textfiles import MAX_CONFIG_BYTES, glob, names_in, split_lines

_DOCKERFILE = r"(?i)(.+\.)?(docker|container)file([-.].+)?"
_COMPOSE = r"(docker-)?compose([-.].+)?\.ya?ml"
_VARIABLE = r"\$(?:\{(\w+)(?::?-([^}]*))?\}|(\w+))"
_OF_THE_HTTPD_IMAGE = r"(?:.*/)?httpd(?::(2\.\d\.\d+)?.*)?"
# What a build or a start script does to the configuration does not show in the checkout.
_LOADS_MODULES = r"LoadModule|a2enmod|\bsed\b.*(?:mod_|_module)"


def is_dockerfile(path: str) -> bool:
    return bool(re.fullmatch(_DOCKERFILE, posixpath.basename(path))) and not path.endswith(".conf")


def image_of(host: Host, main_file: str, directories: Sequence[str]) -> Image | None:
    """The nearest that installs this file, or is built by it. Compose files come first."""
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
                    if is_dockerfile(main_file):
                        if image.base_at and image.base_at.file == main_file:
                            return image
                    elif any(is_within(main_file, local) for local in image.mounts.values()):
                        return image
    return None


def _text(host: Host, path: str) -> str:
    return known(host.read_text(path, limit_bytes=MAX_CONFIG_BYTES)) or ""


def _expanded(text: str, values: dict[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        return values.get(found[1] or found[3], found[0] if found[2] is None else found[2])

    return re.sub(_VARIABLE, value, text)[:4096]


def based_on(name: str, origin: Origin | None = None) -> Image:
    found, base = re.fullmatch(_OF_THE_HTTPD_IMAGE, name), base_of(name)
    version = tuple(map(int, found[1].split("."))) if found and found[1] else None
    kind = "httpd" if found else base.kind if base else ""
    env, workdirs = dict(ENVIRONMENT.get(kind, {})), [WORKDIR.get(kind, "/")]
    return Image({}, env, {}, [], [], {}, workdirs, version, base=name, base_at=origin)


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
    stages, arguments, context = [based_on("")], dict[str, str](), contexts[0]
    named: dict[str, Image] = {}
    for number, name, rest in _instructions(_text(host, path)):
        stage, origin = stages[-1], Origin(path, number)
        if name in ("RUN", "CMD", "ENTRYPOINT"):
            _add_command(stage, BuildCommand(origin, rest, is_certain=name == "RUN"))
        text = _expanded(rest, {**arguments, **stage.env})
        try:
            words = re.findall(r'"([^"]*)"', text) if text.endswith('"]') else shlex.split(text)
        except ValueError:
            continue
        words = [word for word in words if not word.startswith("--")]
        if name == "FROM" and words:
            base = deepcopy(named.get(words[0]) or based_on(words[0]))
            stages.append(base._replace(is_built=True, base_at=origin))
            named.update(dict.fromkeys(words[2:3], stages[-1]))
        elif name == "WORKDIR" and words:
            stage.workdirs.append(posixpath.join(stage.workdirs[-1], words[0]))
            _add_command(stage, BuildCommand(origin, shlex.join(("cd", stage.workdirs[-1]))))
        elif name in ("ENV", "ARG") and words:
            pairs = words if "=" in words[0] else [f"{words[0]}={' '.join(words[1:])}"]
            for key, _, value in (pair.partition("=") for pair in pairs):
                if name == "ARG" and value:
                    arguments[key] = value
                elif name == "ENV" and "$" not in value:
                    stage.env[key], stage.set_at[key] = value, origin
        elif name in ("COPY", "ADD") and len(words) > 1:
            target = posixpath.join(stage.workdirs[-1], words[-1])
            for source in words[:-1]:
                tries = ((x, _copied(host, source, target, x)) for x in contexts)
                place, files = next((x for x in tries if x[1]), (context, {}))
                if "--from" in text or not files:
                    _add_command(stage, BuildCommand(origin, shlex.join((name, source, target))))
                else:
                    context = max(context, place, key=contexts.index)
                    stage.mounts.update(files)
                    stage.copied_at.update(dict.fromkeys(files, origin))
    return [stages[-1]._replace(context=context), *stages[-2::-1]]


def _add_command(image: Image, command: BuildCommand) -> None:
    """One that is written as a list may hand a whole line to a shell."""
    text = re.sub(r"^(?:--\S+\s+)+", "", command.text)
    if text.startswith("["):
        text = " ".join(re.findall(r'"((?:[^"\\]|\\.)*)"', text))
        text = re.sub(r"^\S*sh -\w*c ", "", text)
    image.commands.append(command._replace(text=text))
    if re.search(_LOADS_MODULES, text):
        image.loads_modules.append(command.origin)


def _copied(host: Host, source: str, target: str, context: str) -> dict[str, str]:
    place, local = posixpath.normpath(target), posixpath.normpath(f"{context}/{source}")
    if "$" in target:
        return {}
    if host.is_dir(local):
        return {place: local}
    files = glob(host, local, [])
    if files == [local] and not target.endswith(("/", "/.")) and _is_file_name(place, local):
        return {place: local}
    return {posixpath.join(place, posixpath.basename(file)): file for file in files}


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

    def origin_of(node: yaml.Node) -> Origin:
        return Origin(path, node.start_mark.line + 1)

    def beside(text: str, directory: str = posixpath.dirname(path)) -> str:
        return posixpath.normpath(posixpath.join(directory, text))

    try:
        document = yaml.compose(_text(host, path), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError):
        return
    for service in map(keys, keys(keys(document).get("services")).values()):
        name_node = service.get("image")
        image = based_on(word(name_node), origin_of(name_node) if name_node else None)
        if build := service.get("build"):
            context = beside(word(build) or word(keys(build).get("context")))
            recipe = beside(word(keys(build).get("dockerfile")) or "Dockerfile", context)
            image = _stages(host, recipe, [context])[0]
            image = image._replace(base="") if "target" in keys(build) else image
        for node in filter(None, map(service.get, ("entrypoint", "command"))):
            text = word(node) or " ".join(map(word, items(node)))
            _add_command(image, BuildCommand(origin_of(node), text, is_certain=False))
        for volume in items(service.get("volumes")):
            long = [word(keys(volume).get(key)) for key in ("source", "target")]
            source, target, *_ = (*word(volume).split(":"), "") if word(volume) else long
            image = image._replace(volumes=(*image.volumes, *filter(None, [target])))
            if source.startswith(".") and target.startswith("/") and "$" not in source + target:
                image.mounts[posixpath.normpath(target)] = beside(source)
                image.copied_at.pop(posixpath.normpath(target), None)
        environment = service.get("environment")
        pairs = [(f"{key}={word(value)}", value) for key, value in keys(environment).items()]
        for text, node in (*pairs, *((word(item), item) for item in items(environment))):
            name, _, value = text.partition("=")
            image.set_at[name] = origin_of(node)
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
