"""What a rule is, and what it may look at."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tuner.diagnosis.peak import CPU
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.applied import LostChange
from tuner.model.budget import APACHE, Allocation, Budget
from tuner.model.config import Config
from tuner.model.diagnosis import Prediction
from tuner.model.facts import Facts
from tuner.model.finding import Finding, RuleInfo, Severity
from tuner.model.move import Move
from tuner.model.options import Options
from tuner.model.profile import Profile
from tuner.model.unknown import Fact, Unknown, need
from tuner.sizing.demand import Demand

# The published works that rules credit.
BOOK = "Web Server Performance (book chapter)"
EC2_STUDY = "Analyzing the Performance of Apache HTTP Server and MongoDB on AWS EC2 Instances"
HEANET = "Scaling Apache 2.x beyond 20,000 concurrent downloads"
IRIS = "Optimizing Performance of Apache Web Server and Web Gateway"
ORACLE = "Oracle HTTP Server powered by Apache Performance Guide"
HTTPD = "The Apache HTTP Server manual and source"
MODSECURITY = "The ModSecurity 2 source"
LINUX = "The Linux kernel documentation"
PHP = "The PHP manual"
MOD_WSGI = "The mod_wsgi manual and source"
MOD_FCGID = "The mod_fcgid source"
PHUSION = "The Passenger source"


@dataclass(frozen=True)
class Context:
    """All that a rule may read."""

    facts: Facts
    options: Options
    profile: Profile
    demand: Demand
    budget: Fact[Budget]
    prediction: Prediction | None = None
    drifts: tuple[Fact[LostChange], ...] = ()  # From the journal.
    move: Move | None = None  # If it is named, and can be made, `facts` are those after it.

    @property
    def gain(self) -> float:
        """For a finding that mends the bottleneck."""
        return self.prediction.gain if self.prediction else 1.0

    @property
    def is_cpu_bound(self) -> bool:
        """Only then does a little less work for each request show."""
        return self.demand.observed.bottleneck == CPU

    @property
    def config(self) -> Config:
        return self.facts.apache.config

    @property
    def servers(self) -> VirtualHosts:
        return self.facts.servers

    @property
    def workers(self) -> int:
        """How many requests Apache can work on at once, when the budget's advice is followed."""
        if allocation := self.allocation(APACHE):
            return allocation.workers
        name = "ThreadsPerChild" if self.config.mpm == "winnt" else "MaxRequestWorkers"
        return need(self.servers.main.setting(name).number)

    @property
    def threads(self) -> int:
        """How many of those are in one process."""
        if allocation := self.allocation(APACHE):
            return min(allocation.consumer.step, allocation.workers)
        if need(self.config.mpm) == "prefork":
            return 1
        return need(self.servers.main.setting("ThreadsPerChild").number)

    def allocation(self, key: str) -> Allocation | None:
        """The budget's decision for Apache or a pool, if it could make one."""
        found = None if isinstance(self.budget, Unknown) else self.budget.allocation(key)
        return None if found and found.consumer.is_stand_in else found


# A rule yields an Unknown for a part that it could not check; `need` abandons all of it.
Results = Iterator[Fact[Finding]]


@dataclass(frozen=True)
class Rule:
    """A check, with its page."""

    info: RuleInfo
    check: Callable[[Context], Results]


def rule(
    rule_id: str,
    severity: Severity,
    *,
    risk: str,
    activation: str,
    sources: tuple[str, ...],
    is_remedy: bool = False,
    saves_cpu: bool = False,
) -> Callable[[Callable[[Context], Results]], Rule]:
    """Make a rule of a generator. Its docstring is its page: a one-line summary, then Markdown."""

    def define(check: Callable[[Context], Results]) -> Rule:
        summary, _, page = inspect.cleandoc(check.__doc__ or "").partition("\n\n")
        info = RuleInfo(
            rule_id, severity, summary, page, risk, activation, sources, is_remedy, saves_cpu
        )
        return Rule(info, check)

    return define
