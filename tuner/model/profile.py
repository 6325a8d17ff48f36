"""A profile: the parameters of a kind of workload, and an operator's own decisions.

The annotations tell pydantic what to accept, without importing it: most runs use a shipped
profile, and the import would be a quarter of their time.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Optional

from tuner.model.errors import suggestion
from tuner.model.units import MIB, parse_size

_APACHE_FLAGS = ("KeepAlive", "HostnameLookups", "EnableSendfile", "EnableMMAP")
_APACHE_COUNTS = (
    *("MaxRequestWorkers", "ServerLimit", "ThreadLimit", "ThreadsPerChild", "StartServers"),
    *("MinSpareServers", "MaxSpareServers", "MinSpareThreads", "MaxSpareThreads"),
    *("AsyncRequestWorkerFactor", "ListenBacklog", "KeepAliveTimeout", "Timeout"),
)
_APACHE_NUMBERS = ("MaxConnectionsPerChild", "MaxKeepAliveRequests")  # Zero is "no limit".
_FPM_COUNTS = (
    "pm.max_children",
    "pm.start_servers",
    "pm.min_spare_servers",
    "pm.max_spare_servers",
)
_FPM_NUMBERS = ("pm.max_requests",)

_COUNT = (r"[1-9][0-9]{0,8}", "a whole number above 0")
_NUMBER = (r"0|[1-9][0-9]{0,8}", "a whole number")
_FLAG = (r"On|Off", "On or Off")
_APACHE_PINS = {
    **dict.fromkeys(_APACHE_FLAGS, _FLAG),
    **dict.fromkeys(_APACHE_COUNTS, _COUNT),
    **dict.fromkeys(_APACHE_NUMBERS, _NUMBER),
}
_FPM_PINS = {**dict.fromkeys(_FPM_COUNTS, _COUNT), **dict.fromkeys(_FPM_NUMBERS, _NUMBER)}
_SYSCTL_KEY, _SYSCTL_VALUE = r"\w+(\.[\w-]+)+", r"[\w -]+"
_MOST_LISTED = 50  # httpd takes 8 KiB in one pattern.


class _Within:
    """Bounds, as pydantic's `Field` takes them."""

    def __init__(self, **bounds: Any) -> None:
        self._bounds = bounds

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic import Field

        return handler.generate_schema(Annotated[source, Field(**self._bounds)])


class _ReadBy:
    """A function that sees the value first, and may raise ValueError.

    `written` is the JSON Schema of what it takes.
    """

    def __init__(self, read: Callable[[object], object], written: dict[str, Any]) -> None:
        self._read = read
        self._written = written

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        return deepcopy(self._written)

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core.core_schema import no_info_before_validator_function

        return no_info_before_validator_function(self._read, handler(source))


def _size(value: object) -> int:
    return parse_size(str(value))


def _pins(value: object, allowed: dict[str, tuple[str, str]]) -> object:
    if not isinstance(value, dict):
        return value
    spellings = {name.lower(): name for name in allowed}
    pins = {}
    for key, pinned in value.items():
        name = spellings.get(str(key).lower())
        if name is None:
            raise ValueError(f"{key} cannot be pinned{suggestion(str(key), allowed)}")
        # YAML reads a bare On or Off as a boolean.
        text = ("On" if pinned else "Off") if isinstance(pinned, bool) else str(pinned).title()
        pattern, expected = allowed[name]
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{name} must be {expected}, not {pinned!r}")
        pins[name] = text
    return pins


def _sysctl_pins(value: object) -> object:
    if not isinstance(value, dict):
        return value
    pins = {str(key): " ".join(str(pinned).split()) for key, pinned in value.items()}
    for key, text in pins.items():
        if not re.fullmatch(_SYSCTL_KEY, key, re.A) or not re.fullmatch(_SYSCTL_VALUE, text, re.A):
            raise ValueError(f"{key} = {text} is not a kernel setting like vm.swappiness: 10")
    return pins


def _listing(pattern: str, expected: str) -> _ReadBy:
    """Words that go into Apache's expressions as they are."""

    def read(value: object) -> object:
        if not isinstance(value, (list, tuple)) or len(value) > _MOST_LISTED:
            raise ValueError(f"give a list of up to {_MOST_LISTED}, as in [one, two]")
        for word in value:
            if not isinstance(word, str) or not re.fullmatch(pattern, word):
                raise ValueError(f"{word!r} is not {expected}")
        return value

    items = {"type": "string", "pattern": f"^{pattern}$"}
    return _ReadBy(read, {"type": "array", "items": items, "maxItems": _MOST_LISTED})


def _written_as(pattern: str, *others: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [*others, {"type": "string", "pattern": f"^({pattern})$"}]}


def _pins_of(allowed: dict[str, tuple[str, str]]) -> _ReadBy:
    bare: dict[tuple[str, str], dict[str, Any]] = {
        _FLAG: {"type": "boolean"},
        _COUNT: {"type": "integer", "minimum": 1, "maximum": 999_999_999},
        _NUMBER: {"type": "integer", "minimum": 0, "maximum": 999_999_999},
    }
    properties = {name: _written_as(kind[0], bare[kind]) for name, kind in allowed.items()}
    written = {"type": "object", "properties": properties, "additionalProperties": False}
    return _ReadBy(lambda value: _pins(value, allowed), written)


_WITH_A_UNIT = r"[0-9]*\.?[0-9]+ ?([KkMmGgTt][Ii]?[Bb]?|[Bb])"
_BYTES = {"type": "integer", "minimum": MIB}  # Any less is taken for a forgotten unit.
_SIZE = _ReadBy(_size, _written_as(_WITH_A_UNIT, _BYTES))
_SYSCTLS = {
    "type": "object",
    "propertyNames": {"pattern": f"^{_SYSCTL_KEY}$"},
    "additionalProperties": _written_as(_SYSCTL_VALUE, {"type": "integer"}),
}

Size = Annotated[int, _ReadBy(_size, _written_as(_WITH_A_UNIT, _BYTES, {"const": 0}))]
Share = Annotated[float, _Within(ge=0, le=0.8)]
Count = Annotated[int, _Within(ge=1, le=10_000_000)]
_COOKIES = _listing(r"[A-Za-z0-9_.-]{2,64}[*]?", "a cookie's name, such as _hjid or _hj*")
_HEADERS = _listing(r"[A-Za-z0-9_-]{2,64}", "a header's name, such as X-Edge-Location")
_PATH = r"/[A-Za-z0-9_./~@:,=-]{0,120}"
_PATHS = _listing(_PATH, "the start of a path, such as /cart/, in letters, digits and _./~@:,=-")
_DIRECTORY = _Within(pattern=r"^(/[A-Za-z0-9_][A-Za-z0-9_.-]*)+/?$")
_ApachePins = Annotated[dict[str, str], _pins_of(_APACHE_PINS)]
_PoolPins = Annotated[dict[str, str], _pins_of(_FPM_PINS)]


@dataclass(frozen=True)
class Pins:
    """Values that the operator fixes. They override every rule."""

    __pydantic_config__: ClassVar[Any] = {
        "extra": "forbid",
        "alias_generator": lambda name: name.replace("_", "-"),
    }

    apache: _ApachePins = field(default_factory=dict)
    php_fpm: dict[str, _PoolPins] = field(default_factory=dict)  # By pool name.
    sysctl: Annotated[dict[str, str], _ReadBy(_sysctl_pins, _SYSCTLS)] = field(default_factory=dict)


@dataclass(frozen=True)
class Profile:
    """Every profile extends `general`, which holds the defaults. See docs/profiles.md."""

    __pydantic_config__: ClassVar[Any] = {"extra": "forbid", "allow_inf_nan": False}

    name: str
    page_cache_share: Share
    headroom_share: Share
    threads_per_connection: Annotated[float, _Within(ge=0.001, le=1)]
    php_share: Annotated[float, _Within(ge=0, le=1)]
    php_children_per_cpu: Count
    most_php_children_per_cpu: Count
    swappiness: Annotated[int, _Within(ge=1, le=100)]

    format: Literal[1] = 1
    description: str = ""
    reserve: Size = 0
    php_worker_size: Optional[Annotated[int, _Within(gt=0), _SIZE]] = None

    concurrency: Optional[Count] = None
    connections_per_cpu: Optional[Count] = None
    listen_backlog: Optional[Annotated[int, _Within(ge=1, le=65535)]] = None
    balancer_idle_timeout_s: Optional[Count] = None
    shared_hosting: bool = False
    large_files: bool = False
    long_requests: bool = False
    client_mbit_s: Optional[Annotated[float, _Within(gt=0, le=400_000)]] = None
    client_rtt_ms: Optional[Annotated[float, _Within(gt=0, le=5000)]] = None

    harmless_cookies: Annotated[tuple[str, ...], _COOKIES] = ()
    harmless_headers: Annotated[tuple[str, ...], _HEADERS] = ()
    uncached_paths: Annotated[tuple[str, ...], _PATHS] = ()
    cached_page_s: Annotated[int, _Within(ge=1, le=600)] = 60
    cached_pages_size: Annotated[int, _Within(ge=MIB), _SIZE] = 256 * MIB
    cached_pages_directory: Optional[Annotated[str, _DIRECTORY]] = None

    pin: Pins = Pins()
    # Rule ID to the reason.
    skip: dict[str, Annotated[str, _Within(min_length=1)]] = field(default_factory=dict)
