"""The names by which a code host knows a server's files."""

from __future__ import annotations

import os
from collections.abc import Callable

from tuner.host.live import LiveHost
from tuner.model.checkout import Checkout, is_within
from tuner.probe.checkout.placing import repository_of
from tuner.probe.subject import Subject


def namer(subject: Subject) -> Callable[[str], str]:
    """From the top of the repository, else from the current directory, else from --root."""
    host, config, root = subject.host, subject.facts.apache.config, subject.selection.root
    links, checkout = dict(config.flattened_links), subject.facts.checkout
    prefix = os.path.realpath(root).rstrip("/") if root and not checkout else ""

    def local(path: str) -> str:
        path = links.get(path, path)
        return prefix + (
            host.real_path(path) if host else checkout.local(path) if checkout else path
        )

    main, here = local(config.main_file), os.getcwd()
    top = checkout.top if checkout and checkout.top != "/" else None
    top = top or (repository_of(LiveHost(), main) if host else checkout.top if checkout else None)
    names = Checkout(top or (here if is_within(main, here) else prefix or "/"), main)
    return lambda path: names.name(local(path))
