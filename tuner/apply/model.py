"""What `apply` installs, what the journal keeps of it, and how it ended.

The journal and saved plans are these values as JSON: add fields with a default, and rename none
without a new format number.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Optional

from tuner.model.applied import Expectation, LostChange, PlanResult
from tuner.model.patch import FileChange
from tuner.model.plan import Effect, Step
from tuner.subsystems.base import Applied

Command = tuple[str, ...]


class ApplyError(Exception):
    """An apply or a rollback that could not be done: exit status 3."""


@dataclass(frozen=True)
class ApplyOptions:
    """The options that say how to go about it."""

    yes: bool = False
    dry_run: bool = False
    allow_restart: bool = False
    activate: bool = True
    force: bool = False
    urls: tuple[str, ...] = ()
    state_dir: Optional[str] = None
    allow_exposure: bool = False


@dataclass(frozen=True)
class OmittedChange:
    """A planned change that is in no file."""

    effect: Effect
    reason: str


@dataclass(frozen=True)
class InstallSummary:
    """A plan without its files, which are stored in another form."""

    main_file: str
    effects: tuple[Effect, ...]
    # The SHA-256 of each file that the plan rests on. None where a snapshot stood in for the host.
    inputs: Optional[dict[str, str]]
    rules: tuple[str, ...] = ()
    risky: tuple[str, ...] = ()  # The rules among them that need --risky.
    estimates: tuple[str, ...] = ()  # The titles of the findings that rest on an assumed figure.
    by_hand: tuple[OmittedChange, ...] = ()
    left_out: tuple[str, ...] = ()  # Lines for people, on all that the files do not hold.
    remedies: tuple[str, ...] = ()  # The rules among them that need --with.
    move: str = ""  # A digest of the move to event, which rests on more files than `inputs`.

    @property
    def alters_answers(self) -> tuple[str, ...]:
        """The rules after which the site's own URLs are compared."""
        return (*self.risky, *self.remedies)


@dataclass(frozen=True)
class PendingInstall(InstallSummary):
    """A plan, reduced to what installing it takes. It holds no command."""

    files: tuple[FileChange, ...] = ()


@dataclass(frozen=True)
class Traits:
    """What a process inherits from whoever starts it."""

    nice: int
    scheduler: tuple[int, int]  # The policy, and the priority within it.
    io_priority: tuple[int, int]  # The class, and the level within it.
    cpus: tuple[int, ...]
    oom_score_adj: int
    umask: Optional[int]
    limits: tuple[tuple[str, int, int], ...]  # Name, soft and hard, in the kernel's order.


@dataclass(frozen=True)
class ApacheService:
    """How to find the running Apache, and to bring it back when its files cannot be read."""

    pid: int
    uid: int
    started_at: float
    argv: Command
    pid_file: Optional[str]
    start: Command
    env: dict[str, str] = field(repr=False)
    open_files: Optional[int] = None
    cgroups: tuple[str, ...] = ()  # The cgroup.procs files that a start by script joins.
    traits: Optional[Traits] = None


@dataclass(frozen=True)
class FpmService:
    name: str
    title: str  # The master's process title, which outlasts its id.
    uid: int
    sockets: tuple[str, ...]
    start: Command = ()
    cgroups: tuple[str, ...] = ()
    traits: Optional[Traits] = None
    kept_by_apache: bool = False  # Apache keeps its FastCGI connections open.
    proxy_timeout_s: Optional[int] = None


@dataclass(frozen=True)
class Services:
    apache: Optional[ApacheService] = None
    fpms: tuple[FpmService, ...] = ()
    stopped_fpms: tuple[FpmService, ...] = ()  # As they would run beside Apache.


@dataclass(frozen=True)
class FileAttributes:
    uid: int
    gid: int
    mode: int
    extended: dict[str, str] = field(default_factory=dict)  # Values in hexadecimal.


@dataclass(frozen=True)
class FileRecord:
    path: str
    scratch: str  # Its temporary file: on the same filesystem, where no Include finds it.
    attributes: Optional[FileAttributes]  # None for a file that did not exist.
    is_link: bool = False  # It then has no attributes, and both of its backups.


@dataclass(frozen=True)
class ReadingOptions:
    """The options with which the server was read, so that a rollback needs none."""

    config: str
    server_root: Optional[str] = None
    defines: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict, repr=False)
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()


class JournalStatus(str, Enum):
    APPLYING = "applying"
    APPLIED = "applied"
    RESTORING = "restoring"
    ROLLED_BACK = "rolled-back"
    FAILED = "failed"  # It did not get to the end, and was undone.


@dataclass(frozen=True)
class JournalEntry:
    """One apply, in the journal."""

    number: int
    status: JournalStatus
    started_at: float
    changed_at: float  # When the status last changed.
    user: str
    reading: ReadingOptions
    rules: tuple[str, ...]
    effects: tuple[Effect, ...]
    files: tuple[FileRecord, ...]  # In the order of writing.
    directories: tuple[str, ...] = ()  # Made for the new files, outermost first.
    sysctls: dict[str, str] = field(default_factory=dict)  # The live values before.
    atimes: dict[str, str] = field(default_factory=dict)  # Each mount's atime option before.
    services: Services = field(default_factory=Services)
    begun: tuple[Step, ...] = ()  # While it is unfinished: the steps that were started.
    completed: bool = False  # It reached APPLIED.
    cause: str = ""  # Why it failed.
    expectation: Optional[Expectation] = None
    # By kind, what other subsystems remember: as `sysctls` and `atimes` do for those two.
    remembered: dict[str, dict[str, str]] = field(default_factory=dict)

    def remembering(self, by_kind: dict[str, dict[str, str]]) -> JournalEntry:
        others = {kind: values for kind, values in by_kind.items() if values}
        sysctls, atimes = others.pop("sysctl", {}), others.pop("fstab", {})
        return replace(self, sysctls=sysctls, atimes=atimes, remembered=others)

    def applied(self, kind: str) -> Applied:
        by_kind = {"sysctl": self.sysctls, "fstab": self.atimes, **self.remembered}
        return Applied([x for x in self.effects if x.kind == kind], by_kind.get(kind, {}))

    @property
    def unfinished(self) -> bool:
        return self.status in (JournalStatus.APPLYING, JournalStatus.RESTORING)


@dataclass(frozen=True)
class JournalReview:
    """What has become of the entries, by their numbers."""

    results: dict[int, PlanResult] = field(default_factory=dict)
    drifts: dict[int, list[LostChange]] = field(default_factory=dict)
    unchecked: dict[int, str] = field(default_factory=dict)  # Why there may be more drift.


@dataclass(frozen=True)
class Preview:
    """What the operator is asked about."""

    files: tuple[FileChange, ...]
    effects: tuple[Effect, ...]
    steps: tuple[Step, ...] = ()  # Those that tuner will run.
    manual_steps: tuple[Step, ...] = ()
    notes: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()  # Those of the files that go away.
    rules: tuple[str, ...] = ()
    by_hand: tuple[OmittedChange, ...] = ()
    left_out: tuple[str, ...] = ()

    @property
    def outage(self) -> bool:
        return any(step.outage for step in self.steps)


class ApplyResult(str, Enum):
    NOTHING = "nothing-to-do"
    DRY_RUN = "dry-run"
    APPLIED = "applied"
    ROLLED_BACK = "rolled-back"
    REFUSED = "refused"  # Nothing was changed.
    UNDONE = "undone"  # It failed, and everything is as it was before.
    UNFINISHED = "unfinished"  # It failed, and so did undoing it.


@dataclass(frozen=True)
class FailingUrl:
    """One that failed before the change. A status is None where there was no answer."""

    url: str
    status_before: Optional[int]
    status_after: Optional[int]


@dataclass(frozen=True)
class Coverage:
    """What the check after a change looked at, and what it could not."""

    urls: tuple[str, ...] = ()  # Compared before and after.
    dynamic_urls: tuple[str, ...] = ()  # Those of them that run code, and gave a page.
    error_logs: tuple[str, ...] = ()
    failing: tuple[FailingUrl, ...] = ()
    unsteady_urls: tuple[str, ...] = ()  # Their status differed between two requests before.
    without_dynamic_page: tuple[str, ...] = ()  # Sites and directories that hold scripts.
    omitted: tuple[str, ...] = ()


@dataclass(frozen=True)
class ApplyOutcome:
    result: ApplyResult
    number: Optional[int] = None
    error: str = ""
    coverage: Optional[Coverage] = None  # None where nothing was activated.
