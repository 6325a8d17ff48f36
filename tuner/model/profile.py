"""A profile: the parameters of a kind of workload, and an operator's own decisions."""

from __future__ import annotations

import re
from typing import Annotated, Literal, Optional

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from tuner.model.errors import suggestion
from tuner.model.units import parse_size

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
        if not re.fullmatch(r"\w+(\.[\w-]+)+", key, re.A) or not re.fullmatch(
            r"[\w -]+", text, re.A
        ):
            raise ValueError(f"{key} = {text} is not a kernel setting like vm.swappiness: 10")
    return pins


Size = Annotated[int, BeforeValidator(_size)]
Share = Annotated[float, Field(ge=0, le=0.8)]
Count = Annotated[int, Field(ge=1, le=10_000_000)]
_ApachePins = Annotated[dict[str, str], BeforeValidator(lambda v: _pins(v, _APACHE_PINS))]
_PoolPins = Annotated[dict[str, str], BeforeValidator(lambda v: _pins(v, _FPM_PINS))]


class Pins(BaseModel):
    """Values that the operator fixes. They override every rule."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    apache: _ApachePins = {}
    php_fpm: dict[str, _PoolPins] = Field(default={}, alias="php-fpm")  # By pool name.
    sysctl: Annotated[dict[str, str], BeforeValidator(_sysctl_pins)] = {}


class Profile(BaseModel):
    """Every profile extends `general`, which holds the defaults. See docs/profiles.md."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format: Literal[1] = 1
    name: str
    description: str = ""

    page_cache_share: Share
    headroom_share: Share
    reserve: Size = 0
    php_worker_size: Optional[Annotated[Size, Field(gt=0)]] = None

    concurrency: Optional[Count] = None
    connections_per_cpu: Optional[Count] = None
    threads_per_connection: Annotated[float, Field(ge=0.001, le=1)]
    php_share: Annotated[float, Field(ge=0, le=1)]
    php_children_per_cpu: Count
    most_php_children_per_cpu: Count

    listen_backlog: Optional[Annotated[int, Field(ge=1, le=65535)]] = None
    balancer_idle_timeout_s: Optional[Count] = None
    swappiness: Annotated[int, Field(ge=1, le=100)]
    shared_hosting: bool = False
    large_files: bool = False
    long_requests: bool = False
    client_mbit_s: Optional[Annotated[float, Field(gt=0, le=400_000)]] = None
    client_rtt_ms: Optional[Annotated[float, Field(gt=0, le=5000)]] = None

    pin: Pins = Pins()
    skip: dict[str, Annotated[str, Field(min_length=1)]] = {}  # Rule ID to the reason.
