"""Which requests go to the slow lane, by what visitors and floods were seen to ask for."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tuner.model.incidents import Incident
from tuner.model.lane import OrdinaryPages, RequestKind

# These only tell where a visitor came from, and a campaign is in no log before it begins.
TRACKING = ("utm_*", "*clid", "mc_cid", "mc_eid", "igshid")
VISITORS_SHARE = 0.1  # With this much of the visitors' pages, a kind is the site itself.
FLOODED_SHARE = 0.3  # The same, for one that a flood asked for too.
COSTLY_SHARE = 0.1  # Of a flood.
RARE_SHARE = 0.02  # Of ordinary pages.


class LaneRequests(NamedTuple):
    """Every request with a query or with a method but GET and HEAD, and these differences."""

    kept_parameters: tuple[str, ...] = ()  # A query that has no others stays out.
    kept_posts: tuple[str, ...] = ()  # Paths that stay out with any other method.
    added_paths: tuple[str, ...] = ()  # In the lane even without a query.

    @property
    def expression(self) -> str:
        """In ap_expr. It reads the request as it was sent and logged, before any rewriting."""
        names = _either((*TRACKING, *self.kept_parameters), "[a-z_]*")
        light = f"(?:GET|HEAD) [^? ]*(?:[?](?:(?:{names})(?:=[^& ]*+)?(?:&|(?= )))*+)?"
        if self.kept_posts:
            light += f"|(?!GET |HEAD )[A-Z]+ (?:{_either(self.kept_posts)})(?:[?][^ ]*)?"
        tests = [f"%{{THE_REQUEST}} !~ m#^(?:{light}) #"]
        if self.added_paths:
            tests.append(f"%{{THE_REQUEST}} =~ m#^[A-Z]+ (?:{_either(self.added_paths)})[? ]#")
        return f"({' || '.join(tests)})"

    def sentences(self) -> Iterator[str]:
        added = f", and those for {', '.join(self.added_paths)}" * bool(self.added_paths)
        yield f"The lane is a small PHP pool for anonymous requests with a query or a POST{added}."
        kept = [f"queries of only {', '.join(self.kept_parameters)}"] * bool(self.kept_parameters)
        kept += (f"POST {path}" for path in self.kept_posts)
        if kept:
            yield f"These stay out, since ordinary traffic needs them: {'; '.join(kept)}."

    def takes(self, kind: RequestKind) -> bool:
        if not kind.is_get:
            return kind.path not in self.kept_posts
        return kind.path in self.added_paths or not {*kind.parameters} <= {*self.kept_parameters}

    def keeping(self, kind: RequestKind) -> LaneRequests:
        if kind.is_get:
            names = tuple(sorted({*self.kept_parameters, *kind.parameters}))
            paths = tuple(x for x in self.added_paths if x != kind.path)
            return self._replace(kept_parameters=names, added_paths=paths)
        is_plain = _is_plain(kind.path)
        return self._replace(kept_posts=(*self.kept_posts, kind.path)) if is_plain else self


def choose_requests(
    ordinary: OrdinaryPages | None, floods: Sequence[Incident], room_per_s: float
) -> LaneRequests:
    """What visitors mostly ask for stays out, as does what would overfill the lane at a peak."""
    if ordinary is None:
        return LaneRequests()
    costly = [x for flood in floods for x in flood.pages if x.share >= COSTLY_SHARE]
    usual = {"/", *(x.path for x in ordinary.kinds if x.share >= RARE_SHARE)}
    # Where the flood had queries, they put it in the lane, and the plain page is the visitors'.
    plain = (x for x in floods if x.uncacheable_share < 1 - COSTLY_SHARE)
    paths = {x.path for flood in plain for x in flood.pages if x in costly and x.method == "GET"}
    chosen = LaneRequests(added_paths=tuple(sorted(filter(_is_plain, paths - usual))))
    flooded = {*(x.path for x in costly), *(name for x in floods for name in x.parameters)}

    def was_flooded(kind: RequestKind) -> bool:
        return not flooded.isdisjoint((kind.path, *kind.parameters))

    for kind in ordinary.kinds:
        least = FLOODED_SHARE if was_flooded(kind) else VISITORS_SHARE
        if chosen.takes(kind) and kind.visitors_share >= least:
            chosen = chosen.keeping(kind)
    for kind in sorted(ordinary.kinds, key=was_flooded):
        load_per_s = sum(x.share for x in ordinary.kinds if chosen.takes(x)) * ordinary.peak_per_s
        if chosen.takes(kind) and load_per_s > room_per_s:
            chosen = chosen.keeping(kind)
    return chosen


def _is_plain(path: str) -> bool:
    """Any other is not written into a pattern."""
    return re.fullmatch(r"/[\w/.*~-]*", path, re.A) is not None


def _either(words: Sequence[str], star: str = "[^/? ]+") -> str:
    return "|".join(word.replace(".", "[.]").replace("*", star) for word in words)
