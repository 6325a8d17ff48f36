"""The facts for a person: what `tuner probe` shows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from statistics import median

from tuner.model.facts import Facts
from tuner.model.php import Fpm
from tuner.model.process import ProcessMemory, Service
from tuner.model.setting import Setting
from tuner.model.text import WIDTH, printable, wrap
from tuner.model.units import counted, format_size
from tuner.model.unknown import Fact, Unknown, known
from tuner.report.colour import BOLD, DIM, paint
from tuner.report.summary import fact_text
from tuner.report.table import table_lines

Rows = Iterator[tuple[str, str]]

_LABEL_WIDTH = 16
MOST_POOLS = 20
_SYSCTLS = (
    *("net.core.somaxconn", "net.ipv4.tcp_max_syn_backlog", "net.ipv4.tcp_syncookies"),
    *("net.ipv4.ip_local_port_range", "fs.file-max", "fs.nr_open", "vm.swappiness"),
    *("vm.min_free_kbytes", "vm.vfs_cache_pressure", "vm.vfs_cache_pressure_denom"),
    "vm.overcommit_memory",
)


def inventory(facts: Facts) -> str:
    blocks = [
        _block("Machine", _machine(facts)),
        _block("Apache", _apache(facts)),
        list(_settings(facts)),
        *(_block(fpm.name, _fpm(fpm)) for fpm in facts.fpms),
        _block("Other large processes", _neighbours(facts)),
        _block("Kernel", _sysctls(facts), label_width=31),
        _block("Filesystems", _mounts(facts)),
        _block("Could not read", (("", str(each)) for each in facts.unread), label_width=0),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _block(
    title: str, rows: Iterable[tuple[str, str]], label_width: int = _LABEL_WIDTH
) -> list[str]:
    lines = []
    for label, text in rows:
        lead = f"  {printable(label) + ' ' * bool(label):{label_width}}"
        if len(lead) > WIDTH // 2:
            lines += wrap(label, "  ")
            lead = " " * (label_width + 2)
        lines += wrap(text, lead, " " * (max(label_width, 2) + 2))
    return [paint(printable(title), BOLD), *lines] if lines else []


def _size(fact: Fact[int]) -> str:
    return fact_text(fact) if isinstance(fact, Unknown) else format_size(fact)


def _machine(facts: Facts) -> Rows:
    system, swap = facts.system, facts.system.swap
    kernel = known(system.kernel)
    yield "System", (system.distribution or system.os) + (f", kernel {kernel}" if kernel else "")
    yield "CPUs", fact_text(system.cpus)
    yield "RAM", _size(system.memory_bytes)
    if isinstance(swap, Unknown) or not swap.total_bytes:
        yield "Swap", fact_text(swap) if isinstance(swap, Unknown) else "none"
    else:
        used = f"{format_size(swap.used_bytes)} of {format_size(swap.total_bytes)} used"
        yield "Swap", used + ", compressed" * swap.compressed
    if system.container:
        yield "Container", system.container


def _apache(facts: Facts) -> Rows:
    apache, config = facts.apache, facts.apache.config
    pid = f", PID {apache.service.parent.pid}" if apache.service else ""
    yield "State", apache.state.value + pid
    yield "Version", ".".join(map(str, config.version)) + " (assumed)" * apache.version_assumed
    yield "Layout", apache.layout.title
    yield "MPM", fact_text(config.mpm) + " (assumed)" * config.mpm_assumed
    hosts = counted(len(facts.servers.vhosts), "virtual host")
    yield "Configuration", f"{config.main_file}: {counted(len(config.files), 'file')}, {hosts}"
    yield "Modules", " ".join(sorted(name.removesuffix("_module") for name in config.modules))
    if apache.service:
        yield "Workers", _workers(apache.service.children)
        yield from _limits(apache.service)
    if source := known(apache.open_files):
        yield "At next start", f"{fact_text(source.setting.effective)} open files ({source.set_by})"
    if apache.front_proxy:
        yield "Behind", apache.front_proxy
    if apache.changed_since_start:
        yield "Restart pending", ", ".join(apache.changed_since_start[:MOST_POOLS])
    for other in apache.others:
        where = ", in a container" * other.in_container
        yield "Also running", f"--pid {other.pid}: {other.main_file or other.binary}{where}"
    for problem in config.problems[:MOST_POOLS]:
        yield "Refused" if problem.fatal else "Warning", f"{problem.origin}: {problem.cause}"


def _workers(workers: tuple[ProcessMemory, ...]) -> str:
    if not workers:
        return "none running"
    private = [size for size in (known(x.private_bytes) for x in workers) if size is not None]
    sizes, kind = (
        (private, "private") if private else ([x.anon_bytes for x in workers], "anonymous")
    )
    peak = max(worker.peak_rss_bytes for worker in workers)
    return (
        f"{counted(len(workers), 'process', 'processes')}; {kind} memory {format_size(min(sizes))}"
        f" to {format_size(max(sizes))}, median {format_size(median(sizes))};"
        f" highest RSS {format_size(peak)}"
    )


def _limits(service: Service) -> Rows:
    limits, cgroup = service.limits, service.cgroup
    if isinstance(limits, Unknown):
        yield "Limits", fact_text(limits)
    else:
        files, processes = (x or "unlimited" for x in (limits.open_files, limits.processes))
        yield "Limits", f"{files} open files, {processes} processes"
    if isinstance(cgroup, Unknown) or cgroup is None:
        yield "cgroup", fact_text(cgroup)
        return
    memory = min((limit.value for limit in cgroup.memory_limits), default=None)
    parts = [
        f"memory {'unlimited' if memory is None else format_size(memory)}",
        f"CPUs {cgroup.cpus:g}" if cgroup.cpus else "CPUs unlimited",
        f"tasks {cgroup.tasks.value if cgroup.tasks else 'unlimited'}",
    ]
    yield "cgroup", f"v{cgroup.version} {cgroup.path}: {', '.join(parts)}"


def _cell(fact: object) -> str:
    return "unknown" if isinstance(fact, Unknown) else printable(str(fact or "-"))


def _settings(facts: Facts) -> Iterator[str]:
    settings = facts.servers.tunables()
    rows = [("Settings", "written", "effective", "running")]
    for name, setting in settings.items():
        running = facts.apache.running.get(name)
        pending = running is not None and running != setting.effective
        cut = name == "ListenBacklog" and running == facts.sysctls.running("net.core.somaxconn")
        note = "" if not pending else " (cut by somaxconn)" if cut else " (restart pending)"
        cells = (_cell(setting.value), _cell(setting.effective), _cell(running) + note)
        rows.append((f"  {name}", *cells))
    header, *lines = table_lines(rows, indent="")
    yield paint(header, BOLD)
    for line, setting in zip(lines, settings.values()):
        yield line
        yield from (paint(origin, DIM) for origin in _origins(setting))


def _origins(setting: Setting) -> Iterator[str]:
    if setting.origin:
        yield from wrap(str(setting.origin), "    ", whole_words=True)
    for lost in setting.shadows:
        yield from wrap(f"shadows {lost.value} at {lost.origin}", "    ", whole_words=True)


def _fpm(fpm: Fpm) -> Rows:
    service = known(fpm.service)
    state = "unknown" if isinstance(fpm.service, Unknown) else "stopped"
    yield "State", f"running, PID {service.parent.pid}" if service else state
    yield "Configuration", fpm.main_file
    if service:
        yield from _limits(service)
    if isinstance(fpm.pools, Unknown):
        yield "Pools", fact_text(fpm.pools)
        return
    for pool in fpm.pools[:MOST_POOLS]:
        mode, limit = pool.setting("pm"), pool.setting("pm.max_children")
        size = f"{_cell(mode.effective)}, at most {_cell(limit.effective)} ({limit.origin})"
        yield f"Pool {pool.name}", size + (f"; {_workers(pool.workers)}" if service else "")
    if more := len(fpm.pools[MOST_POOLS:]):
        yield "", f"and {counted(more, 'more pool')}"


def _neighbours(facts: Facts) -> Rows:
    for each in known(facts.neighbours) or ():
        configured = known(each.configured_bytes)
        growth = (
            f"; may grow to {format_size(configured)} ({each.configured_by})" if configured else ""
        )
        used = f"uses {format_size(each.used_bytes)}" if each.running else "not seen running"
        yield each.name, used + growth


def _sysctls(facts: Facts) -> Rows:
    sysctls = facts.sysctls
    own = [
        k for k, x in sysctls.persisted.items() if x.origin and x.origin.file.startswith("/etc/")
    ]
    for key in dict.fromkeys((*_SYSCTLS, *own)):
        live, persisted = known(sysctls.running(key)), sysctls.persisted.get(key)
        parts = [f"{live} now"] if live else []
        if persisted:
            parts.append(f"{_cell(persisted.value)} in {persisted.origin}")
        if parts:
            yield key, "; ".join(parts)


def _mounts(facts: Facts) -> Rows:
    for mount in known(facts.mounts) or ():
        options = known(mount.options) or (mount.fstab.options if mount.fstab else ())
        holds = (
            counted(len(mount.document_roots), "document root"),
            counted(len(mount.logs), "log"),
        )
        yield mount.target, f"{mount.type} {','.join(options)}: {' and '.join(holds)}"
