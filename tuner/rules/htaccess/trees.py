"""Plans the move of one served tree: copy its files, then turn overrides off."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.change import Added, Change, Exactly, NewDirective
from tuner.model.htaccess import SWITCHED_OFF, AccessFile, AccessScan
from tuner.model.setting import Setting
from tuner.rules.base import Context
from tuner.rules.changes import apache_change
from tuner.rules.htaccess.blocks import block_change, copy_change, copy_in_effect
from tuner.rules.htaccess.copying import NEEDS_THE_HOST, BlockedError, Copier, directory_block
from tuner.rules.htaccess.overrides import Grant, OverrideState, overrides_of
from tuner.rules.htaccess.sites import PathIndex, access_file_names, fixed_part, is_within

_NONE = Exactly("None")


class TreeMover:
    def __init__(self, ctx: Context) -> None:
        self._ctx, self._servers = ctx, ctx.servers
        self.overrides = overrides_of(ctx.servers)
        self._copier = Copier(ctx.config, ctx.options.htaccess_dirs)
        self._renaming = any(x.server.section for x in ctx.servers.find("accessfilename"))
        self._above: dict[str, bool] = {}

    def changes(
        self, scan: AccessScan, server: VirtualHost, state: OverrideState
    ) -> tuple[Change, ...]:
        """`state` is that of the tree's root."""
        root = scan.root
        if scan.incomplete:
            raise BlockedError(scan.incomplete[0].reason)
        if scan.closed:  # httpd refuses a request as soon as it cannot look for the file.
            raise BlockedError(
                f"Apache's user cannot enter {scan.closed[0]}, which would answer 301 in place"
                " of 403; move that directory out of the tree"
            )
        if self._ctx.config.windows:
            raise BlockedError("tuner does not write Windows paths")
        copies = list(self._copies(scan, server))
        # The main server's copies go to a drop-in. Whoever deletes it must get the files back.
        in_place = server.section is not None or not copies
        states = {x: self.overrides.state(server, x) for x in self._deeper_grants(server, root)}
        changes = [
            self._switch_off(server, path, setting, in_place=in_place)
            for path, each in {root: state, **states}.items()
            for setting in each.on
            if path == root or self._is_set_at(server, path, setting)
        ]
        if any(copy.by_hand for copy in copies):
            changes = [replace(change, by_hand=NEEDS_THE_HOST) for change in changes]
        return (*changes, *copies)

    def differs(self, root: str) -> bool:
        """Whether a virtual host may see this tree otherwise than the main server does."""
        grants = self.overrides.grants
        if self._renaming or any(x.server.section for x in grants.at(root)):
            return True
        parent = posixpath.dirname(root)
        if parent not in self._above:
            self._above[parent] = any(x.server.section for x in grants.above(root))
        own = self._virtual_sections
        return self._above[parent] or bool(own.at(root) or own.below(root)) or any(own.above(root))

    @cached_property
    def _virtual_sections(self) -> PathIndex[bool]:
        """Where virtual hosts have Directory sections: True if one has wildcards."""
        sections: dict[str, list[bool]] = {}
        for section, server, _ in self._servers.find("directory"):
            if server.section and len(section.args) == 1:
                fixed = fixed_part(section.args[0])
                sections.setdefault(self._servers.path(fixed), []).append(fixed != section.args[0])
        return PathIndex({path: [any(kinds)] for path, kinds in sections.items()})

    def _deeper_grants(self, server: VirtualHost, root: str) -> list[str]:
        """The directories in the tree that have a setting of their own."""
        grants = self.overrides.grants
        below = [x for x in grants.below(root) if _binds(x, server)]
        for grant in self.overrides.inexact(server):
            turns_on = grant.line.text.lower() != "none"
            if turns_on and _may_match_below(grant, root):
                raise BlockedError(f"the wildcard section at {grant.section.origin} keeps them on")
        return sorted({grant.path for grant in below if grant.exact}) if below else []

    def _is_set_at(self, server: VirtualHost, path: str, setting: Setting) -> bool:
        owners = (self._servers.main, server)
        return any(_sets(x, setting) for owner in owners for x in self.overrides.own(owner, path))

    def _switch_off(
        self, server: VirtualHost, path: str, setting: Setting, *, in_place: bool
    ) -> Change:
        own = [x for x in self.overrides.own(server, path) if _sets(x, setting)]
        if in_place and own and self._is_editable(own[-1]):
            return apache_change(server, setting, _NONE, SWITCHED_OFF, own[-1].section)
        block = directory_block(path, [NewDirective(setting.name, ("None",))])
        return block_change(server, path, setting, Added("None", (block,)), SWITCHED_OFF)

    def _is_editable(self, grant: Grant) -> bool:
        line = grant.line
        managed = line.file in self._ctx.facts.managed
        return not (managed or line.via or self.overrides.is_shared(line))

    def _copies(self, scan: AccessScan, server: VirtualHost) -> Iterator[Change]:
        for file in files_read(server, scan.files):
            directory = posixpath.dirname(file.path)
            # A file above the tree is still read afterwards, and one that is ignored stays so.
            if not is_within(directory, scan.root):
                continue
            state = self.overrides.state(server, directory)
            if not state.on:
                continue
            if copied := copy_in_effect(server, file):
                raise BlockedError(f"{file.path} is read and also copied, at {copied[1].origin}")
            block = self._copier.block(file, state.permit)
            if file.directives:
                yield copy_change(server, file, block)


def files_read(server: VirtualHost, files: Sequence[AccessFile]) -> list[AccessFile]:
    """In each directory, the first of the server's names that exists."""
    names = access_file_names(server)
    if any("/" in name for name in names):
        raise BlockedError("AccessFileName holds a slash")
    chosen: dict[str, AccessFile] = {}
    for name in names:
        for file in files:
            directory, own_name = posixpath.split(file.path)
            if own_name == name:
                chosen.setdefault(directory, file)
    return list(chosen.values())


def _binds(grant: Grant, server: VirtualHost) -> bool:
    return grant.server is server or grant.server.section is None


def _sets(grant: Grant, setting: Setting) -> bool:
    line, origin = grant.line, setting.origin
    return origin is not None and line.first_line == origin.line and line.file == origin.file


def _may_match_below(grant: Grant, root: str) -> bool:
    pattern = grant.section.args[0].rstrip("/")
    deeper = "$" in pattern or pattern.count("/") > root.rstrip("/").count("/")
    return deeper and (is_within(grant.path, root) or is_within(root, grant.path))
