"""How mod_proxy_balancer picks a member."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tuner.model.change import Activation, Added, Change, NewDirective, Target
from tuner.model.finding import Finding, Severity
from tuner.model.setting import Setting
from tuner.pools.proxy_workers import parameter_change
from tuner.rules.apache.serving import enable_step
from tuner.rules.base import HTTPD, Context, Results, rule
from tuner.rules.changes import apache_change

if TYPE_CHECKING:
    from tuner.pools.balancers import ProxyBalancer

METHOD = "bybusyness"
_MODULE = f"lbmethod_{METHOD}"


@rule(
    "balancer-method",
    Severity.WARNING,
    risk="Quick members get more of the requests, and so does one that answers errors at once.",
    activation="A reload.",
    sources=(HTTPD,),
)
def balancer_method(ctx: Context) -> Results:
    """Send each request to the least busy member, where some are slower than others.

    By default a balancer takes its members in turn, so a slow one gets its full share and most
    clients end up waiting for it. With `lbmethod=bybusyness` it gets only what it keeps up with.

    The stock access log shows this without durations: it is written as requests end, so slow ones
    stand after later requests for the same page. A page whose cost varies looks the same, and gains
    in the same way. Members with different `loadfactor` values are left alone, since `bybusyness`
    uses those only to break a tie. Where many requests fail, the change is risky.
    """
    if not ctx.config.has_module("proxy_balancer"):
        return
    from tuner.diagnosis.uneven import uneven_balancers

    for found in uneven_balancers(ctx.facts):
        balancer, loading, steps = found.balancer, tuple(_loading(ctx)), []
        has_module = bool(loading) or ctx.config.has_module(_MODULE)
        if not has_module:
            steps += [enable_step(ctx, _MODULE), "Run tuner again."]
        if any(x.text.lower() == "on" for x in ctx.servers.main.own("BalancerPersist")):
            steps.append("BalancerPersist keeps the old method: set it in balancer-manager too.")
        why = f"balancer://{balancer.name} takes its members in turn, yet {found.evidence}."
        if found.has_failures:
            why += " Many requests failed: check first that the quick answers are not errors."
        yield Finding(
            "A balancer gives a slow member its full share",
            why,
            (*loading, _method_change(balancer)) if has_module else (),
            evidence=(balancer.defined.directive.origin,),
            steps=(*steps, "To find the member, add %{BALANCER_WORKER_NAME}e %D to LogFormat."),
            risky=found.has_failures,
            estimate=True,
        )


def _method_change(balancer: ProxyBalancer) -> Change:
    reason = "Each request goes to the member that has the fewest."
    if balancer.method:
        return parameter_change(balancer.method, METHOD, reason)
    name = () if balancer.section else (f"balancer://{balancer.name}",)
    line = NewDirective("ProxySet", (*name, f"lbmethod={METHOD}"))
    added = Added(METHOD, (line,), after=balancer.defined.directive.order)
    current = Setting("lbmethod", effective="byrequests")
    return apache_change(balancer.defined.server, current, added, reason, balancer.section)


def _loading(ctx: Context) -> Iterator[Change]:
    """The methods are built and packaged together, so this one lies beside the one in use."""
    loads = (line.args for line in ctx.servers.main.own("LoadModule") if len(line.args) == 2)
    beside = next((path for name, path in loads if name.startswith("lbmethod_")), None)
    if beside and not ctx.config.has_module(_MODULE):
        path = posixpath.join(posixpath.dirname(beside), f"mod_{_MODULE}.so")
        load = NewDirective("LoadModule", (f"{_MODULE}_module", path))
        yield Change(
            Target("apache", "LoadModule", f"mod_{_MODULE}"),
            Added(f"mod_{_MODULE}", (NewDirective("IfModule", (f"!{_MODULE}_module",), (load,)),)),
            Setting("LoadModule"),
            f"For lbmethod={METHOD}.",
            Activation.RELOAD,
        )
