"""Reading a copy that may lack files: what is not there is unknown, not absent."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from tuner.httpd.semantics.patterns import has_wildcard
from tuner.model.config import Gap

_MODULE_LISTS = r"/(mods-enabled/(?!.*\.conf$)|conf\.modules\.d/|modules\.d/|loadmodule\.conf$)"
# Jinja, ERB, and the words that a build or an entry script replaces.
_WORD = r"(?:\$[A-Z_]{2,}|@+\w+@+|__\w+__|%%\w+%%)"
TEMPLATE = (
    r"\{\{.*\}\}|(?<!%)\{%.*%\}|<%.*%>(?!s)"
    rf"""|^(?:\S+\s+)?"?{_WORD}"?$|[\s"]@+\w+@+[/"]"""
)
TEMPLATE_STATEMENT = rf"\{{|<%|{_WORD}$"  # It stands for whole lines, or decides which stay.
# Debian's envvars sets these. They name a user and some paths, and bear on no advice.
_OF_ENVVARS = r"APACHE_(?:RUN_USER|RUN_GROUP|PID_FILE|RUN_DIR|LOCK_DIR|LOG_DIR)"
_MOST_NAMED = 3


def lists_modules(pattern: str) -> bool:
    """Whether an Include is where a distribution keeps its LoadModule lines."""
    return bool(re.search(_MODULE_LISTS, f"{pattern}/" if pattern.endswith(".d") else pattern))


def takes_packages_files(pattern: str) -> bool:
    """Whether a package that is installed may add a file there, to load its module."""
    return lists_modules(f"/{pattern}") or "/conf.d/" in f"/{pattern}"


def places_beside(pattern: str, main_file: str) -> Iterator[str]:
    """Where a copy may keep what an Include names: under the longest end of its path first."""
    parts, directory = pattern.split("/")[1:], posixpath.dirname(main_file)
    # A wildcard without its directory would match the neighbours of the main file.
    last = next((n - 1 for n, part in enumerate(parts) if has_wildcard(part)), len(parts) - 1)
    for start in range(last + 1):
        for base in (directory, posixpath.dirname(directory)):
            yield posixpath.join(base, *parts[start:])


def available_mpm_file(pattern: str, mpm: str | None) -> str | None:
    """What Debian's `mods-enabled/*.conf` has a link to. Many copies lose those links."""
    directory = pattern.removesuffix("/mods-enabled/*.conf")
    return f"{directory}/mods-available/mpm_{mpm}.conf" if mpm and directory != pattern else None


def available_sites(pattern: str) -> str | None:
    """What Debian's `sites-enabled` has links to."""
    directory, found, _ = pattern.partition("/sites-enabled/")
    return f"{directory}/sites-available/*" if found else None


def linked_module(path: str) -> str | None:
    """The module that Debian's `mods-enabled/NAME.load` loads, where it decides the workers."""
    found = re.search(r"/mods-enabled/(mpm_(?:prefork|worker|event)|php[57]?)[\d.]*\.load$", path)
    return f"{found[1]}_module" if found else None


def incomplete_note(gaps: Sequence[Gap], variables: Iterable[str], *, is_fragment: bool) -> str:
    """All that a copy lacks, as one sentence."""
    files = _listed(gap.lacks for gap in gaps if gap.lacks)
    values = _listed(f"${{{name}}}" for name in variables if not re.fullmatch(_OF_ENVVARS, name))
    lacks = [
        f"it lacks {files}" * bool(files),
        f"it has no value for {values} (give --env)" * bool(values),
        *dict.fromkeys(gap.reason for gap in gaps if gap.is_absent and not gap.lacks),
    ]
    lead = "this is a fragment of a configuration" if is_fragment else "this copy is incomplete"
    return f"{lead}: {'; '.join(filter(None, lacks))}" if any(lacks) else ""


def _listed(names: Iterable[str]) -> str:
    unique = list(dict.fromkeys(names))
    more = len(unique[_MOST_NAMED:])
    return ", ".join(unique[:_MOST_NAMED]) + f" and {more} more" * bool(more)
