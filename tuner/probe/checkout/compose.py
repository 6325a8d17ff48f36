"""What a Compose file says of the containers that it runs."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator

import yaml

from tuner.host.base import Host
from tuner.model.checkout import BuildCommand, Image, StatedSize
from tuner.model.setting import Origin
from tuner.model.units import parse_size
from tuner.probe.checkout.dockerfile import add_command, based_on, expanded, recipe_text, stages_of
from tuner.probe.textfiles import split_lines, unquote

_HOLDS_SETTINGS = r"(?:\.conf|\.load|-enabled|-available|/conf|/extra|/etc/apache2)/?$"


def services_of(host: Host, path: str) -> Iterator[Image]:
    """With the override file that Compose reads by itself."""
    directory, name = posixpath.split(path)
    paths = [path]
    if usual := re.fullmatch(r"((?:docker-)?compose)\.ya?ml", name):
        paths += (f"{directory}/{usual[1]}.override.{end}" for end in ("yml", "yaml"))
    services = _keys(*(x for path in paths for x in _at("services", _document(host, path))))
    lines = (x.partition("=") for x in split_lines(recipe_text(host, f"{directory}/.env")))
    variables = {key.strip(): unquote(value.split(" #")[0].strip()) for key, _, value in lines}
    for nodes in services.values():
        yield _Service(host, directory, variables, _keys(*nodes)).image()


def _document(host: Host, path: str) -> yaml.Node | None:
    try:
        loader = yaml.SafeLoader(recipe_text(host, path))
        loader.name = path
        return loader.get_single_node()
    except (yaml.YAMLError, RecursionError):
        return None


def _keys(*nodes: yaml.Node | None) -> dict[str, list[yaml.Node]]:
    """What each of these mappings gives a key, itself or through `<<`."""
    found: dict[str, list[yaml.Node]] = {}
    for node in nodes:
        values: dict[str, yaml.Node] = {}
        pending = [node]
        for each in pending:
            for key, value in each.value if isinstance(each, yaml.MappingNode) else ():
                if _word(key) == "<<":
                    pending += (x for x in _items(value) or [value] if x not in pending)
                else:
                    values.setdefault(_word(key), value)
        for name, value in values.items():
            found.setdefault(name, []).append(value)
    return found


def _at(path: str, *nodes: yaml.Node | None) -> list[yaml.Node]:
    """The values of a key such as `deploy.resources`. The last one wins."""
    key, _, rest = path.partition(".")
    found = _keys(*nodes).get(key, [])
    return _at(rest, *found) if rest else found


def _items(*nodes: yaml.Node) -> list[yaml.Node]:
    return [x for node in nodes if isinstance(node, yaml.SequenceNode) for x in node.value]


def _word(*nodes: yaml.Node, values: dict[str, str] | None = None) -> str:
    texts = [node.value for node in nodes if isinstance(node, yaml.ScalarNode)]
    return expanded(texts[-1], {**(values or {}), "PWD": "."}) if texts else ""


def _pairs(
    *nodes: yaml.Node, values: dict[str, str] | None = None
) -> Iterator[tuple[str, str, yaml.Node]]:
    """Variables, written as a mapping or as a list."""
    for node in nodes:
        yield from ((key, _word(*x, values=values), x[-1]) for key, x in _keys(node).items())
        for item in _items(node):
            name, _, value = _word(item, values=values).partition("=")
            yield name, value, item


def _origin(node: yaml.Node) -> Origin:
    return Origin(node.start_mark.name, node.start_mark.line + 1)


class _Service:
    """`variables` are those of `.env`. They may be secrets, so `environment` is not given them."""

    def __init__(
        self,
        host: Host,
        directory: str,
        variables: dict[str, str],
        keys: dict[str, list[yaml.Node]],
    ) -> None:
        self._host, self._directory, self._variables, self._keys = host, directory, variables, keys

    def image(self) -> Image:
        image, commands = self._built(), []
        for node in (x for key in ("entrypoint", "command") for x in self._get(key)[-1:]):
            commands.append(_word(node) or " ".join(map(_word, _items(node))))
            add_command(image, BuildCommand(_origin(node), commands[-1], is_certain=False))
        volumes = [
            self._mount(image, x) for x in _items(*self._get("volumes"), *self._get("configs"))
        ]
        for name, value, node in _pairs(*self._get("environment")):
            image.set_at[name] = _origin(node)
            image.env.pop(name, None)
            if value and "$" not in value:
                image.env[name] = value
        is_elsewhere = self._get("extends") or self._get("volumes_from")
        return image._replace(
            base="" if is_elsewhere else image.base,
            volumes=tuple(filter(None, volumes)),
            size=self._size(),
            start_command=" ".join(commands),
        )

    def _get(self, path: str) -> list[yaml.Node]:
        key, _, rest = path.partition(".")
        nodes = self._keys.get(key, [])
        return _at(rest, *nodes) if rest else nodes

    def _text(self, *nodes: yaml.Node) -> str:
        return _word(*nodes, values=self._variables)

    def _beside(self, *names: str) -> str:
        return posixpath.normpath(posixpath.join(self._directory, *names))

    def _built(self) -> Image:
        if not self._get("build"):
            names = self._get("image")
            return based_on(self._text(*names), _origin(names[-1]) if names else None)
        context = self._beside(self._text(*self._get("build"), *self._get("build.context")))
        recipe = self._beside(context, self._text(*self._get("build.dockerfile")) or "Dockerfile")
        arguments = _pairs(*self._get("build.args"), values=self._variables)
        given = {name: value for name, value, _ in arguments if value}
        target = self._text(*self._get("build.target"))
        return stages_of(self._host, recipe, [context], given, target)[0]

    def _mount(self, image: Image, node: yaml.Node) -> str:
        """Gives its place on the server."""
        long = [self._text(*_at(key, node)) for key in ("source", "target")]
        source, target, *_ = (*self._text(node).split(":"), "") if _word(node) else long
        is_here = source.startswith(".") and target.startswith("/") and "$" not in source + target
        if is_here:
            image.mounts[posixpath.normpath(target)] = self._beside(source)
            image.copied_at.pop(posixpath.normpath(target), None)
        is_seen = is_here and self._host.stat(self._beside(source)) is not None
        if not is_seen and re.search(_HOLDS_SETTINGS, target):
            add_command(image, BuildCommand(_origin(node), shlex.join(("COPY", source, target))))
        return target

    def _size(self) -> StatedSize | None:
        """Zero is no limit, and one that cannot be read is none that is known."""
        memory = self._get("deploy.resources.limits.memory") or self._get("mem_limit")
        cpus = self._get("deploy.resources.limits.cpus") or self._get("cpus")
        try:
            memory_bytes = parse_size(self._text(*memory)) or None
        except ValueError:
            memory_bytes = None
        is_number = re.fullmatch(r"[0-9]{0,4}\.?[0-9]{1,9}", self._text(*cpus))
        count = float(self._text(*cpus)) if is_number else None
        if not (memory_bytes or count):
            return None
        return StatedSize(_origin((memory or cpus)[-1]).file, memory_bytes, count or None)
