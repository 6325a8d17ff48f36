"""What the evidence shows that no worker limit can mend: CPU, memory and slow pages."""

from __future__ import annotations

from tuner.diagnosis.diagnosis import past_kills
from tuner.diagnosis.hits import recent_hits
from tuner.diagnosis.peak import APPLICATION, CPU, MEMORY
from tuner.diagnosis.sentences import NOTABLE_STEAL_SHARE
from tuner.diagnosis.slow import slow_pages, slow_pages_text
from tuner.model.finding import Finding, Severity
from tuner.model.units import counted
from tuner.model.unknown import known
from tuner.rules.base import BOOK, EC2_STUDY, LINUX, Context, Results, rule

_NO_RISK = "None: it changes nothing."
_NOTHING = "Nothing to activate."


@rule("cpu-bound", Severity.WARNING, risk=_NO_RISK, activation=_NOTHING, sources=(BOOK, EC2_STUDY))
def cpu_bound(ctx: Context) -> Results:
    """Say when the CPU is the limit, so that more workers would not help.

    Once every CPU is busy, a further worker only shares one: throughput stays the same and each
    request takes longer. While the evidence says so, tuner raises no worker limit and no pool,
    whatever `--concurrency` or the profile asks for.
    """
    observed = ctx.demand.observed
    if observed.bottleneck != CPU or past_kills(ctx.facts, known(ctx.budget)):
        return
    step = "Make the busiest pages cheaper or cache them, or give the server more CPU."
    cpu = observed.lead.cpu if observed.lead else None
    if cpu and (cpu.server + cpu.database) * 2 < cpu.allowed and not cpu.is_throttled:
        step = "Find with `top` what else uses the CPUs, and limit or move it; or add CPUs."
        if cpu.stolen_share >= NOTABLE_STEAL_SHARE:
            step = "Ask the provider why the hypervisor holds the CPUs back, or move the server."
    yield Finding(
        "Requests wait for a CPU",
        "More workers would only share the same CPUs, so tuner raises no limit.",
        steps=(step,),
    )


@rule("out-of-memory", Severity.CRITICAL, risk=_NO_RISK, activation=_NOTHING, sources=(LINUX,))
def out_of_memory(ctx: Context) -> Results:
    """Report OOM kills and swapping that the memory budget does not explain.

    Where the worker limits do not fit in memory, `mpm-sizing` and `fpm-sizing` lower them and
    this rule says nothing. It speaks when memory ran out although typical workers fit: then a few
    heavy pages, or something else on the host, took the rest. tuner raises no limit meanwhile.
    """
    observed, budget = ctx.demand.observed, known(ctx.budget)
    if budget and (
        budget.exhausted or any(x.workers < x.consumer.current for x in budget.allocations)
    ):
        return
    if observed.bottleneck == MEMORY:
        yield Finding(
            "Memory ran out",
            f"{observed.sentence} Workers of the usual size do not account for it.",
            steps=(
                "Find what grew: `journalctl -k -g 'Killed process'` gives each victim's size.",
                "If it was a worker, set php_worker_size in a profile to that size.",
            ),
            severity=None if observed.killed else Severity.WARNING,
        )
    elif killed := sum(hit.count_since_change for hit in recent_hits(ctx.facts, "fpm-killed")):
        yield Finding(
            "PHP-FPM children were killed",
            f"{counted(killed, 'child', 'children')} ended on SIGKILL, which is how the kernel"
            " ends a process when memory runs out.",
            steps=("Look for them in `journalctl -k -g 'Killed process'`.",),
            severity=Severity.WARNING,
        )


@rule("slow-pages", Severity.INFO, risk=_NO_RISK, activation=_NOTHING, sources=(BOOK,))
def slow_application(ctx: Context) -> Results:
    """Name the pages that are slow while the server has workers to spare.

    A dynamic page that takes a second on average, with no queue before it, spends that time in
    the application or in what the application calls. No Apache setting shortens it. The rule needs
    an access log with durations, such as `%D`.
    """
    if ctx.demand.observed.bottleneck == APPLICATION:
        yield Finding(
            "Pages are slow although nothing queues",
            f"No limit was reached, yet {slow_pages_text(slow_pages(ctx.facts))}.",
            steps=(
                "Profile the slowest pages, which `tuner logs` lists. PHP-FPM's"
                " request_slowlog_timeout logs where they wait.",
            ),
        )
