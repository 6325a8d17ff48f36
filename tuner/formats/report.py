"""The published shape of `recommend --format json`: the Python API's result, and its schema.

Each docstring here is a description in that schema. Fields are added, and never renamed.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Optional

Confidence = Literal["high", "medium", "low", "none"]


@dataclass(frozen=True)
class ReportedHost:
    """What Apache may use, if known: the least of the machine, its cgroup and the options."""

    memory_bytes: Optional[int]
    cpus: Optional[float]


@dataclass(frozen=True)
class ReportedPlace:
    """A line of a file, by the path that the program opens."""

    file: str
    line: int


@dataclass(frozen=True)
class ReportedShadowed:
    """An assignment that lost to a later one."""

    value: str
    file: str
    line: int


@dataclass(frozen=True)
class ReportedSetting:
    """`value` is as written, `effective` as httpd takes it, and `running` as the live server shows.

    A value that cannot be known is "unknown", and then there is a `reason`.
    """

    value: Optional[str]
    effective: Optional[str]
    running: Optional[str]
    file: Optional[str]
    line: Optional[int]
    shadows: tuple[ReportedShadowed, ...]
    reason: Optional[str] = None


@dataclass(frozen=True)
class OtherInstance:
    """Another running Apache, which --pid can choose."""

    pid: int
    binary: str
    main_file: Optional[str]
    in_container: bool


@dataclass(frozen=True)
class ReportedApache:
    """The server under advice. `settings` has the main server's tunables, by their 2.4 names."""

    main_config: str
    mpm: Optional[str]
    vhosts: int
    settings: dict[str, ReportedSetting]
    state: Literal["running", "stopped", "copied", "absent"]
    pid: Optional[int]
    layout: str
    version: str
    version_assumed: bool
    mpm_assumed: bool
    front_proxy: Optional[str]
    other_instances: tuple[OtherInstance, ...]


@dataclass(frozen=True)
class ReportedProfile:
    """The workload that the advice is for, and why it was chosen."""

    name: str
    why: str


@dataclass(frozen=True)
class ReportedFigure:
    """A number, how far to trust it, and where it came from."""

    value: int
    basis: Literal["measured", "configured", "assumed"]
    note: str


@dataclass(frozen=True)
class ReportedReserve:
    """Memory that workers may not have."""

    name: str
    bytes: ReportedFigure


@dataclass(frozen=True)
class ReportedLimit:
    """The machine's memory or a cgroup's, and what is left of it for workers."""

    key: str
    total_bytes: ReportedFigure
    reserves: tuple[ReportedReserve, ...]
    headroom_bytes: int
    available_bytes: int


@dataclass(frozen=True)
class ReportedWorkers:
    """Apache's workers or a pool's. `ceiling` is the most that the named `limit` allows."""

    key: str
    current: int
    recommended: int
    ceiling: int
    limit: str
    need: Optional[ReportedFigure]
    worker_bytes: ReportedFigure
    worst_worker_bytes: Optional[ReportedFigure]


@dataclass(frozen=True)
class ReportedBudget:
    """How memory is shared out."""

    limits: tuple[ReportedLimit, ...]
    workers: tuple[ReportedWorkers, ...]


@dataclass(frozen=True)
class ReportedDiagnosis:
    """What holds the server back, and the evidence that was looked at."""

    bottleneck: Optional[str]
    sentence: str
    confidence: Confidence
    basis: str


@dataclass(frozen=True)
class Rates:
    """Requests a second at a peak like the one that was seen: today, and with the plan.

    `recommended` is likely to lie between `low` and `high`. `most` is with more clients.
    """

    current: float
    recommended: float
    low: float
    high: float
    most: float


@dataclass(frozen=True)
class ReportedPrediction:
    """Always an estimate. `next_bottleneck` is what runs out at `requests_per_second.most`.

    With `lower_bound`, the plan also saves CPU time, and the rate may pass `high` and `most`.
    """

    requests_per_second: Rates
    next_bottleneck: str
    estimate: bool = True
    lower_bound: bool = False


@dataclass(frozen=True)
class ReportedPeak:
    """`bottleneck` is null where nothing was seen to fill."""

    at: str
    requests_per_second: float
    bottleneck: Optional[str]


@dataclass(frozen=True)
class ReportedPlanResult:
    """How the limits of apply `number` have done, against the peak `before` and the prediction.

    `state` is "met", "no-peak", "not-active", "changed" (they are no longer those that were
    applied) or "unchecked". `verdict` is "below", "within" or "above" the predicted range, or
    "untested" where a smaller crowd explains a lower rate.
    """

    number: int
    state: str
    sentence: str
    before: Optional[ReportedPeak]
    since: Optional[ReportedPeak]
    prediction: Optional[ReportedPrediction]
    verdict: Optional[str]


@dataclass(frozen=True)
class ReportedChange:
    """One setting. `kind` is "apache", "php-fpm", "sysctl", "fstab", "systemd" or another.

    `recommended` is null where the line is removed. `by_hand` says where to make a change that
    belongs in no file that tuner writes. `variable` names the one that supplies the value, and
    `managed_by` the tool that writes the file: the value then belongs in its template.
    """

    kind: str
    name: str
    current: Optional[str]
    recommended: Optional[str]
    activate: Literal["none", "reload", "restart", "sysctl", "remount"]
    effective: Optional[str]
    scope: Optional[str]
    file: Optional[str]
    line: Optional[int]
    why: str
    by_hand: Optional[str]
    variable: Optional[str] = None
    managed_by: Optional[str] = None


@dataclass(frozen=True)
class ReportedRemedy:
    """A change to how a site is served, which is planned only when named with --with.

    `gain` is the predicted rate over today's. `command` shows its changes, unless it was named.
    `obstacle` says why it cannot be made.
    """

    gain: Optional[float]
    price: str
    command: Optional[str]
    obstacle: Optional[str]


@dataclass(frozen=True)
class ReportedFinding:
    """`planned` is whether diff, generate and apply carry its changes.

    A `risky` one can alter a response or an access decision, or lowers a limit on a guess. An
    `estimate` rests on an assumed figure. `overruled` says why its changes were dropped. A `minor`
    one has no real effect on this host: the text report shows it only with --all.
    """

    rule: str
    severity: Literal["critical", "warning", "info"]
    title: str
    why: str
    changes: tuple[ReportedChange, ...]
    evidence: tuple[ReportedPlace, ...]
    steps: tuple[str, ...]
    risky: bool
    estimate: bool
    planned: bool
    overruled: Optional[str]
    risk: str
    sources: tuple[str, ...]
    remedy: Optional[ReportedRemedy] = None
    minor: bool = False


@dataclass(frozen=True)
class ReportedConflict:
    """A setting on which rules disagree. It stays as it is."""

    name: str
    scope: str
    rules: tuple[str, ...]


@dataclass(frozen=True)
class SilentRule:
    """A rule that gave no verdict."""

    rule: str
    reason: str


@dataclass(frozen=True)
class Unread:
    """Something that could not be read. `remedy` may be empty."""

    reason: str
    remedy: str


@dataclass(frozen=True)
class ReportedEvent:
    """What the error logs tell of in an incident. `subject` is a pool, or a killed process."""

    kind: str
    at: float
    count: int
    subject: Optional[str]


@dataclass(frozen=True)
class ReportedSender:
    """A `crawler`, a few `addresses` or a `swarm`. A snapshot holds no addresses."""

    kind: str
    name: Optional[str]
    requests: int
    address_count: int
    addresses: tuple[str, ...]


@dataclass(frozen=True)
class ReportedPage:
    """`share` is of the time that requests took; without durations in the log, of the pages."""

    path: str
    method: str
    requests: int
    share: float


@dataclass(frozen=True)
class ReportedIncident:
    """A `flood`, `rush`, `surge`, `errors`, `silence` or `kill`. Times are since the epoch.

    `refused` counts the 503s of a slow lane, which are not among the `errors`.
    """

    kind: str
    title: str
    began_at: float
    ended_at: float
    ongoing: bool
    requests: int
    errors: int
    estimated: bool
    requests_per_second: float
    usual_per_second: Optional[float]
    events: tuple[ReportedEvent, ...]
    senders: tuple[ReportedSender, ...]
    pages: tuple[ReportedPage, ...]
    parameters: tuple[str, ...]
    advice: str
    blocking_lines: tuple[str, ...]
    refused: int = 0


@dataclass(frozen=True)
class Report:
    """What `tuner recommend --format json` prints. `findings` has the worst first.

    Rules are `unchecked` for lack of a fact, `skipped` by the profile, or `failed` by a bug.
    """

    schema: Literal[1]
    host: ReportedHost
    apache: ReportedApache
    notices: tuple[str, ...]
    profile: ReportedProfile
    budget: Optional[ReportedBudget]
    bottleneck: Optional[str]
    diagnosis: Optional[ReportedDiagnosis]
    findings: tuple[ReportedFinding, ...]
    conflicts: tuple[ReportedConflict, ...]
    unchecked: tuple[SilentRule, ...]
    skipped: tuple[SilentRule, ...]
    failed: tuple[SilentRule, ...]
    unread: tuple[Unread, ...]
    prediction: Optional[ReportedPrediction] = None
    down_now: Optional[str] = None
    incidents: tuple[ReportedIncident, ...] = ()
    not_searched: tuple[str, ...] = ()
    afterwards: Optional[ReportedPlanResult] = None
