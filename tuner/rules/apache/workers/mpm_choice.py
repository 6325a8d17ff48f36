"""Which MPM to run, and how to get there."""

from __future__ import annotations

import re
import shlex

from tuner.model.apache import State
from tuner.model.config import at_least
from tuner.model.control import apache_restart_line, ends_with_apache, fpm_line, fpm_reload
from tuner.model.finding import Finding, Severity
from tuner.model.setting import Origin
from tuner.model.unknown import Unknown, known, need
from tuner.rules.apache.serving import htaccess_lines, wants_more
from tuner.rules.base import BOOK, HEANET, HTTPD, PHP, Context, Results, rule

# These change user for each request, or embed an interpreter that PHP-FPM does not replace.
NEED_PREFORK = ("mpm_itk", "ruid2", "perl", "python", "rivet")
_PHP_LINES = ("php_value", "php_flag", "php_admin_value", "php_admin_flag")


@rule(
    "mpm-choice",
    Severity.INFO,
    risk="Under PHP-FPM, php_value lines stop working, and PHP reads another php.ini.",
    activation="A stop and start. A reload across a change of MPM kills the server.",
    sources=(BOOK, HEANET, HTTPD),
)
def mpm_choice(ctx: Context) -> Results:
    """Prefer the event MPM, with PHP in PHP-FPM.

    Prefork spends a process on every connection, idle ones too, and with mod_php each of them holds
    an interpreter even to send an image. Worker spends a thread. Event parks idle connections
    without either. The gain is in memory and in connections held, not in the speed of one page.

    tuner never makes this move itself. With `--risky`, `--profile` or `--concurrency` it lists the
    steps for this host, in an order that never serves PHP source as text. It says nothing where a
    module needs prefork (mpm-itk, ruid2, mod_perl, mod_python), or on 2.2, where event is
    experimental.
    """
    mpm = need(ctx.config.mpm)
    if not can_move(ctx) or ctx.config.mpm_assumed or (mpm == "worker" and ctx.config.has_mod_php):
        return
    title = "Event with PHP-FPM needs less memory"
    why = "Under prefork every connection, idle or not, holds a process with PHP in it."
    if not ctx.config.has_mod_php:
        title = f"Event holds more connections than {mpm}"
        unit = "process" if mpm == "prefork" else "thread"
        why = f"Under {mpm} every connection, idle or not, holds a {unit}."
    if wants_more(ctx):
        yield Finding(title, why, (), php_lines(ctx), steps_to_event(ctx), risky=True)
    elif mpm == "prefork":
        yield Finding(
            title, "Each idle client holds a process. --risky lists the steps.", risky=True
        )


@rule(
    "php-thread-safety",
    Severity.CRITICAL,
    risk="Under PHP-FPM, php_value lines stop working, and PHP reads another php.ini.",
    activation="A stop and start.",
    sources=(BOOK, PHP),
)
def php_thread_safety(ctx: Context) -> Results:
    """Find a mod_php that cannot run under a threaded MPM.

    Distributions build mod_php without thread safety, and it then stops httpd from starting under
    worker or event. tuner reads the module's file to tell which build it is.
    """
    config, apache = ctx.config, ctx.facts.apache
    if not config.has_mod_php or config.mpm_assumed or need(config.mpm) not in ("worker", "event"):
        return
    safe = need(ctx.facts.content).php_is_thread_safe
    if isinstance(safe, Unknown) and apache.layout.name == "debian" and _php_version(ctx):
        safe = False  # Only the distribution's builds have the version in their name.
    if not need(safe):
        when = "its next start" if apache.state is State.RUNNING else "start"
        yield Finding(
            f"This mod_php cannot run under the {config.mpm} MPM",
            f"It was built without thread safety, so httpd fails at {when}. Go back to prefork, or"
            " move PHP out of Apache as follows.",
            evidence=(*_loads(ctx, r"php\d?_module"), *php_lines(ctx)),
            steps=steps_to_event(ctx),
            risky=True,
        )


def can_move(ctx: Context) -> bool:
    config = ctx.config
    movable = known(config.mpm) in ("prefork", "worker") and at_least(config.version, (2, 4))
    return movable and not config.has_module(*NEED_PREFORK)


def php_lines(ctx: Context) -> tuple[Origin, ...]:
    """The lines that only mod_php understands."""
    lines = [found.directive for found in ctx.servers.find(*_PHP_LINES)]
    lines += [line for line in htaccess_lines(ctx) if line.name in _PHP_LINES]
    return tuple(line.origin for line in lines) if ctx.config.has_mod_php else ()


def steps_to_event(ctx: Context) -> tuple[str, ...]:
    layout = ctx.facts.apache.layout
    if layout.panel:
        php = "move every site to PHP-FPM, then " * ctx.config.has_mod_php
        return (f"In {layout.panel}, {php}choose the event MPM.",)
    steps = _php_steps(ctx) if ctx.config.has_mod_php else []
    if ctx.config.mpm != "event":
        steps.append(_switch_step(ctx))
    return (
        *steps,
        f"Test, then stop and start (a reload is not enough){_restart(ctx)}.",
        "Run tuner again, to size the new MPM" + " and the pool" * ctx.config.has_mod_php + ".",
    )


def _php_steps(ctx: Context) -> list[str]:
    layout, version = ctx.facts.apache.layout.name, _php_version(ctx)
    settings = (
        "Carry your php.ini changes over to PHP-FPM's, and move php_value and php_flag lines to"
        " the pool or .user.ini. Where a line turns the engine off, deny PHP files instead."
    )
    if layout == "debian" and version:
        fpm = f"php{version}-fpm"
        installed = any(each.name == fpm and each.binary for each in ctx.facts.fpms)
        return [
            *([] if installed else [f"Install PHP-FPM: `apt-get install {fpm}`."]),
            settings,
            _fpm_step(ctx, fpm),
            f"Send PHP to it: `a2enmod proxy_fcgi setenvif && a2enconf {fpm}`.",
            f"Unload mod_php: `a2dismod php{version}`.",
        ]
    start = "Install and start PHP-FPM, with the same PHP version and extensions."
    if layout == "rhel":
        start = (
            "Install and start PHP-FPM: `yum install php-fpm && systemctl enable --now php-fpm`."
        )
    loads = " and ".join(map(str, _loads(ctx, r"php\d?_module")))
    return [
        start,
        settings,
        "Load mod_proxy and mod_proxy_fcgi, and replace PHP's handler with SetHandler"
        ' "proxy:unix:SOCKET|fcgi://localhost", where SOCKET is the pool\'s listen path.',
        f"Comment out the LoadModule line of PHP{f' at {loads}' if loads else ''}.",
    ]


def _switch_step(ctx: Context) -> str:
    layout, mpm = ctx.facts.apache.layout.name, ctx.config.mpm
    if layout == "debian":
        return f"Switch the MPM: `a2dismod mpm_{mpm} && a2enmod mpm_event`."
    if layout == "suse":
        return 'Install apache2-event, and set APACHE_MPM="event" in /etc/sysconfig/apache2.'
    if layout == "gentoo":
        return 'Rebuild www-servers/apache with APACHE2_MPMS="event".'
    if loads := _loads(ctx, f"mpm_{mpm}_module"):
        return f"At {loads[0]}, load mpm_event_module from mod_mpm_event.so instead."
    return f"This httpd has {mpm} built in: install a build with the event MPM."


def _restart(ctx: Context) -> str:
    if ends_with_apache(ctx.facts):
        return ", by restarting the container"
    line = apache_restart_line(ctx.facts)
    return f": `{line}`" if line else ""


def _fpm_step(ctx: Context, name: str) -> str:
    fpm = next((x for x in ctx.facts.fpms if x.name == name), None)
    if fpm and known(fpm.service):
        line = fpm_line(fpm, fpm_reload(ctx.facts, fpm))
        return f"Reload PHP-FPM, which cuts its requests short{f': `{line}`' if line else ''}."
    by_systemd = known(ctx.facts.system.systemd)
    command = ("systemctl", "restart", name) if by_systemd else ("service", name, "restart")
    return f"Start PHP-FPM: `{shlex.join(command)}`."


def _loads(ctx: Context, identifier: str) -> tuple[Origin, ...]:
    lines = ctx.servers.main.own("LoadModule")
    return tuple(x.origin for x in lines if x.args and re.fullmatch(identifier, x.args[0]))


def _php_version(ctx: Context) -> str | None:
    files = " ".join(line.text for line in ctx.servers.main.own("LoadModule"))
    found = re.search(r"/usr/lib/apache2/modules/libphp(\d\.\d+)\.so", files, re.A)
    return found[1] if found else None
