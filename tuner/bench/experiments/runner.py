"""Puts the user's load on shadows: one at a time, each newly started."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from tuner.advice.advise import demand_of
from tuner.bench.driver import find_generator, run_trial
from tuner.bench.experiments.model import Conditions, Difference, ShadowTrial, TrialTiming, Workload
from tuner.bench.experiments.reach import changed_limits, forking_s, most_that_fit
from tuner.bench.experiments.urls import FetchedPage, after_redirects, fault_of, suggested_site
from tuner.bench.model import Trial
from tuner.bench.shadow import apache, fence, responses
from tuner.bench.shadow.builder import ShadowBuilder, Side
from tuner.bench.shadow.database import crowding, within_connections
from tuner.bench.shadow.instance import Shadow, running
from tuner.bench.shadow.model import LOOPBACK, NoRoomError, RequestedSite, ShadowError
from tuner.bench.shadow.site import site_of
from tuner.diagnosis.peak import ACCEPT_QUEUE
from tuner.host.live import LiveHost
from tuner.model.advice import Advice
from tuner.model.bench import Load
from tuner.model.budget import APACHE
from tuner.model.errors import InputError
from tuner.model.patch import FileChange
from tuner.model.text import printable
from tuner.model.units import counted
from tuner.model.unknown import known
from tuner.probe.subject import Subject
from tuner.probe.system.processes import read_memory
from tuner.sizing import workers

DEFAULT_CLIENTS = 64
MOST_CHOSEN_CLIENTS = 1000  # To pass a limit. A larger load is for the user to ask for.
MOST_REDIRECTS = 4
MEASURING_CLIENTS, MEASURING_S = 4, 3
FETCHES = 3  # Of each page, to tell what differs between two requests to the same server.
MOST_MEASURED_WORKERS = 32
QUEUES_IN_A_TRIAL = 1.6  # How often every client should get a turn, at the least.
MOST_LENGTHENING = 4
_ELSEWHERE = "test on a larger copy of this host"

Tell = Callable[[str], None]
Variant = tuple[str, Sequence[FileChange]]  # A label, and the files that make the side.


class ShadowRunner:
    """`reference` is the side that the others are compared with. It must serve every URL.

    The load is chosen to fit in memory with it and with the `rivals`, and to tell them apart. The
    warm-up grows towards `longest_warm_up_s` if the workers take longer to start.
    """

    def __init__(
        self,
        subject: Subject,
        advice: Advice,
        workload: Workload,
        pace: TrialTiming,
        tell: Tell,
        reference: Variant,
        *rivals: Variant,
        longest_warm_up_s: float,
    ) -> None:
        self._advice, self._workload, self._pace = advice, workload, pace
        backends = workload.allow_backends
        self._designer = ShadowBuilder(subject, advice, allow_backends=backends)
        self.notes: list[str] = []
        self._lengthened_s: dict[int, float] = {}
        self._measured_bytes: dict[str, int] = {}
        self.clients = 1
        if workload.urls:
            self.site = site_of(workload.urls, advice.facts.servers)
        else:
            self.site = suggested_site(advice, allow_backends=backends)
        try:
            self.pages = self._usable(self._followed(reference), tell)
            self.site = replace(
                self.site, paths=tuple(x for x in self.site.paths if x in self.pages)
            )
            self._sides = [self.side(*each) for each in (reference, *rivals)]
        except ShadowError as error:
            raise InputError(f"the {reference[0]} shadow does not work: {error}") from None
        except NoRoomError as error:
            raise InputError(f"not even one client fits: {error}; {_ELSEWHERE}") from None
        self.dynamic = any(page.dynamic for page in self.pages.values())
        self._changed = changed_limits(self._sides, dynamic=self.dynamic)
        self._generator = find_generator(load=self._load(self._sides[0], pace.duration_s))
        self.clients, basis = self._fitted(*self._wanted_clients())
        self.reference = self.side(*reference)
        starting_s = min(max(forking_s(x, self.clients) for x in self._sides), longest_warm_up_s)
        self._pace = pace = replace(pace, warm_up_s=max(pace.warm_up_s, starting_s))
        urls = tuple(map(self.site.url, self.site.paths))
        name = self._generator.name
        self.conditions = Conditions(urls, not workload.urls, self.clients, basis, name, pace)

    def side(self, label: str, files: Sequence[FileChange]) -> Side:
        return self._designer.side(label, files, self.site, self.clients)

    def adopt_sizes(self, worker_bytes: dict[str, int]) -> None:
        """Measured ones, in place of the budget's. Those that the load was fitted with stay."""
        self._designer.worker_bytes.update(worker_bytes | self._measured_bytes)

    def has_room(self, counts: dict[str, int]) -> bool:
        """For the reference with these limits on workers, by consumer key."""
        return not self._lack([self.reference], self.clients, counts)

    def out_of_reach(self) -> Iterator[str]:
        """One note on the changed limits that this load does not put to the test."""
        unmet = [limit for limit in self._changed if not limit.is_passed_by(self.clients)]
        if not unmet:
            return
        needed = unmet[-1].telling_clients
        way_out = f"Give --concurrency {needed} to test it."
        if self._lack(self._sides, needed, {}):
            way_out = f"No load that would test it fits in memory here, so {_ELSEWHERE}."
        elif self._workload.allow_backends and crowding(self._advice, needed):
            way_out = f"More would take the real site's database connections, so {_ELSEWHERE}."
        yield (
            f"A load of {counted(self.clients, 'client')} is too small to test"
            f" {' and '.join(map(str, unmet))}. {way_out}"
        )

    def _wanted_clients(self) -> tuple[int, str]:
        advice = self._advice
        clients, basis = _at_work(advice, *_clients(advice))
        if self._changed and not _is_given(advice):
            first = self._changed[0]
            if clients < first.telling_clients <= MOST_CHOSEN_CLIENTS:
                clients, basis = first.telling_clients, f"enough to pass {first}"
        if self._workload.allow_backends:
            return within_connections(advice, clients, basis)
        return clients, basis

    def _fitted(self, wanted: int, basis: str) -> tuple[int, str]:
        def fits(clients: int) -> bool:
            return not self._lack(self._sides, clients, {})

        if not fits(wanted) and self._workload.allow_backends:
            self._measure_workers(most_that_fit(min(wanted, MEASURING_CLIENTS), fits))
        clients = most_that_fit(wanted, fits)
        if clients == wanted:
            return wanted, basis
        if not _is_given(self._advice):
            return clients, "the most that fit in memory"
        if self._workload.allow_backends:
            clients = most_that_fit(clients, lambda x: fits(x) and not crowding(self._advice, x))
        way_out = f"give --concurrency {clients}"
        if self._changed and not self._changed[0].is_passed_by(clients):
            way_out = f"no load that passes {self._changed[0]} fits, so {_ELSEWHERE}"
        raise InputError(f"{self._lack(self._sides, wanted, {})}; {way_out}")

    def _measure_workers(self, clients: int) -> None:
        """The budget's size is a guess, or is of other pages than the shadow will serve."""
        side, self.clients = self._sides[0], clients
        with running(side.blueprint, self._designer.cgroups) as shadow:
            trial = run_trial(self._generator, self._load(side, MEASURING_S))
            sizes = dict(_worker_bytes(shadow, side, most=clients))
        if (trial.requests or 0) - trial.failed < clients * len(self.site.paths):
            return  # Some workers may not have run a page yet.
        threads = known(side.facts.servers.main.setting("ThreadsPerChild").number) or 1
        for key in self._designer.worker_bytes.keys() & sizes.keys():
            self._measured_bytes[key] = sizes[key] // (threads if key == APACHE else 1)
        self.adopt_sizes({})

    def _lack(self, sides: Sequence[Side], clients: int, counts: dict[str, int]) -> str:
        """Why memory does not hold one of these sides, or nothing."""
        try:
            for side in sides:
                self._designer.contained(side.label, side.facts, side.pools, clients, counts)
        except NoRoomError as error:
            return str(error)
        return ""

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

    def run(self, side: Side) -> ShadowTrial:
        with running(side.blueprint, self._designer.cgroups) as shadow:
            if self._pace.warm_up_s:
                run_trial(self._generator, self._load(side, self._pace.warm_up_s))
                self._drain(side)
            trial = self._trial(side)
            return ShadowTrial(trial, shadow.oom_kills(), dict(_worker_bytes(shadow, side)))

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

    def _differing(
        self, a: dict[str, FetchedPage], b: dict[str, FetchedPage]
    ) -> Iterator[Difference]:
        for path, page in a.items():
            for what in responses.differences(page.responses, b[path].responses):
                yield Difference(self.site.url(path), what)

    def _fetch(self, side: Side) -> dict[str, FetchedPage]:
        with running(side.telling, self._designer.cgroups) as shadow:
            return dict(_pages(shadow, self.site))

    def _followed(self, reference: Variant) -> dict[str, FetchedPage]:
        """Moves the site to where its redirects end."""
        first, servers = self.site, self._advice.facts.servers
        pages = self._fetch(self.side(*reference))
        for _ in range(MOST_REDIRECTS):
            site = after_redirects(self.site, pages, servers, named=bool(self._workload.urls))
            if site == self.site:
                break
            self.site = site
            pages = self._fetch(self.side(*reference))
        if first.url("") != self.site.url(""):
            self.notes.append(f"Followed the redirect from {first.url('')} to {self.site.url('')}.")
        return pages

    def _usable(self, pages: dict[str, FetchedPage], tell: Tell) -> dict[str, FetchedPage]:
        backends, named = self._workload.allow_backends, self._workload.urls
        faults = {path: fault_of(page, allow_backends=backends) for path, page in pages.items()}
        said = [f"{self.site.url(path)} {fault}" for path, fault in faults.items() if fault]
        if said and (named or len(said) == len(pages)):
            for each in said:
                tell(f"{printable(each)}.")
            if not backends and any(page.dynamic for page in pages.values()):
                raise InputError(f"give {fence.FLAG} if the load may reach the real database")
            raise InputError("name a URL or a path that this Apache answers with 2xx")
        alike: dict[str, list[str]] = {}
        for path in filter(faults.get, faults):
            alike.setdefault(faults[path], []).append(path)
        for fault, (first, *rest) in alike.items():
            likewise = f" The same goes for {', '.join(rest)}." * bool(rest)
            self.notes.append(f"Left out: {self.site.url(first)} {fault}.{likewise}")
        return {path: page for path, page in pages.items() if not faults[path]}


def _pages(shadow: Shadow, site: RequestedSite) -> Iterator[tuple[str, FetchedPage]]:
    logged = blocked = 0
    for path in dict.fromkeys(site.paths):
        fetched = tuple(responses.fetch(site, shadow.blueprint.port, path) for _ in range(FETCHES))
        handlers = shadow.lines(apache.HANDLER_LOG, at_least=logged + FETCHES)
        refusals = sum(fence.BLOCKED in line for line in shadow.lines(apache.ERROR_LOG))
        kind = fetched[-1].headers.get("content-type", "")
        signs = " ".join((*handlers[logged:], kind if "httpd" in kind else ""))
        yield (
            path,
            FetchedPage(fetched, refusals > blocked or bool(fence.BACKEND_HANDLER.search(signs))),
        )
        logged, blocked = len(handlers), refusals


def _is_given(advice: Advice) -> bool:
    return bool(advice.options.concurrency or advice.profile.concurrency)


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
        round(seen.lead.front.present.least)
        if seen.lead and seen.bottleneck != ACCEPT_QUEUE
        else 0,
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


def _worker_bytes(
    shadow: Shadow, side: Side, most: int = MOST_MEASURED_WORKERS
) -> Iterator[tuple[str, int]]:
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
        busiest = sorted(children, key=lambda process: -process.cpu_s)[:most]
        if sizes := list(filter(None, (read_memory(host, process.pid) for process in busiest))):
            yield key, workers.typical_bytes(sizes)
