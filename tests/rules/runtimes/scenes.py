"""Made-up peaks of mod_wsgi, mod_fcgid and Passenger, for the `server` fixture."""

from dataclasses import replace

from tests.diagnosis.scenes import NOW, logged, traffic
from tests.support.advice import worker
from tuner.model.applications import Application
from tuner.model.evidence import Effort
from tuner.model.traffic import BusyMinute

RATE, SECONDS = 100, 60


def application(key, processes, mib=40, threads=1, cpus=0.05, used=None, **more):
    """It kept `cpus` busy for the minute, in `used` threads of each process."""
    used = threads if used is None else used
    each_s = cpus * SECONDS / (processes * max(1, used))
    times = ((each_s,) * used + (0.0001,) * (threads - used),) * processes
    children = tuple(replace(worker(mib), pid=10 + n, started_at=1) for n in range(processes))
    return Application(key, children, (), Effort(cpus * SECONDS), times, **{"programs": 1, **more})


def peak(*applications, hits=(), rate=RATE):
    """A minute of pages that has just ended."""
    daemons_s = sum(x.effort.cpu_s for x in applications if x.key.startswith("wsgi/"))
    requests = traffic(rate, SECONDS)
    with_logs = logged(*hits, requests=requests, apache=Effort(0.5 + daemons_s), backlog=511)

    def alter(facts):
        facts = with_logs(facts)
        minute = BusyMinute(NOW - SECONDS, (rate,) * SECONDS, (rate,) * SECONDS)
        evidence = replace(facts.evidence, logs=replace(facts.evidence.logs, peak=minute))
        return replace(facts, applications=applications, evidence=evidence)

    return alter
