"""What a Dockerfile says of the image that it builds."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from fnmatch import fnmatchcase

from tuner.host.base import Host
from tuner.model.checkout import BuildCommand, Image, mounted
from tuner.model.setting import Origin
from tuner.model.unknown import known
from tuner.probe.checkout.base_images import ENVIRONMENT, WORKDIR, base_of
from tuner.probe.textfiles import MAX_CONFIG_BYTES, glob, split_lines

ARCHIVE = r"\.(?:tar(?:\.\w+)?|t[gbx]z2?)$"
_NOT_LIVE = r"(?i)(?:^|[-_.])(?:dev|test|x?debug|local|ci$)"
_HERE_DOCUMENT = r"""(?:^|\s)<<-?["']?([A-Za-z_]\w*)"""
_VARIABLE = r"\$(?:\{(\w+)(?::?-([^}]*))?\}|(\w+))"
_OF_THE_HTTPD_IMAGE = r"(?:.*/)?httpd(?::(2\.\d\.\d+)?.*)?"
# What a build or a start script does to the configuration does not show in the checkout.
_LOADS_MODULES = r"LoadModule|a2enmod|\bsed\b.*(?:mod_|_module)"


def recipe_text(host: Host, path: str) -> str:
    return known(host.read_text(path, limit_bytes=MAX_CONFIG_BYTES)) or ""


def expanded(text: str, values: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        return values.get(found[1] or found[3], found[0] if found[2] is None else found[2])

    return re.sub(_VARIABLE, value, text)[:4096]


def based_on(name: str, origin: Origin | None = None) -> Image:
    found, base = re.fullmatch(_OF_THE_HTTPD_IMAGE, name), base_of(name)
    version = tuple(map(int, found[1].split("."))) if found and found[1] else None
    kind = "httpd" if found else base.kind if base else ""
    env, workdirs = dict(ENVIRONMENT.get(kind, {})), [WORKDIR.get(kind, "/")]
    return Image({}, env, {}, [], [], {}, workdirs, version, base=name, base_at=origin)


def substituted(text: str, values: Mapping[str, str]) -> str:
    """Shell text with these variables filled in, and the others as they are."""
    return re.sub(_VARIABLE, lambda x: values.get(x[1] or x[3], x[0]), text, count=1000)


def _instructions(text: str) -> Iterator[tuple[int, str, str]]:
    """Without the lines of here-documents."""
    first, joined, ends = 0, "", list[str]()
    for number, line in enumerate(map(str.strip, split_lines(text)), 1):
        if ends:
            ends = ends[1:] if line == ends[0] else ends
        elif line and line[0] != "#":
            first, joined = first or number, joined + line.removesuffix("\\") + " "
            if line[-1] != "\\":
                name, _, rest = joined.replace("\t", " ").partition(" ")
                yield first, name.upper(), rest.strip()
                first, joined, ends = 0, "", re.findall(_HERE_DOCUMENT, rest)
    if joined:
        name, _, rest = joined.partition(" ")
        yield first, name.upper(), rest.strip()


def stages_of(
    host: Host,
    path: str,
    contexts: Sequence[str],
    given: Mapping[str, str],
    wanted: str = "",
) -> list[Image]:
    """The wanted one first, or else the last. `given` has the build's arguments.

    The build's context is the nearest directory that holds a source.
    """
    stages, arguments, context = [based_on("")], dict[str, str](), contexts[0]
    named: dict[str, Image] = {}
    recipe = recipe_text(host, path)
    is_context_known = len(contexts) == 1
    for number, name, rest in _instructions(recipe):
        stage, origin = stages[-1], Origin(path, number)
        if name in ("RUN", "CMD", "ENTRYPOINT"):
            text = substituted(rest, arguments)
            add_command(stage, BuildCommand(origin, text, is_certain=name == "RUN"))
        text = expanded(rest, arguments if name == "FROM" else {**arguments, **stage.env})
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
            add_command(stage, BuildCommand(origin, shlex.join(("cd", stage.workdirs[-1]))))
        elif name in ("ENV", "ARG") and words:
            is_list = "=" in words[0] or name == "ARG"
            pairs = words if is_list else [f"{words[0]}={' '.join(words[1:])}"]
            for key, _, value in (pair.partition("=") for pair in pairs):
                if name == "ARG" and (value or key in given):
                    arguments[key] = given.get(key, value)
                elif name == "ENV" and "$" not in value:
                    stage.env[key], stage.set_at[key] = value, origin
        elif name in ("COPY", "ADD") and len(words) > 1:
            target = posixpath.join(stage.workdirs[-1], words[-1])
            for source in words[:-1]:
                tries = ((x, _copied(host, source, target, x, stage.mounts)) for x in contexts)
                place, files = next((x for x in tries if x[1]), (context, {}))
                is_unpacked = name == "ADD" and re.search(ARCHIVE, source)
                if "--from" in text or is_unpacked or not files:
                    add_command(stage, BuildCommand(origin, shlex.join((name, source, target))))
                else:
                    context = max(context, place, key=contexts.index)
                    is_context_known |= posixpath.normpath(source) not in (".", "*")
                    stage.mounts.update(files)
                    stage.copied_at.update(dict.fromkeys(files, origin))
    if wanted and named.get(wanted) is not stages[-1]:
        return [named.get(wanted, stages[0])]
    is_for_developers = any(re.search(_NOT_LIVE, x) for x in named if named[x] is stages[-1])
    takes_a_line = is_context_known and not (is_for_developers or recipe.rstrip().endswith("\\"))
    return [stages[-1]._replace(context=context if takes_a_line else ""), *stages[-2::-1]]


def add_command(image: Image, command: BuildCommand) -> None:
    """One that is written as a list may hand a whole line to a shell."""
    text = re.sub(r"^(?:--\S+\s+)+", "", command.text)
    if text.startswith("["):
        text = " ".join(re.findall(r'"((?:[^"\\]|\\.)*)"', text))
        text = re.sub(r"^\S*sh -\w*c ", "", text)
    image.commands.append(command._replace(text=text))
    if re.search(_LOADS_MODULES, text):
        image.loads_modules.append(command.origin)


def _copied(
    host: Host, source: str, target: str, context: str, earlier: Mapping[str, str]
) -> dict[str, str]:
    place, local = posixpath.normpath(target), posixpath.normpath(f"{context}/{source}")
    if "$" in target:
        return {}
    if host.is_dir(local):
        return dict(_merged(host, place, local, earlier))
    files = glob(host, local, [])
    if files == [local] and not target.endswith(("/", "/.")) and _is_file_name(place, local):
        return {place: local}
    return {posixpath.join(place, posixpath.basename(file)): file for file in files}


def _merged(
    host: Host, place: str, local: str, earlier: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """A directory adds its files to those that an earlier line put in the same place."""
    there = mounted(place, earlier)
    if not (there and there != local and host.is_dir(there)):
        yield place, local
        return
    for entry in known(host.list_dir(local)) or ():
        inside = posixpath.join(place, entry.name), posixpath.join(local, entry.name)
        yield from _merged(host, *inside, earlier) if entry.kind == "directory" else [inside]


def _is_file_name(target: str, source: str) -> bool:
    """A target that is a directory in the base image needs no final slash."""
    name = posixpath.basename(target)
    return name == posixpath.basename(source) or ("." in name and not name.endswith(".d"))


def is_ignored(host: Host, dockerfile: str, context: str, name: str) -> bool:
    """Whether a file at the top of the context is kept from the build."""
    text = recipe_text(host, f"{dockerfile}.dockerignore")
    lines = map(str.strip, split_lines(text or recipe_text(host, f"{context}/.dockerignore")))
    matches = [
        line
        for line in lines
        if fnmatchcase(name, re.sub(r"^!?(?:\.?/|\*\*/(?=.))*", "", line).rstrip("/"))
    ]
    return bool(matches) and not matches[-1].startswith("!")
