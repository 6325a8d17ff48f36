"""Loads a profile: a shipped one by name, or an operator's file, with what it extends."""

from __future__ import annotations

from dataclasses import fields
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from tuner.formats.decoding import saved_text
from tuner.host.live import LiveHost
from tuner.model.errors import InputError, suggestion
from tuner.model.profile import Pins, Profile
from tuner.model.units import MIB
from tuner.model.unknown import Unknown
from tuner.resources import data_directory

if TYPE_CHECKING:
    from pydantic import TypeAdapter

BASE = "general"
FORMAT = 1
MAX_PROFILE_BYTES = MIB
MAX_DEPTH = 8

Values = dict[str, Any]

# Left behind when the text, or every line under it, is commented out.
_MAY_BE_EMPTY = ("name", "description", "pin", "skip")


def shipped_profiles() -> list[str]:
    return sorted(path.stem for path in data_directory("profiles").glob("*.yaml"))


def load_profile(name_or_file: str) -> Profile:
    return _checked(*_resolve(_locate(name_or_file, None), ()))


@cache
def shipped_profile(name: str) -> Profile:
    """One that tuner chose itself. The tests check these, so a run need not."""
    values: Values = {"name": name}
    for each in (BASE, name):
        values.update(yaml.safe_load((data_directory("profiles") / f"{each}.yaml").read_bytes()))
    return Profile(**values)


def profile_values(profile: Profile) -> Values:
    """As a file would hold them."""
    return dict(_adapter().dump_python(profile, mode="json", by_alias=True))


def checked_pins(values: Values) -> Pins:
    from pydantic import TypeAdapter

    return TypeAdapter(Pins).validate_python(values)


@cache
def _adapter() -> TypeAdapter[Profile]:
    from pydantic import TypeAdapter

    return TypeAdapter(Profile)


def _locate(name: str, beside: Path | None) -> Path:
    if name in shipped_profiles():
        return data_directory("profiles") / f"{name}.yaml"
    path = beside.parent / name if beside else Path(name)
    if "/" in name or name.endswith((".yaml", ".yml")) or LiveHost().is_file(str(path)):
        return path
    hint = suggestion(name, shipped_profiles()) or f"; there are {', '.join(shipped_profiles())}"
    raise InputError(f"no profile is called {name!r}{hint}", str(beside) if beside else None)


def _resolve(path: Path, chain: tuple[Path, ...]) -> tuple[Values, Path, yaml.Node | None]:
    if path.resolve() in chain:
        raise InputError("the profile extends itself", str(path))
    values, node = _read(path)
    parent = values.pop("extends", None)
    inherited: Values = {}
    if parent is not None or path != data_directory("profiles") / f"{BASE}.yaml":
        resolved = _resolve(_locate(str(parent or BASE), path), (*chain, path.resolve()))
        _checked(*resolved)  # So that an error names the file that holds it.
        inherited = resolved[0]
    return _merged({**inherited, "name": path.stem, "description": ""}, values), path, node


def _merged(base: Values, own: Values) -> Values:
    merged = dict(base)
    for key, value in own.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both else value
    return merged


def _read(path: Path) -> tuple[Values, yaml.Node | None]:
    data = LiveHost().read_bytes(str(path), limit_bytes=MAX_PROFILE_BYTES)
    if data is None:
        raise InputError("no such file", str(path))
    if isinstance(data, Unknown):
        raise InputError(str(data))
    # A shipped profile is known to be UTF-8, which spares loading the decoder.
    text = data.decode() if path.parent == data_directory("profiles") else saved_text(data)
    # YAML takes neither the tabs that editors indent with nor the spaces that web pages paste.
    values, node = _parsed(text.expandtabs(4).replace("\xa0", " "), path)
    return dict(values), node


@lru_cache(maxsize=32)  # Every host of a fleet asks for the same few.
def _parsed(text: str, path: Path) -> tuple[Values, yaml.Node | None]:
    try:
        _refuse_tricks(text, path)
        node, values = yaml.compose(text, yaml.SafeLoader), yaml.safe_load(text)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise InputError(f"not valid YAML: {cause}", str(path), mark and mark.line + 1) from None
    _refuse_repeats(node, path)
    if not isinstance(values, (dict, type(None))):
        raise InputError("a profile is a set of `key: value` lines", str(path), 1)
    values = {str(key): value for key, value in (values or {}).items()}
    if str(values.get("format")).strip() == str(FORMAT):  # In quotes, it is text to YAML.
        values["format"] = FORMAT
    if values.get("format", FORMAT) != FORMAT:
        cause = f"this tuner reads profile format {FORMAT}, not {values['format']}"
        raise InputError(cause, str(path), _line(node, ("format",)))
    for key in _MAY_BE_EMPTY:
        if values.get(key, {}) is None:
            del values[key]
    return values, node


def _refuse_tricks(text: str, path: Path) -> None:
    """Aliases and deep nesting can make a small file take very long."""
    depth = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if isinstance(event, yaml.AliasEvent) or depth > MAX_DEPTH:
            line = event.start_mark.line + 1 if event.start_mark else None
            raise InputError("a profile takes no aliases or deep nesting", str(path), line)


def _refuse_repeats(node: yaml.Node | None, path: Path) -> None:
    """YAML would keep the last silently, and lose a whole `pin:` section."""
    seen = set()
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        if str(key.value) in seen:
            raise InputError(f"{key.value} is given twice", str(path), key.start_mark.line + 1)
        seen.add(str(key.value))
        _refuse_repeats(value, path)


def _checked(values: Values, path: Path, node: yaml.Node | None) -> Profile:
    from pydantic import ValidationError

    try:
        return _adapter().validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        keys = tuple(map(str, first["loc"]))
        cause = f"{'.'.join(keys)}: {first['msg'].removeprefix('Value error, ')}"
        if first["type"] == "unexpected_keyword_argument":
            names = (field.name for field in fields(Profile))
            known = ("apache", "php-fpm", "sysctl") if keys[1:] else (*names, "extends")
            cause = f"unknown key {'.'.join(keys)}{suggestion(keys[-1], known)}"
        raise InputError(cause, str(path), _line(node, keys)) from None


def _line(node: yaml.Node | None, keys: tuple[str, ...]) -> int | None:
    for key, value in node.value if keys and isinstance(node, yaml.MappingNode) else ():
        if key.value == keys[0]:
            return _line(value, keys[1:]) or int(key.start_mark.line) + 1
    return None
