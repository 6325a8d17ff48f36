from __future__ import annotations

import os

import click

from tuner.cli.options import advice_options, directory_option, server_options
from tuner.cli.output import Exit, show, show_lines, tell
from tuner.cli.shadow_options import shadow_options, time_in
from tuner.model.options import Options
from tuner.model.selection import Selection


@click.command("optimize")
@shadow_options
@click.option("--time-limit", type=time_in("s", 10), default="5m", help="In all; 5m by default.")
@click.option("--max-p99", type=time_in("ms", 0.001), help="The latency bound, such as 250ms.")
@directory_option("--out", help="Write the files, the plan and its profile there.")
@advice_options
@server_options
def command(
    *,
    urls: tuple[str, ...],
    allow_backends: bool,
    style: str,
    time_limit: float,
    max_p99: float | None,
    out: str | None,
    options: Options,
    selection: Selection,
) -> Exit:
    """Search around the plan on a shadow copy, for the most throughput.

    It varies the workers, the pool size, keep-alive, sendfile and mmap, within the memory budget.
    Exits 3 if nothing serves the load without failures and within --max-p99.

    \b
    Example:
      sudo tuner optimize --allow-backends --concurrency 200 --out tuned /shop/
    """
    from tuner.bench.experiments.model import Workload
    from tuner.bench.experiments.optimize import check_out, optimize, save
    from tuner.bench.experiments.views.optimize import optimization_data, optimization_lines
    from tuner.model.text import printable
    from tuner.report.changes import follow_up
    from tuner.report.json_text import dumps

    if out:
        check_out(out, options)
    workload = Workload(urls, allow_backends)
    found, proposal = optimize(
        selection, options, workload, time_limit_s=time_limit, max_p99_ms=max_p99, tell=tell
    )
    plan, written = proposal.advice.plan, []
    try:
        written = [os.path.join(out, name) for name in save(found, proposal, out)] if out else []
    finally:  # Minutes of trials are not lost to a directory that cannot be written.
        if style == "json":
            show(dumps(optimization_data(found, plan, written)))
        else:
            show_lines([*optimization_lines(found, plan), *map(printable, written)])
    if out:
        tell(*follow_up(plan, proposal.patch, proposal.steps))
    elif found.profile:
        tell("With --profile, a file that holds this gives the same plan:", found.profile)
    return Exit.DONE if found.acceptable else Exit.FAILED
