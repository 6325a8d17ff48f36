"""Incidents in words, for every format: what happened, who did it, and what to do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

from tuner.model.apache import State
from tuner.model.facts import Facts
from tuner.model.incidents import (
    ERRORS,
    FLOOD,
    KILL,
    RUSH,
    SILENCE,
    SURGE,
    Incident,
    LoggedEvent,
    Sender,
)
from tuner.model.traffic import FULL_KINDS, Logs
from tuner.model.units import counted, duration_text, rounded_text
from tuner.model.unknown import known

_TITLES = {
    FLOOD: "A flood of bots",
    RUSH: "A rush of visitors",
    SURGE: "A surge of traffic",
    ERRORS: "An outage",
    SILENCE: "No request was logged",
    KILL: "Memory ran out",
}
# In the order that they are told.
_EVENTS = {
    "oom": "The kernel killed {subject}{times} at {at}, for lack of memory.",
    "workers": "Apache's workers ran out at {at}.",
    "fpm-children": "PHP-FPM's pool {subject} was full at {at}.",
    "scoreboard": "Apache's scoreboard was full at {at}.",
    "database-connections": "The database's connections ran out at {at}.",
    "descriptors": "File descriptors ran out at {at}.",
    "fork": "A process could not be started at {at}.",
    "threads": "A thread could not be started at {at}.",
    "wsgi-queue": "A mod_wsgi group had no free thread at {at}.",
    "fcgid-processes": "mod_fcgid had no free process at {at}.",
    "passenger-queue": "Passenger's queue was full at {at}.",
    "proxy-pool": "No proxy connection was free at {at}.",
    "backend-down": "A backend took no connection from {at}.",
    "backend-timeout": "A backend timed out from {at}.",
    "crash": "An Apache child crashed{times} from {at}.",
    "parent-crash": "Apache's parent process crashed at {at}.",
    "fpm-crash": "A PHP-FPM child crashed{times} from {at}.",
    "fpm-killed": "A PHP-FPM child was killed{times} from {at}.",
    "php-memory": "PHP reached memory_limit{times} from {at}.",
    "started": "Apache restarted or reloaded at {at}.",
    "fpm-started": "PHP-FPM restarted or reloaded at {at}.",
}
_PROGRAMS = {"mariadbd": "MariaDB", "mysqld": "the database", "postgres": "PostgreSQL"}
_DATABASES = ("mysql", "postgresql")
_MOST_EVENTS, _MOST_SENDERS, _MOST_PAGES, _MOST_ADDRESSES = 5, 3, 3, 3
_NOTABLE_SHARE = 0.03
_MOST_PATH_CHARACTERS = 50
_LEAST_REQUESTS = 100  # A server that has had fewer is not a site yet.
_DAY_S = 86400
_JUST_NOW_S = 60


class Story(NamedTuple):
    """One incident, in words."""

    title: str
    rows: tuple[tuple[str, str], ...]  # A label, and its text. The last says what to do.
    lines: tuple[str, ...]  # To paste into Apache's configuration.
    is_grave: bool


def stories(logs: Logs | None, facts: Facts | None = None) -> list[Story]:
    return [story_of(x, facts) for x in logs.incidents] if logs else []


def story_of(incident: Incident, facts: Facts | None = None) -> Story:
    """With `facts`, it does not ask for lines that are in the configuration already."""
    from tuner.report.blocking import blocked_at, blocking_lines

    origin = blocked_at(incident, facts.servers) if facts else None
    place = facts.place(origin) if facts and origin else ""
    rows = (
        ("Traffic", _traffic(incident)),
        ("Server", " ".join(_events(incident))),
        ("Who", "; ".join(_sender(x, incident) for x in incident.senders[:_MOST_SENDERS])),
        ("Failing" if incident.kind == ERRORS else "Pages", _pages(incident)),
        ("Do", " ".join(_steps(incident, place))),
    )
    grave = incident.ongoing or incident.did_harm
    lines = () if place else blocking_lines(incident)
    return Story(_title(incident), tuple(x for x in rows if x[1]), lines, grave)


def left_out(logs: Logs | None) -> list[str]:
    return list(logs.week.left_out) if logs and logs.week else []


def down_now(facts: Facts) -> str:
    """That the site or its database is down at this moment, and why; else nothing."""
    logs, now = facts.evidence.logs, facts.evidence.now
    if logs is None or now is None:
        return ""
    failing = next((x for x in logs.incidents if x.failing_now), None)
    sentences = []
    if failing:
        since = _when(failing, failing.began_at, "%a at %H:%M")
        idle_s = now - failing.ended_at
        state = "is down now: its pages fail"
        if idle_s > _JUST_NOW_S:
            state = f"may be down now: the last pages failed, {duration_text(idle_s)} ago"
        sentences.append(f"The site {state}. The incident began on {since}.")
    if database := _stopped_database(facts, logs, is_failing=failing is not None):
        sentences.append(database)
    traffic = logs.traffic
    if facts.apache.state is State.STOPPED and traffic and traffic.requests >= _LEAST_REQUESTS:
        idle_s = now - (traffic.last_at or 0)
        if 0 <= idle_s < _DAY_S:
            ago = duration_text(idle_s)
            return f"The site is down now: Apache is not running. Its last request was {ago} ago."
    return " ".join(sentences)


def _stopped_database(facts: Facts, logs: Logs, *, is_failing: bool) -> str:
    """One that is only installed is no news."""
    databases = [x for x in known(facts.neighbours) or () if x.kind in _DATABASES]
    if not databases or any(x.running for x in databases):
        return ""
    name = databases[0].name
    kills = [
        (incident, event)
        for incident in logs.incidents
        for event in incident.events
        if event.kind == "oom" and event.subject in _PROGRAMS
    ]
    if kills:
        incident, kill = max(kills, key=lambda x: x[1].at)
        at = _when(incident, kill.at, "%a at %H:%M")
        return f"{name} is not running: the kernel killed it on {at}. Start it first."
    return f"{name} is not running. Start it first, if the site uses it." * is_failing


def _when(incident: Incident, at: float, layout: str = "%H:%M") -> str:
    zone = timezone(timedelta(seconds=incident.utc_offset_s))
    return datetime.fromtimestamp(at, zone).strftime(layout)


def _title(incident: Incident) -> str:
    began_at, ended_at = incident.began_at, incident.ended_at
    start = f"{_TITLES[incident.kind]}: {_when(incident, began_at, '%a %d %b %H:%M')}"
    length = duration_text(ended_at - began_at)
    if incident.ongoing:
        return f"{start} {incident.zone} until now ({length})"
    if ended_at - began_at < 2:
        return f"{start} {incident.zone}"
    if _when(incident, began_at, "%d %H:%M") == _when(incident, ended_at, "%d %H:%M"):
        return f"{start} {incident.zone} ({length})"
    end = _when(incident, ended_at, "%H:%M" if ended_at - began_at < _DAY_S / 2 else "%a %H:%M")
    return f"{start} to {end} {incident.zone} ({length})"


def _count(number: float, *, estimated: bool) -> str:
    return f"about {rounded_text(number)}" if estimated else f"{number:,.0f}"


def _rate(per_s: float) -> str:
    return f"{per_s:,.0f}" if per_s >= 10 else f"{per_s:.2g}"


def _traffic(incident: Incident) -> str:
    usual = incident.usual_per_second
    if incident.kind == SILENCE:
        return f"None, where {_rate(usual or 0)} requests a second are usual."
    if incident.kind == KILL:
        return ""
    text = f"{_rate(incident.requests_per_second)} requests a second"
    if incident.ended_at - incident.load_ended_at > 60:
        text += f" until {_when(incident, incident.load_ended_at)}"
    if usual is not None:
        text += f"; {_rate(usual)} is usual"
    if incident.refused:
        text += f". The slow lane refused {_count(incident.refused, estimated=incident.estimated)}"
    if not incident.errors:
        return f"{text}. None failed."
    errors, requests = (
        _count(x, estimated=incident.estimated) for x in (incident.errors, incident.requests)
    )
    statuses = ", ".join(incident.statuses)
    return f"{text}. {errors.capitalize()} of {requests} failed (status {statuses})."


def _events(incident: Incident) -> Iterator[str]:
    told = [x for kind in _EVENTS for x in incident.events if x.kind == kind]
    told.sort(key=lambda x: x.subject not in _PROGRAMS)
    starts = [x for x in told if x.kind.endswith("started")][:1]
    others = [x for x in told if not x.kind.endswith("started")]
    return (_event(incident, x) for x in (*others[: _MOST_EVENTS - 1], *starts))


def _event(incident: Incident, event: LoggedEvent) -> str:
    program = _PROGRAMS.get(event.subject) if event.kind == "oom" else None
    return _EVENTS[event.kind].format(
        subject=f"{program} ({event.subject})" if program else event.subject,
        times=f" {event.count:,} times" * (event.count > 1),
        at=_when(incident, event.at),
    )


def _sender(sender: Sender, incident: Incident) -> str:
    addresses = f"{sender.address_count:,} address{'es' * (sender.address_count != 1)}"
    requests = f"{_count(sender.requests, estimated=incident.estimated)} requests"
    if sender.kind == "swarm":
        return f"at least {addresses} with browsers' names, which fetch only pages: {requests}"
    if sender.kind == "crawler":
        return f"{sender.name}{f' on {addresses}' * bool(sender.address_count)}: {requests}"
    listed = sender.addresses if len(sender.addresses) == sender.address_count else ()
    return f"{', '.join(listed) if 0 < len(listed) <= _MOST_ADDRESSES else addresses}: {requests}"


def _pages(incident: Incident) -> str:
    notable = [x for x in incident.pages[:_MOST_PAGES] if x.share >= _NOTABLE_SHARE]
    shown = notable or incident.pages[:_MOST_PAGES]
    if not shown:
        return ""
    whole = " of the time spent" if incident.pages_timed else " of page requests"
    text = ", ".join(
        f"{'POST ' * (x.method == 'POST')}{_short(x.path)} ({x.share:.0%}{whole * (x is shown[0])})"
        for x in shown
    )
    text += "."
    if not notable:
        text = f"Many, and none stands out: {_short(shown[0].path)} and the like."
    names = ", ".join(f"?{name}=" for name in incident.parameters)
    return text + f" Queries: {names}" * bool(names)


def _short(path: str) -> str:
    return path if len(path) <= _MOST_PATH_CHARACTERS else path[: _MOST_PATH_CHARACTERS - 1] + "…"


def _steps(incident: Incident, blocked_in: str) -> Iterator[str]:
    kinds = {x.kind for x in incident.events}
    if incident.kind == FLOOD:
        if incident.refused and not incident.did_harm:
            yield "Nothing is urgent: the slow lane did its job."
        yield from _against_bots(incident, blocked_in)
        return
    if "oom" in kinds:
        yield "Lower the worker limits until they fit in memory, or add memory."
    elif incident.kind in (RUSH, SURGE) and not (incident.did_harm or kinds & set(FULL_KINDS)):
        yield "Nothing: the server coped."
        return
    if incident.kind == RUSH:
        yield "Block nobody. Size the server for such a peak, and cache the pages."
    elif incident.kind == SURGE:
        yield "The log does not show who it was, so block nobody yet. Cache the pages."
    elif incident.kind == SILENCE:
        yield "Apache, the machine or its network was down: see `journalctl` for that time."
    elif incident.kind == ERRORS and "oom" not in kinds:
        if incident.requests_per_second < (incident.usual_per_second or 0) * 1.5:
            yield "Traffic was no higher than usual, so look for a fault."
        yield "See the error log, and the application's own, for that time."


def _against_bots(incident: Incident, blocked_in: str) -> Iterator[str]:
    senders = incident.senders
    engines = [x.name for x in senders if x.purpose == "search-engine"]
    if engines:
        yield (
            f"Blocking {_listed(engines)} would drop the site from its search results:"
            " disallow the costly pages in robots.txt."
        )
    if any(x.kind == "swarm" for x in senders):
        yield "No list of addresses can stop this: cache the pages, or use a CDN's bot check."
    others = (x for x in senders if x.kind != "swarm" and x.purpose != "search-engine")
    from tuner.report.blocking import blocking_lines, is_blockable_by_name

    if any(not (x.addresses or is_blockable_by_name(x)) for x in others):
        yield "`tuner logs` on the host names the addresses, unless a proxy hides them."
    if blocked_in:
        yield f"The lines that refuse these bots are in place, at {blocked_in}."
    elif blocking_lines(incident):
        price = " They also refuse bookmarks that have that parameter."
        yield "Add the <If> block below to Apache's configuration, and reload." + price * bool(
            incident.unreferred_parameter
        )


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def more_text(rest: Sequence[Story]) -> str:
    return f"{counted(len(rest), 'more incident')}; `tuner logs --since 7d` describes each"
