"""Puts the user's load on shadows: one at a time, each newly started."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from tuner.bench.driver import find_generator, run_trial
from tuner.bench.shadow import apache, fence, responses
from tuner.bench.shadow.instance import Shadow, running
from tuner.bench.shadow.site import site_of
from tuner.budget import workers
from tuner.budget.evidence.observation import ACCEPT_QUEUE
from tuner.host.live import LiveHost
from tuner.model.advice import Advice
from tuner.model.bench import Load, Trial
from tuner.model.budget import APACHE
from tuner.model.errors import InputError
from tuner.model.patch import FileChange
from tuner.model.shadow import LOOPBACK, Response, ShadowError, Site
from tuner.model.unknown import known
from tuner.model.verification import Conditions, Difference, Pace, Run, Workload
from tuner.probe.processes import read_memory
from tuner.workflows.advise import demand_of
from tuner.workflows.shadow_database import within_connections
from tuner.workflows.shadow_design import Designer, Side
from tuner.workflows.subject import Subject

DEFAULT_CLIENTS = 64
MOST_SUGGESTED = 5
FETCHES = 3  # Of each page, to tell what differs between two requests to the same server.
MOST_MEASURED_WORKERS = 32
QUEUES_IN_A_TRIAL = 1.6  # How often every client should get a turn, at the least.
MOST_LENGTHENING = 4

Tell = Callable[[str], None]


@dataclass(frozen=True)
class Page:
    responses: tuple[Response, ...]
    dynamic: bool  # A backend made it, or would have.


class Rig:
    """`reference` is the side that the others are compared with. It must serve every URL."""

    def __init__(
        self,
        subject: Subject,
        advice: Advice,
        workload: Workload,
        pace: Pace,
        reference: tuple[str, Sequence[FileChange]],
    ) -> None:
        self._workload, self._pace = workload, pace
        self._designer = Designer(subject, advice, allow_backends=workload.allow_backends)
        self.site = site_of(workload.urls or _suggested(advice), advice.facts.servers)
        self.clients, basis = _at_work(advice, *_clients(advice))
        if workload.allow_backends:
            self.clients, basis = within_connections(advice, self.clients, basis)
        self.reference = self.side(*reference)
        self._generator = find_generator(load=self._load(self.reference, pace.duration_s))
        self.notes: list[str] = []
        self._lengthened_s: dict[int, float] = {}
        try:
            self.pages = self._usable(self._fetch(self.reference))
        except ShadowError as error:
            raise InputError(f"the {self.reference.label} shadow does not work: {error}") from None
        self.site = replace(self.site, paths=tuple(x for x in self.site.paths if x in self.pages))
        self.reference = self.side(*reference)  # Now it serves only the paths that stay.
        urls = tuple(map(self.site.url, self.site.paths))
        name = self._generator.name
        self.conditions = Conditions(urls, not workload.urls, self.clients, basis, name, pace)

    def side(self, label: str, files: Sequence[FileChange]) -> Side:
        return self._designer.side(label, files, self.site, self.clients)

    def adopt_sizes(self, worker_bytes: dict[str, int]) -> None:
        """Measured ones, in place of the budget's."""
        self._designer.worker_bytes.update(worker_bytes)

    def has_room(self, counts: dict[str, int]) -> bool:
        """For the reference with these limits on workers, by consumer key."""
        side = self.reference
        try:
            self._designer.contained(side.label, side.facts, side.pools, self.clients, counts)
        except InputError:
            return False
        return True

    def differences(self, side: Side) -> tuple[Difference, ...]:
        """From the reference's responses."""
        theirs = self._fetch(side)
        found = dict.fromkeys(self._differing(self.pages, theirs))
        if found:
            # A page that shows the time is steady for three fetches, and then has changed.
            again = self._fetch(self.reference)
            both = {
                path: replace(page, responses=page.responses + again[path].responses)
                for path, page in self.pages.items()
            }
            found, self.pages = dict.fromkeys(self._differing(both, theirs)), both
        for path, page in self.pages.items():
            if responses.varies(page.responses):
                self.notes.append(f"{path} changes by itself, so only its size was compared.")
        return tuple(found)

    def run(self, side: Side) -> Run:
        with running(side.blueprint, self._designer.cgroups) as shadow:
            if self._pace.warm_up_s:
                run_trial(self._generator, self._load(side, self._pace.warm_up_s))
                self._drain(side)
            trial = self._trial(side)
            return Run(trial, shadow.oom_kills(), dict(_worker_bytes(shadow, side)))

    def _trial(self, side: Side) -> Trial:
        """Longer if need be: a client that only awaits its turn in a long queue has not failed."""
        usual_s = self._pace.duration_s
        duration_s = self._lengthened_s.get(id(side), usual_s)
        trial = run_trial(self._generator, self._load(side, duration_s))
        wanted_s = QUEUES_IN_A_TRIAL * self.clients / (trial.requests_per_s or 1)
        if not trial.failures.timeout or duration_s > usual_s or wanted_s <= usual_s:
            return trial
        self._lengthened_s[id(side)] = min(wanted_s, MOST_LENGTHENING * usual_s)
        self.notes.append(f"Trials of the {side.label} side were lengthened, to outlast its queue.")
        self._drain(side)
        return self._trial(side)

    def _drain(self, side: Side) -> None:
        """The last load's requests are still queued, and would take from the next."""
        dynamic = (path for path, page in self.pages.items() if page.dynamic)
        with suppress(ShadowError):
            responses.fetch(self.site, side.blueprint.port, next(dynamic, self.site.paths[0]))

    def _load(self, side: Side, duration_s: float) -> Load:
        shadow = replace(self.site, port=side.blueprint.port)
        headers = (("Host", self.site.authority), *responses.HEADERS)
        urls = tuple(map(shadow.url, shadow.paths))
        return Load(urls, self.clients, duration_s, headers=headers, address=LOOPBACK)

    def _differing(self, a: dict[str, Page], b: dict[str, Page]) -> Iterator[Difference]:
        for path, page in a.items():
            for what in responses.differences(page.responses, b[path].responses):
                yield Difference(self.site.url(path), what)

    def _fetch(self, side: Side) -> dict[str, Page]:
        with running(side.telling, self._designer.cgroups) as shadow:
            return dict(_pages(shadow, self.site))

    def _usable(self, pages: dict[str, Page]) -> dict[str, Page]:
        faults = {path: fault for path, page in pages.items() if (fault := self._fault(page))}
        said = [f"{self.site.url(path)} {fault}" for path, fault in faults.items()]
        if faults and (self._workload.urls or len(faults) == len(pages)):
            lead = "" if self._workload.urls else "found no URL to test, so name one: "
            raise InputError(lead + "; ".join(said))
        self.notes += (f"Left out: {each}." for each in said)
        return {path: page for path, page in pages.items() if path not in faults}

    def _fault(self, page: Page) -> str:
        if page.dynamic and not self._workload.allow_backends:
            return (
                "is served by PHP, CGI or a proxied backend, which can reach the real database,"
                f" so it needs {fence.FLAG}"
            )
        last = page.responses[-1]
        if "location" in last.headers and last.status // 100 == 3:
            return f"redirects to {last.headers['location']}, so test that URL"
        return "" if last.status // 100 == 2 else f"answers {last.status} in the shadow"


def _pages(shadow: Shadow, site: Site) -> Iterator[tuple[str, Page]]:
    logged = blocked = 0
    for path in dict.fromkeys(site.paths):
        fetched = tuple(responses.fetch(site, shadow.blueprint.port, path) for _ in range(FETCHES))
        handlers = shadow.lines(apache.HANDLER_LOG, at_least=logged + FETCHES)
        refusals = sum(fence.BLOCKED in line for line in shadow.lines(apache.ERROR_LOG))
        kind = fetched[-1].headers.get("content-type", "")
        signs = " ".join((*handlers[logged:], kind if "httpd" in kind else ""))
        yield path, Page(fetched, refusals > blocked or bool(fence.BACKEND_HANDLER.search(signs)))
        logged, blocked = len(handlers), refusals


def _suggested(advice: Advice) -> list[str]:
    logs = advice.facts.evidence.logs
    busiest = logs.traffic.busiest if logs and logs.traffic else ()
    paths = (x.path for x in busiest if x.path.startswith("/") and "server-status" not in x.path)
    return list(paths)[:MOST_SUGGESTED] or ["/"]


def _clients(advice: Advice) -> tuple[int, str]:
    evidence = advice.facts.evidence
    if given := advice.options.concurrency or advice.profile.concurrency:
        return given, "as given"
    seen = demand_of(advice).observed
    traffic = evidence.logs.traffic if evidence.logs else None
    recordings = filter(None, (evidence.recording, evidence.moment))
    peaks = [
        (traffic and traffic.peak_concurrency) or 0,
        # Those of a burst came once, and would not go on asking.
        seen.connections.value if seen.connections and seen.bottleneck != ACCEPT_QUEUE else 0,
        *(x.connections + x.apache.queued for each in recordings for x in each.timeline),
    ]
    # A peak of one is somebody's own curl, not traffic.
    return (max(peaks), "the observed peak") if max(peaks) > 1 else (DEFAULT_CLIENTS, "the default")


def _at_work(advice: Advice, connections: int, basis: str) -> tuple[int, str]:
    """A generator's clients never pause, so each stands for all that would share one thread."""
    share = demand_of(advice).threads_per_connection
    if share >= 1 or connections <= DEFAULT_CLIENTS:
        return connections, basis
    clients = max(DEFAULT_CLIENTS, math.ceil(connections * share))
    return clients, f"the active ones of {connections} connections, {basis}"


def _worker_bytes(shadow: Shadow, side: Side) -> Iterator[tuple[str, int]]:
    host = LiveHost()
    processes = known(host.processes()) or ()
    # Each consumer's master, and how its workers' titles end.
    groups = {use.key: (use.fpm.name, f": pool {use.pool.name}") for use in side.pools}
    for key, (program, title) in {APACHE: (APACHE, ""), **groups}.items():
        children = [
            process
            for process in processes
            if process.parent_pid == shadow.pids[program]
            and " ".join(process.argv).strip().endswith(title)
        ]
        busiest = sorted(children, key=lambda process: -process.cpu_s)[:MOST_MEASURED_WORKERS]
        if sizes := list(filter(None, (read_memory(host, process.pid) for process in busiest))):
            yield key, workers.typical_bytes(sizes)
