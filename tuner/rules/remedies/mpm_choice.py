"""The move to the event MPM, with PHP in PHP-FPM."""

from __future__ import annotations

from tuner.diagnosis.peak import MEMORY
from tuner.diagnosis.traffic import recent_traffic
from tuner.model.apache import State
from tuner.model.diagnosis import Prediction
from tuner.model.finding import Finding, Severity
from tuner.model.move import MOVE_RULE
from tuner.model.php import VALUE_DIRECTIVES
from tuner.model.setting import Origin
from tuner.model.unknown import Unknown, need
from tuner.pools.fpm_routes import uses_fastcgi
from tuner.rules.apache.serving import htaccess_lines, is_behind_proxy, is_files_only, wants_more
from tuner.rules.base import BOOK, HEANET, HTTPD, PHP, Context, Results, rule
from tuner.rules.remedies.mpm_obstacles import LAYOUTS, can_move, is_done, loading, obstacles
from tuner.sizing.demand import Demand
from tuner.sizing.idle_clients import NOTABLE_SHARE

SHOWN_OBSTACLES = 10

_OUTAGE = "Apache stops and starts once."
_PRICE = (
    f"{_OUTAGE} PHP is then a service of its own, with its own php.ini, and a php_value line that"
    " is added to an .htaccess file later gives status 500."
)


@rule(
    MOVE_RULE,
    Severity.INFO,
    risk="PHP's settings move to other files, and Apache no longer accepts php_value lines.",
    activation="A start or reload of PHP-FPM, then a stop and start of Apache.",
    sources=(BOOK, HEANET, HTTPD, PHP),
    is_remedy=True,
)
def mpm_choice(ctx: Context) -> Results:
    """Move from prefork and mod_php to the event MPM and PHP-FPM.

    Prefork spends a process on every connection, idle ones too, and with mod_php each of them holds
    an interpreter even to send an image. Worker spends a thread. Event parks idle connections
    without either. The gain is in memory and in visitors served, not in the speed of one page.

    It is offered where idle connections held a quarter of the workers at a peak, or memory ran out
    while most requests were for files; for a copy of the files of a PHP site on prefork; and with
    `--risky`, `--profile` or `--concurrency`.

    `--with mpm-choice` makes the move, in Debian's or RHEL's layout. It carries over php.ini, the
    extensions, each php_value and php_admin_value, and `engine off`; starts the pool; and sizes it
    and Apache. `apply` then compares PHP's settings in each directory with those from before.
    Where something cannot be carried, such as mpm-itk, it names the line and changes nothing.
    """
    before = ctx.demand.before or ctx.demand
    facts, config, move = before.facts, before.facts.apache.config, ctx.move
    is_named = MOVE_RULE in ctx.options.remedies
    need(config.mpm)
    if is_done(facts) or not (is_named or can_move(facts)):
        return
    seen = _evidence(before)
    is_plain = config.mpm == "prefork" and is_files_only(ctx) and _serves_browsers_php(ctx)
    is_offered = seen or is_plain or wants_more(ctx)
    if facts.checkout and facts.checkout.base and facts.checkout.base.is_php:
        is_offered = False  # That image has no PHP-FPM to move to.
    if not (is_named or (is_offered and not config.mpm_assumed)):
        return
    title = "Event with PHP-FPM holds more visitors in less memory"
    why = f"Under {config.mpm} every connection, idle or not, holds a worker with PHP in it."
    if not config.has_mod_php:
        title = f"Event holds more connections than {config.mpm}"
        unit = "process" if config.mpm == "prefork" else "thread"
        why = f"Under {config.mpm} every connection, idle or not, holds a {unit}."
    prediction = _on_event(before) if seen else None
    gain = prediction.gain if prediction else 1
    if prediction and round(gain, 1) > 1:
        seen += f" With event, such a peak should get {prediction.range_text} requests a second."
    found = move.obstacles if move else tuple(obstacles(facts))
    if move and not is_named:
        found = found[:1]
    elif found and not is_named and is_files_only(ctx) and facts.apache.layout.name in LAYOUTS:
        found = ("a copy does not show all that it needs, so run tuner on the host",)
    if is_named and not (move or found):
        found = ("it needs the host's own files, which a snapshot does not have",)
    if is_named and ctx.options.sites and ctx.options.remedies == (MOVE_RULE,):
        found = ("the MPM is the whole server's, so --site cannot narrow it",)
    more = len(found[SHOWN_OBSTACLES:])
    yield Finding(
        title,
        f"{why} {seen}".strip(),
        move.changes if move else (),
        gain=max(1, gain),
        prediction=prediction,
        estimate=gain > 1 and not is_named,
        price=_PRICE if config.has_mod_php else _OUTAGE,
        obstacle="; ".join((*found[:SHOWN_OBSTACLES], *[f"and {more} more"] * bool(more))),
    )


def _on_event(demand: Demand) -> Prediction | None:
    from tuner.sizing.moved import predict_on_event

    return predict_on_event(demand)


def _serves_browsers_php(ctx: Context) -> bool:
    """A proxy in front holds the idle connections itself, and so leaves less to gain."""
    return (ctx.config.has_mod_php or uses_fastcgi(ctx.facts)) and not is_behind_proxy(ctx)


def _evidence(demand: Demand) -> str:
    observed, traffic = demand.observed, recent_traffic(demand.facts)
    front = observed.lead.front if observed.lead else None
    if front and front.idle > front.busy * NOTABLE_SHARE:
        held = f"about {round(front.idle)} of" if round(front.idle) < front.limit else "nearly all"
        return f"At the peak, idle ones held {held} {front.limit} workers."
    is_large = demand.facts.apache.config.has_mod_php
    if is_large and observed.bottleneck == MEMORY and traffic and traffic.dynamic_share * 2 < 1:
        return (
            f"Memory ran out, while {1 - traffic.dynamic_share:.0%} of the requests were for files."
        )
    return ""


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
    safe, loads = need(ctx.facts.content).php_is_thread_safe, loading(ctx.facts, r"php\d?")
    # Only the distribution's builds have the version in their name.
    is_debians = any(x.args[1].startswith("/usr/lib/apache2/modules/libphp") for x in loads)
    if isinstance(safe, Unknown) and apache.layout.name == "debian" and is_debians:
        safe = False
    if not need(safe):
        when = "its next start" if apache.state is State.RUNNING else "start"
        yield Finding(
            f"This mod_php cannot run under the {config.mpm} MPM",
            f"It was built without thread safety, so httpd fails at {when}. Go back to prefork, or"
            " move PHP out of Apache.",
            evidence=(*(line.origin for line in loads), *php_lines(ctx)),
            steps=(move_step(ctx),),
            risky=True,
        )


def move_step(ctx: Context) -> str:
    """For a finding that the move would mend."""
    what = "Move to the event MPM" + " and PHP-FPM" * ctx.config.has_mod_php
    if obstacle := next(obstacles(ctx.facts), ""):
        return f"{what}. `--with {MOVE_RULE}` cannot yet, since {obstacle}."
    return f"{what}: add `--with {MOVE_RULE}` to `tuner diff` or `tuner apply`."


def php_lines(ctx: Context) -> tuple[Origin, ...]:
    """The lines that only mod_php understands."""
    lines = [found.directive for found in ctx.servers.find(*VALUE_DIRECTIVES)]
    lines += [line for line in htaccess_lines(ctx) if line.name in VALUE_DIRECTIVES]
    return tuple(line.origin for line in lines) if ctx.config.has_mod_php else ()
