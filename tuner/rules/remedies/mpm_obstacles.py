"""What keeps a server from moving to the event MPM, as far as its facts show."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tuner.model.config import Directive, at_least
from tuner.model.facts import Facts
from tuner.model.unknown import Fact, Unknown, known
from tuner.pools.fpm_routes import PoolUse, pool_uses

LAYOUTS = ("debian", "rhel")

_CHANGES_USER = "changes the whole process for each request, which only prefork allows"
_INTERPRETER = "embeds an interpreter whose code may not be thread-safe"
NEED_PREFORK = {
    **dict.fromkeys(("mpm_itk", "ruid2", "suid", "apparmor", "privileges"), _CHANGES_USER),
    **dict.fromkeys(("perl", "python", "rivet", "ruby", "tcl", "R"), _INTERPRETER),
}
# Not httpd's own, and commonly run under event.
_THREAD_SAFE = (
    r"(php\d?|systemd|security2|evasive\d*|geoip|maxminddb|xsendfile|rpaf|cloudflare|qos|fcgid"
    r"|wsgi|jk|pagespeed|passenger|auth_openidc|dav_svn|authz_svn)_module"
)
_FIRST_VERSION = (2, 4, 26)  # With ProxyFCGISetEnvIf, and <If> inside other sections.


def is_done(facts: Facts) -> bool:
    config = facts.apache.config
    return known(config.mpm) not in ("prefork", "worker") and not config.has_mod_php


def can_move(facts: Facts) -> bool:
    """Whether anybody could, by hand if need be."""
    config = facts.apache.config
    movable = known(config.mpm) in ("prefork", "worker") and at_least(config.version, (2, 4))
    return movable and not config.has_module(*NEED_PREFORK)


def obstacles(facts: Facts) -> Iterator[str]:
    config, layout = facts.apache.config, facts.apache.layout
    for name, cause in NEED_PREFORK.items():
        if config.has_module(name):
            place = "".join(f"{line.origin}: " for line in loading(facts, name)[:1])
            yield f"{place}{name if name.startswith('mpm') else f'mod_{name}'} {cause}"
    if layout.panel:
        yield f"{layout.panel} writes this configuration: choose PHP-FPM and event there"
    elif layout.name not in LAYOUTS:
        yield "tuner moves only Debian's and RHEL's layouts; docs/php-fpm.md has the steps"
    elif not at_least(config.version, _FIRST_VERSION if config.has_mod_php else (2, 4)):
        yield f"it needs Apache {'.'.join(map(str, _FIRST_VERSION))} or later"
    elif config.mpm_assumed or isinstance(config.mpm, Unknown):
        yield "no file says which MPM is loaded"
    elif config.has_mod_php and isinstance(use := successor(facts), Unknown):
        yield use.reason
    yield from (f"{gap.origin}: {gap.reason}" for gap in config.gaps[:1])


def successor(facts: Facts) -> Fact[PoolUse]:
    """The packaged pool of the PHP-FPM that belongs with mod_php."""
    name = _fpm_name(facts)
    if name is None:
        return Unknown("mod_php is not the distribution's, so no PHP-FPM is known to match it")
    fpm = next((x for x in facts.fpms if x.name == name), None)
    if fpm is None:
        manager = "apt-get" if facts.apache.layout.name == "debian" else "dnf"
        return Unknown(f"the package {name} is not installed; run `{manager} install {name}`")
    if isinstance(fpm.pools, Unknown):
        return Unknown(str(fpm.pools))
    uses = (x for x in pool_uses(facts) if x.fpm is fpm and x.pool.name == "www")
    return next(uses, Unknown(f"{fpm.main_file} has no pool www, which is the one that tuner uses"))


def doubtful_modules(facts: Facts) -> list[str]:
    from tuner.httpd.semantics.standard import DIRECTIVES

    others = (x for x in facts.apache.config.modules if x not in DIRECTIVES)
    return [f"mod_{x.removesuffix('_module')}" for x in others if not re.fullmatch(_THREAD_SAFE, x)]


def loading(facts: Facts, name: str) -> list[Directive]:
    """The LoadModule lines of the modules whose short names match this pattern."""
    lines = facts.servers.main.own("LoadModule")
    return [x for x in lines if len(x.args) == 2 and re.fullmatch(f"{name}_module", x.args[0])]


def _fpm_name(facts: Facts) -> str | None:
    library = "".join(line.args[1] for line in loading(facts, r"php\d?")[:1])
    if facts.apache.layout.name == "debian":
        found = re.fullmatch(r"/usr/lib/apache2/modules/libphp(\d\.\d+)\.so", library, re.A)
        return f"php{found[1]}-fpm" if found else None
    if found := re.search(r"/libphp(\d\d)\.so$", library, re.A):
        return f"php{found[1]}-php-fpm"
    return "php-fpm" if re.search(r"modules/libphp\d?(-zts)?\.so$", library) else None
