"""The look-ups that AllowOverride costs on every request."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.apache import State
from tuner.model.content import NO_SITE_FILES
from tuner.model.finding import Finding, Severity
from tuner.model.htaccess import AccessScan
from tuner.model.setting import Origin
from tuner.model.units import counted
from tuner.model.unknown import CannotCheckError, Unknown, need
from tuner.rules.apache.serving import is_a_copy, wants_more
from tuner.rules.base import BOOK, HEANET, HTTPD, Context, Results, rule
from tuner.rules.htaccess.copying import BlockedError
from tuner.rules.htaccess.overrides import overrides_of
from tuner.rules.htaccess.sites import parent_of, served_directories
from tuner.rules.htaccess.trees import TreeMover

# Every tree is checked. But without --risky no move is planned, so only this many are worked out.
MOST_TREES_SHOWN = 200
TITLE = "Every request looks for .htaccess files"
WHY = (
    "Apache tries each directory on the way to a file and parses what it finds, which slows static"
    " files. Overrides can go off once every rule of a tree has moved into the configuration. The"
    " application can then no longer change its own rules."
)


@rule(
    "allow-override",
    Severity.INFO,
    risk="Always risky: later edits to an .htaccess file, and new files, have no effect.",
    activation="A reload.",
    sources=(BOOK, HEANET, HTTPD),
    saves_cpu=True,
)
def allow_override(ctx: Context) -> Results:
    """Move .htaccess rules into the configuration, and stop looking for the files.

    Unless AllowOverride is None, Apache looks for the file in each directory of each request's
    path, and parses every one that it finds. That is a large part of the cost of a small static
    file, and little of a PHP page's.

    Turning overrides off by itself breaks permalinks and exposes private files. So tuner copies
    each file into a Directory section, and sets `AllowOverride None` only for a tree that it
    searched completely and whose every file it could copy. Otherwise it says what is in the way.

    Root parses the copy, so only known per-directory directives with checked arguments are
    copied. A file that anybody but root can write moves only with `--move-htaccess DIR`. Shared
    hosting is left alone. In a copy of the files, which shows no cost, the finding is minor.
    See docs/htaccess.md.
    """
    if ctx.profile.shared_hosting or overrides_of(ctx.servers).all_off:
        return
    scans = sorted(need(ctx.facts.access_scans), key=lambda scan: scan.root)
    lacking = [Unknown(gap.reason) for gap in ctx.config.gaps if gap.is_absent]
    if lacking or ctx.facts.checkout:  # An unseen file would lose its effect.
        yield lacking[0] if lacking else NO_SITE_FILES
        return
    if ctx.facts.apache.state is State.COPIED and any(map(_is_absent, scans)):
        yield NO_SITE_FILES
        scans = [scan for scan in scans if not _is_absent(scan)]
    trees = _Trees(ctx)
    more = 0
    for scan in scans:
        try:
            if ctx.options.risky or trees.count < MOST_TREES_SHOWN:
                yield from trees.findings(scan)
            else:
                more += trees.has_overrides(scan.root)
        except CannotCheckError as error:
            yield error.unknown
    rest = (
        f"Overrides are on for {counted(more, 'more tree')}. Add --risky to see how they can move."
    )
    steps = [rest] if more else []
    if steps := [*steps, *trees.obstacles]:
        # One finding, under the same words, so that a report shows it with the trees that move.
        evidence = tuple(trees.evidence)
        yield Finding(TITLE, WHY, evidence=evidence, steps=tuple(steps), risky=True, minor=True)


def _is_absent(scan: AccessScan) -> bool:
    return any(x.reason.startswith("there is no directory") for x in scan.incomplete)


class _Trees:
    """Takes the outermost tree that can move whole. If it cannot, those in it get a turn."""

    def __init__(self, ctx: Context) -> None:
        self._mover = TreeMover(ctx)
        self._is_minor = is_a_copy(ctx) and not wants_more(ctx)
        self._main = ctx.servers.main
        self._served = served_directories(ctx.servers)
        self._moved: dict[str, set[VirtualHost]] = {}
        self.obstacles: dict[str, None] = {}
        self.evidence: dict[Origin, None] = {}

    @property
    def count(self) -> int:
        return len(self._moved) + len(self.obstacles)

    def has_overrides(self, root: str) -> bool:
        state = self._mover.overrides.state
        return any(state(each.server, root).on for each in self._served.at(root))

    def findings(self, scan: AccessScan) -> Iterator[Finding]:
        root, served = scan.root, self._served
        whole = served.at(root) + served.above(root)
        inner = [] if whole else served.below(root)
        done = self._moved_above(root)
        if not (whole or inner) or self._main in done:
            return
        # One copy in the main server does for all, unless a virtual host would merge after it.
        apart = bool(done) or self._mover.differs(root)
        if apart and len({x.directory for x in inner}) > 1:
            return  # Each site would get a copy of all the others' files.
        for server in {x.server: None for x in whole + inner} if apart else (self._main,):
            state = self._mover.overrides.state(server, root)
            if server in done or not (on := state.on):
                continue
            try:
                if apart and server is self._main:
                    raise BlockedError(
                        "the main server and a virtual host both have settings for it"
                    )
                changes = self._mover.changes(scan, server, state)
            except BlockedError as error:
                if whole:  # Else it only holds served trees, which speak for themselves.
                    self.obstacles[f"Leave overrides on for {root}: {error}."] = None
                    self.evidence.update((x.origin, None) for x in on if x.origin)
            else:
                self._moved.setdefault(root, set()).add(server)
                yield Finding(TITLE, WHY, changes, risky=True, minor=self._is_minor)

    def _moved_above(self, path: str) -> set[VirtualHost]:
        moved: set[VirtualHost] = set()
        while self._moved and path != "/":
            path = parent_of(path)
            if path in self._moved:
                moved |= self._moved[path]
        return moved
