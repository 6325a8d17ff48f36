"""Asks PHP itself for its settings in each directory, before the move to PHP-FPM and after it.

A script with a random name lies in the directory for one request, and tells only tuner.
A site's own code may see that request, so no name serves two places, and no password two scripts.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
import secrets
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Optional
from urllib.parse import parse_qsl

from tuner.apply.checks.affected_sites import open_ports
from tuner.apply.checks.health import fetch
from tuner.apply.checks.memory_room import MemoryRoom
from tuner.apply.checks.requests import Request, front_pages, request_at
from tuner.apply.model import FileAttributes
from tuner.apply.services.control import HostToChange
from tuner.apply.services.detached import detached
from tuner.apply.storage.journal import Journal
from tuner.apply.storage.strays import noted
from tuner.apply.storage.tree import NEW_FILE_MODE, WritableTree
from tuner.model.units import counted
from tuner.move.php_keys import AT_START_ONLY, SECRET, is_of_one_server_api
from tuner.move.scopes import PhpScopes
from tuner.move.trees import read_trees
from tuner.subsystems.entries import render

MOST_PLACES = 200
SHOWN_PLACES = 3

_OUTPUT = re.compile(rb"\ntuner-ran\n([\w%.~=&-]*)\ntuner-end\n")
_LOCK = "the lock on "
_OF_THE_SERVER = ("the extension apache2handler", "the extension cgi-fcgi")
_SWITCHES = {"on": "1", "yes": "1", "true": "1", "off": "", "no": "", "false": "", "0": ""}


class ScriptPlace(NamedTuple):
    directory: str  # With links resolved.
    url: Request


class PhpAnswer(NamedTuple):
    status: Optional[int]  # None without an answer.
    settings: Optional[dict[str, str]]  # None if it did not run; empty if it got no password.


class SettingsComparison:
    """Make it while mod_php still runs."""

    def __init__(
        self, target: HostToChange, journal: Journal, room: MemoryRoom, say: Callable[[str], None]
    ) -> None:
        self._journal, self._room, self._say = journal, room, say
        places = list(dict.fromkeys(_places(target)))
        self._names = {x: f"tuner-check-{secrets.token_hex(8)}.php" for x in places[:MOST_PLACES]}
        self._before = self._ask_all(self._names, or_fail=True)
        self._unseen = [x for x in places if not _is_telling(self._before.get(x))]

    def differences(self) -> list[str]:
        after = self._ask_all(self._before, or_fail=False)
        found = [
            f"in {place.url}/, {difference}"
            for place, before in self._before.items()
            for difference in _differences(before, after.get(place))
        ]
        compared = [x for x in self._before if x not in self._unseen]
        if compared and not found:
            places = counted(len(compared), "directory", "directories")
            self._say(f"PHP's settings are as they were, in {places}.")
        if self._unseen:
            names = ", ".join(f"{x.url}/" for x in self._unseen[:SHOWN_PLACES])
            more = ", ..." if self._unseen[SHOWN_PLACES:] else ""
            self._say(
                f"Could not compare PHP's settings in {names}{more}:"
                " a script of tuner's could not be put there, or was not reached."
            )
        return found

    def _ask_all(
        self, places: Collection[ScriptPlace], *, or_fail: bool
    ) -> dict[ScriptPlace, PhpAnswer]:
        answers = {}
        with noted(self._journal, (f"{x.directory}/{self._names[x]}" for x in places)):
            for place in places:
                with self._room.for_a_request(or_fail=or_fail):
                    # In a process of its own, which removes the script even if tuner is killed.
                    if answer := detached(partial(_ask, place, self._names[place])):
                        answers[place] = answer
        return answers


def _ask(place: ScriptPlace, name: str) -> PhpAnswer | None:
    tree, path, password = WritableTree(), f"{place.directory}/{name}", secrets.token_hex(16)
    script = render("php-settings.php.j2", digest=hashlib.sha256(password.encode()).hexdigest())
    try:
        try:
            owner = FileAttributes(os.geteuid(), os.getegid(), NEW_FILE_MODE)
            tree.create(path, script.encode(), owner)
            answer = _request(place, f"{name}/info", password)
            return _request(place, name, password) if answer.status == 404 else answer
        finally:
            tree.remove(path)
    except OSError:
        return None


def _request(place: ScriptPlace, path: str, password: str) -> PhpAnswer:
    login = base64.b64encode(f"tuner:{password}".encode()).decode()
    request = replace(place.url, path=f"{place.url.path}/{path}", is_file=True)
    fetched = fetch(request, {"Authorization": f"Basic {login}", "Cache-Control": "no-store"})
    if fetched is None:
        return PhpAnswer(None, None)
    found = _OUTPUT.search(fetched[1])
    settings = dict(parse_qsl(found[1].decode(), keep_blank_values=True)) if found else None
    return PhpAnswer(fetched[0].status, settings)


def _places(target: HostToChange) -> Iterator[ScriptPlace]:
    """Those with lines of their own come first."""
    facts, host = target.facts, target.host
    assert facts.apache.service
    fronts = front_pages(facts.servers, open_ports(host, facts.apache.service.parent.pid))
    trees = read_trees(host, facts)
    scopes = PhpScopes(facts.servers, trees)
    own = scopes.with_lines
    for directory in sorted(scopes.directories, key=lambda x: x not in own):
        if host.is_dir(directory) and (directory in own or directory in trees.scripted):
            for tree in (x for x in scopes.trees_of(directory) if x.server in fronts):
                url = request_at(fronts[tree.server][0], tree.url_of(directory))
                yield ScriptPlace(host.real_path(directory), url)


def _is_telling(answer: PhpAnswer | None) -> bool:
    """It gave its settings, or was sent as a file since the engine is off."""
    return answer is not None and answer.status == 200 and answer.settings != {}


def _differences(before: PhpAnswer, after: PhpAnswer | None) -> Iterator[str]:
    if after is None:
        yield "the script that asks for PHP's settings could not be written again"
    elif before.settings is None:
        yield from ["a script runs that did not before"] * (after.settings is not None)
    elif after.settings is None:
        yield f"a script ran, and now gives {after.status or 'no answer'} without running"
    elif before.settings and not after.settings:
        yield "a script no longer gets the Authorization header"
    elif before.settings:
        yield from _changed(before.settings, after.settings)


def _changed(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[str]:
    """The preview has named what PHP-FPM adds: further extensions, and further locks."""
    for name, old in before.items():
        key, new = name.removeprefix(_LOCK), after.get(name)
        if is_of_one_server_api(key) or name in _OF_THE_SERVER or (key != name and old == "off"):
            continue
        if key in AT_START_ONLY and (key != name or not new):  # mod_php shows what it ignored.
            continue
        if new is None and name.startswith("the extension"):
            yield f"{name} is missing"
        elif new is not None and _meaning(old) != _meaning(new):
            is_secret = re.search(SECRET, f"{name} {old} {new}")
            yield f"{name} has changed" if is_secret else f"{name} was {old!r} and is now {new!r}"


def _meaning(value: str) -> str:
    return _SWITCHES.get(value.lower(), value)
