"""Per-directory files that Apache does not act on."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from tuner.httpd.semantics.directories import directory_config
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.config import Directive
from tuner.model.finding import Finding, Severity
from tuner.model.htaccess import AccessFile
from tuner.model.setting import Origin
from tuner.model.units import counted
from tuner.model.unknown import CannotCheckError, Unknown, need
from tuner.rules.apache.serving import is_a_copy
from tuner.rules.base import HTTPD, Context, Results, rule
from tuner.rules.htaccess.allowlist import ALLOWED
from tuner.rules.htaccess.blocks import copy_change, copy_in_effect
from tuner.rules.htaccess.copying import BlockedError, Copier
from tuner.rules.htaccess.effects import MissingRules, lifts_a_rule, missing_rules
from tuner.rules.htaccess.overrides import overrides_of
from tuner.rules.htaccess.permits import key_of, read_permit
from tuner.rules.htaccess.sites import access_file_names, served_directories

_HOW_TO_MEND = (
    "Put the rules in a Directory section for that directory, or allow them there with"
    " AllowOverride. If they are not wanted, delete the file."
)


class _Use(NamedTuple):
    """A file, in a directory that this server serves."""

    file: AccessFile
    server: VirtualHost
    url: str  # The directory's, with a final slash.
    is_read: bool
    permit: str


@rule(
    "htaccess-ignored",
    Severity.CRITICAL,
    risk="None: tuner changes nothing. Rules that were ignored alter responses once they apply.",
    activation="A reload, after your own edit.",
    sources=(HTTPD,),
)
def htaccess_ignored(ctx: Context) -> Results:
    """Find .htaccess files that Apache ignores, above all those that restrict access.

    Under `AllowOverride None` Apache does not read the file, and says nothing. What a Require or
    Deny in it was to protect is public: that is critical. Ignored rewrite rules, such as
    permalinks, are a warning, and anything else is for information.

    The rule is quiet where the configuration holds the same rule, denies the directory, or does not
    serve it, and for a file that tuner has copied. tuner never copies an ignored file, since that
    would bring rules to life that nobody has seen at work.

    A server-level Redirect, RedirectMatch or RewriteRule that answers 403, 404 or 410 counts as
    denying what it covers. Where that depends on a condition or an earlier rule, or cannot be told
    from the pattern, the finding is a warning. So is a tree that tuner has moved, and can no
    longer search completely.
    """
    seen: dict[tuple[int, Origin], None] = {}
    for use in _uses(ctx):
        if isinstance(use, Unknown):
            yield use
        elif not copy_in_effect(use.server, use.file):
            access, other, undecided = _missing(use)
            rewrites = [line for line in other if line.name == "rewriterule"]
            ranked = enumerate((access, undecided, rewrites, other))
            if worst := next(((rank, lines[0].origin) for rank, lines in ranked if lines), None):
                seen[worst] = None
    for kind, (severity, title, why) in enumerate(_IGNORED):
        if evidence := tuple(origin for rank, origin in seen if rank == kind):
            yield Finding(
                title,
                why,
                evidence=evidence,
                steps=(_HOW_TO_MEND,),
                severity=severity,
                minor=severity is Severity.INFO and is_a_copy(ctx),
            )
    yield from _unsearched(ctx)


def _unsearched(ctx: Context) -> Results:
    after_a_move: dict[str, None] = {}
    elsewhere: list[Unknown] = []
    listed = set(ctx.facts.unread)
    for scan in (scan for scan in need(ctx.facts.access_scans) if scan.unsearched):
        served, overrides = served_directories(ctx.servers), overrides_of(ctx.servers)
        users = served.above(scan.root) + served.at(scan.root)
        if scan.unsearched_after_move:
            after_a_move.update((f"Look by hand: {x}.", None) for x in scan.unsearched)
        elif not all(overrides.plainly_allows_all(x.server, scan.root) for x in users):
            elsewhere += [x for x in scan.unsearched if x not in listed][:1]
    if elsewhere:
        first, *rest = elsewhere
        more = f", and the search of {counted(len(rest), 'more tree')} was incomplete" * bool(rest)
        yield Unknown(first.reason + more, first.remedy)
    if after_a_move:
        yield Finding(
            "A moved tree could not be searched completely",
            "Apache no longer reads .htaccess files there. If the part that tuner did not see"
            " holds an access rule, what it was to protect is public.",
            steps=tuple(after_a_move),
            severity=Severity.WARNING,
        )


_IGNORED = (
    (
        Severity.CRITICAL,
        "An access rule in .htaccess is being ignored",
        "AllowOverride keeps Apache from applying it, and the configuration has no such rule. What"
        " it was to protect is served without that check.",
    ),
    (
        Severity.WARNING,
        "An ignored access rule may leave files public",
        "AllowOverride keeps Apache from applying it. The configuration refuses some requests with"
        " a redirect or rewrite rule, but tuner cannot tell whether that covers these files.",
    ),
    (
        Severity.WARNING,
        "Rewrite rules in .htaccess are being ignored",
        "AllowOverride keeps Apache from applying them, and the configuration does not hold them."
        " Permalinks and redirects that rely on them do not work.",
    ),
    (
        Severity.INFO,
        "Settings in .htaccess are being ignored",
        "AllowOverride keeps Apache from applying them, and the configuration does not hold them.",
    ),
)


@rule(
    "htaccess-changed",
    Severity.WARNING,
    risk="Risky: the new rules take effect, and edits made to the old copy are lost.",
    activation="A reload.",
    sources=(HTTPD,),
)
def htaccess_changed(ctx: Context) -> Results:
    """Report an .htaccess file that has changed since tuner copied it, and refresh the copy.

    Apache follows the copy, so a rule that a plugin or a deployment has since written to the file
    has no effect. Each copy begins with a comment that holds a digest of the file's directives.
    The finding is critical if the file has an access rule that the copy lacks.

    `--risky` replaces the copy, under the same checks as the first move and within the
    AllowOverride of that day. Deleting the file leaves the copy in force: that is a warning
    if the copy lifts an access rule from above it. So is a public copy of a file that not everybody
    may read.
    """
    copier = Copier(ctx.config, ctx.options.htaccess_dirs)
    seen = set()
    published: dict[Origin, None] = {}
    for use in _uses(ctx, copied_only=True):
        if isinstance(use, Unknown):
            yield use
            continue
        copied = copy_in_effect(use.server, use.file)
        if copied and copied[0].public and use.file.private:
            published[copied[1].origin] = None
        if not copied or copied[0].current or use.is_read or copied[0].order in seen:
            continue
        copy, section = copied
        seen.add(copy.order)
        changes, steps = [], []
        try:
            block = copier.block(use.file, copy.permit)
            changes.append(copy_change(use.server, use.file, block, section))
        except BlockedError as error:
            steps.append(f"Update the copy by hand: {error}.")
        yield Finding(
            "An .htaccess file has changed since it was moved",
            "Apache follows the copy in its configuration, so the change has no effect.",
            tuple(changes),
            (section.origin,),
            tuple(steps),
            Severity.CRITICAL if _missing(use).access else None,
            risky=True,
        )
    if published:
        yield Finding(
            "The copy of a private .htaccess file is public",
            "Not everybody may read the file, but every user of this machine can read its copy.",
            evidence=tuple(published),
            steps=("Give the configuration file mode 600, and change any password in the copy.",),
        )
    if lifting := tuple(dict.fromkeys(_lifting_orphans(ctx))):
        yield Finding(
            "A deleted .htaccess file still lets visitors in",
            "Apache follows the copy in its configuration, which replaces an access rule from"
            " above it. Deleting the file did not bring that rule back.",
            evidence=lifting,
            steps=("Remove the section. To keep it, remove its tuner-copy comment instead.",),
        )


def _lifting_orphans(ctx: Context) -> Iterator[Origin]:
    for orphan in (x for scan in need(ctx.facts.access_scans) for x in scan.orphans):
        served, directory = served_directories(ctx.servers), posixpath.dirname(orphan.path)
        for each in served.above(directory) + served.at(directory) + served.below(directory):
            sections = directory_config(each.server, directory).sections
            for index, section in enumerate(sections):
                if section.order == orphan.order and lifts_a_rule(section, sections[:index]):
                    yield section.origin


def _uses(ctx: Context, *, copied_only: bool = False) -> Iterator[_Use | Unknown]:
    files = {x.path: x for scan in need(ctx.facts.access_scans) for x in scan.files}
    chosen = [file for file in files.values() if file.copies or not copied_only]
    if not chosen:
        return
    served, overrides = served_directories(ctx.servers), overrides_of(ctx.servers)
    for file in chosen:
        directory, name = posixpath.split(file.path)
        inside = served.above(directory) + served.at(directory)
        # A copy of a file above the document root holds for what is served beneath it.
        for server, url, base in inside or (served.below(directory) if file.copies else ()):
            if overrides.plainly_allows_all(server, directory):
                continue
            if name in access_file_names(server):
                state = overrides.state(server, directory)
                try:
                    permit = state.permit
                except CannotCheckError as error:
                    yield error.unknown
                else:
                    below = directory[len(base.rstrip("/")) :]
                    yield _Use(file, server, f"{url}{below}/", bool(state.on), permit)


def _missing(use: _Use) -> MissingRules:
    lines = use.file.directives
    if isinstance(lines, Unknown):  # The report lists it among what could not be read.
        return MissingRules()
    if use.is_read:
        lines = _forbidden(lines, use.permit) if read_permit(use.permit).lenient else ()
    return missing_rules(use.file, lines, use.server, use.url) if lines else MissingRules()


def _forbidden(lines: tuple[Directive, ...], permit: str) -> tuple[Directive, ...]:
    """What `Nonfatal=Override` makes httpd skip."""
    skipped = []
    for line in lines:
        if key_of(line) in ALLOWED and not read_permit(permit).allows(line):
            skipped.append(line)
        elif line.children:
            skipped.append(line._replace(children=_forbidden(line.children, permit)))
    return tuple(skipped)
