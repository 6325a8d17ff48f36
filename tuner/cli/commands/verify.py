from __future__ import annotations

import click

from tuner.cli.options import advice_options, file_option, server_options
from tuner.cli.output import Exit, show, show_lines, tell
from tuner.cli.shadow_options import shadow_options, time_in
from tuner.model.options import Options
from tuner.model.selection import Selection

WARM_UP_S, LONGEST_WARM_UP_S = 2.0, 15.0


@click.command("verify")
@shadow_options
@file_option("--plan", help="Verify the plan that `generate` or `optimize` saved.")
@click.option(
    "--trials", type=click.IntRange(2, 1000), default=6, metavar="N", help="Of each; 6 by default."
)
@click.option("--duration", type=time_in("s", 0.2), default="3", help="Of a trial; 3s by default.")
@click.option(
    "--warm-up", type=time_in("s", 0), help="Before each; 2s by default, more on prefork."
)
@click.option("--always", is_flag=True, help="Run even if both sides are alike, to see the noise.")
@advice_options
@server_options
def command(
    *,
    urls: tuple[str, ...],
    allow_backends: bool,
    style: str,
    plan: str | None,
    trials: int,
    duration: float,
    warm_up: float | None,
    always: bool,
    options: Options,
    selection: Selection,
) -> Exit:
    """Run current against recommended on a shadow copy, which listens on loopback only.

    Without a URL, it takes the busiest paths in the access log. --concurrency is also the number
    of clients. Exits 3 if the plan is worse, or changes a response.

    \b
    Examples:
      sudo tuner verify /index.html
      sudo tuner verify --allow-backends --concurrency 200 https://example.org/
    """
    from tuner.bench.experiments.model import TrialTiming, Workload
    from tuner.bench.experiments.verify import verify
    from tuner.bench.experiments.views.verify import verification_data, verification_lines
    from tuner.report.json_text import dumps

    found = verify(
        selection,
        options,
        Workload(urls, allow_backends),
        TrialTiming(duration, WARM_UP_S if warm_up is None else warm_up),
        longest_warm_up_s=LONGEST_WARM_UP_S if warm_up is None else warm_up,
        pairs=trials,
        plan_file=plan,
        always=always,
        tell=tell,
    )
    if style == "json":
        show(dumps(verification_data(found)))
    else:
        show_lines(verification_lines(found))
    return Exit.FAILED if found.failed else Exit.DONE
