"""From the real server, with or without a patch, to the blueprint of its shadow."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tuner.bench.shadow import apache, fence
from tuner.bench.shadow import limits as shadow_limits
from tuner.bench.shadow.flatten import flatten, walk
from tuner.bench.shadow.fpm import Addresses, FpmCopy
from tuner.bench.shadow.model import Blueprint, GroupLimits, Program, RequestedSite
from tuner.bench.shadow.paths import ShadowPaths
from tuner.bench.shadow.site import answering_hosts, leads_to_real_server
from tuner.host.base import SYSTEM_PATH, Host
from tuner.host.overlay import OverlayHost
from tuner.httpd.semantics.virtual_hosts import VirtualHost
from tuner.model.advice import Advice
from tuner.model.apache import State
from tuner.model.budget import APACHE
from tuner.model.errors import InputError
from tuner.model.facts import Facts
from tuner.model.move import GUARD_NOTE, HANDLER_FILE
from tuner.model.patch import FileChange
from tuner.model.php import Fpm
from tuner.model.selection import Selection
from tuner.model.unknown import Unknown, known
from tuner.pools.fpm_routes import PoolUse
from tuner.probe.apache.discovery.binary import read_build
from tuner.probe.apache.discovery.find import discover, read_found
from tuner.probe.apache.open_files import read_open_files
from tuner.probe.apache.startup.environment import read_startup
from tuner.probe.apache.tls_keys import key_with_a_prompt
from tuner.probe.arguments import option_values
from tuner.probe.runtimes.fpm.masters import read_fpms
from tuner.probe.subject import Subject
from tuner.probe.system.systemd.launch import Launch, read_unit_launch
from tuner.probe.system.systemd.units import read_unit

# With these, a shadow would speak to systemd in the real service's name.
_SYSTEMD_VARIABLES = ("NOTIFY_SOCKET", "LISTEN_", "WATCHDOG_", "JOURNAL_STREAM")
_FPM_OPTIONS = (("-c", "--php-ini"), ("-p", "--prefix"), ("-d", "--define"))


@dataclass(frozen=True)
class Side:
    """One configuration, ready to start."""

    label: str
    facts: Facts  # As they would be with its files in place.
    server: VirtualHost  # The one that answers the URLs.
    pools: tuple[PoolUse, ...]
    blueprint: Blueprint
    telling: Blueprint  # The same, with a log of each request's handler.
    notes: tuple[str, ...]


def refuse_elsewhere(selection: Selection) -> None:
    for option, given in (("--snapshot", selection.snapshot), ("--root", selection.root)):
        if given is not None:
            raise InputError(f"a shadow runs the real Apache, so it cannot be made with {option}")


def runnable(subject: Subject) -> tuple[Host, str]:
    server, system = subject.facts.apache, subject.facts.system
    if system.os != "linux":
        raise InputError("a shadow needs Linux")
    if server.entered_through:
        raise InputError("this Apache is in a container; run tuner inside it to make a shadow")
    if subject.host is None or server.state is State.ABSENT or not server.binary:
        raise InputError("a shadow runs the real Apache, and none is installed")
    if not server.trusted:
        raise InputError(
            f"tuner will not run {server.binary} on {server.config.main_file}, since another user"
            " could have planted one of them; run tuner as that user"
        )
    return subject.host, server.binary


class ShadowBuilder:
    def __init__(self, subject: Subject, advice: Advice, *, allow_backends: bool) -> None:
        self._host, self._binary = runnable(subject)
        self._advice, self._allow_backends = advice, allow_backends
        self._place, self._given_env = ShadowPaths(), subject.selection.env
        self._spare_bytes = shadow_limits.spare_bytes(self._host)
        self.cgroups = shadow_limits.own_cgroups(self._host)
        budget = known(advice.budget)
        consumers = (each.consumer for each in budget.allocations) if budget else ()
        self.worker_bytes = {x.key: x.worker_bytes.value for x in consumers if x.runs_code}
        found = discover(self._host, subject.selection)
        build = known(read_build(self._host, self._binary))
        if build and build.modules:  # Whatever the files are taken for, this binary reads them.
            invocation = replace(found.invocation, static_modules=build.modules)
            found = replace(found, invocation=invocation, assumed_modules=())
        self._found = replace(found, invocation=replace(found.invocation, env_complete=True))

    def side(
        self, label: str, files: Sequence[FileChange], site: RequestedSite, clients: int
    ) -> Side:
        host = OverlayHost(self._host, {file.path: file.after for file in files})
        facts, place = self._facts(host), self._place
        if not self._allow_backends:
            fence.require_fenceable(facts.servers)
        if key := key_with_a_prompt(host, facts.servers):
            raise InputError("a shadow cannot start without this key's passphrase", key)
        way_in, addresses = answering_hosts(site, facts.servers), Addresses(host, facts.fpms, place)
        flat, port = flatten(host, self._found.invocation), place.port(APACHE)
        copy = apache.ApacheCopy(
            *(host, flat, facts.servers, way_in, place, port),
            repointed=addresses.repointed,
            allow_backends=self._allow_backends,
            paths=site.paths,
        )
        texts = {place.path(apache.CONFIG): copy.text(log_handlers=False)}
        user = "".join(line.text.lstrip("#") for line in facts.servers.main.own("User")[-1:])
        directories, notes = dict.fromkeys(copy.directories, user), copy.notes
        pools = _pools(facts, way_in.server, addresses, notes) if self._allow_backends else ()
        programs = []
        for fpm in {use.fpm.name: use.fpm for use in pools}.values():
            master = FpmCopy(host, fpm, [x.pool for x in pools if x.fpm is fpm], addresses, place)
            texts[master.path("conf")] = master.text()
            directories.update(master.directories)
            programs.append(_fpm_program(master))
        programs.append(self._apache_program(facts))

        real = shadow_limits.real_limits(facts, self._advice.options, pools)
        limits, held = self.contained(label, facts, pools, clients, {})
        notes += [*held, *shadow_limits.unreproduced(real, programs, self.cgroups)]
        notes += _foreign_notes(facts)
        blueprint = Blueprint(place.directory, port, texts, directories, tuple(programs), limits)
        blueprint = replace(blueprint, laid_over=_opened_later(files))
        logging = {**texts, place.path(apache.CONFIG): copy.text(log_handlers=True)}
        telling = replace(blueprint, files=logging)
        return Side(label, facts, way_in.server, pools, blueprint, telling, tuple(notes))

    def contained(
        self,
        label: str,
        facts: Facts,
        pools: Sequence[PoolUse],
        clients: int,
        counts: dict[str, int],
    ) -> tuple[dict[str, GroupLimits], list[str]]:
        sizes = self.worker_bytes if self._allow_backends else None
        return shadow_limits.contained(
            label,
            shadow_limits.needed_bytes(facts, pools, clients, sizes, counts),
            shadow_limits.real_limits(facts, self._advice.options, pools),
            self.cgroups,
            self._spare_bytes,
            known(facts.system.memory_bytes),
        )

    def _facts(self, host: Host) -> Facts:
        facts, found = self._advice.facts, self._found
        unit = facts.apache.unit and read_unit(host, facts.apache.unit.name)
        startup = read_startup(host, found.installation, found.service, self._given_env)
        started = replace(found, startup=startup)
        server = replace(
            facts.apache,
            config=read_found(host, found),
            unit=unit,
            open_files=read_open_files(host, started, unit, facts.apache.service),
        )
        return replace(facts, apache=server, fpms=read_fpms(host) if self._allow_backends else ())

    def _apache_program(self, facts: Facts) -> Program:
        invocation, place = self._found.invocation, self._place
        defines = (x for x in (*invocation.defines, "FOREGROUND") if x != "NO_DETACH")
        argv = [self._binary, "-d", invocation.server_root, "-f", place.path(apache.CONFIG)]
        limit = known(facts.apache.open_files)
        return Program(
            APACHE,
            (*argv, *(word for name in defines for word in ("-D", name))),
            _environment(dict(invocation.env)),
            place.path(apache.PID_FILE),
            place.path(apache.ERROR_LOG),
            known(limit.setting.number) if limit else None,
            shadow_limits.cpus_allowed(facts.apache.service),
        )


def _opened_later(files: Sequence[FileChange]) -> dict[str, bytes]:
    """Of a move from mod_php: the ini files, and those in the sites' directories."""
    names = {posixpath.basename(file.path) for file in files}
    others = (x for x in files if not (x.is_link or x.path.endswith((".conf", ".load"))))
    return {x.path: x.after for x in others if _is_for_php(x)} if HANDLER_FILE in names else {}


def _is_for_php(file: FileChange) -> bool:
    """An .htaccess file may be a link to any name."""
    return file.path.endswith(".ini") or GUARD_NOTE.encode() in file.after


def _pools(
    facts: Facts, server: VirtualHost, addresses: Addresses, notes: list[str]
) -> tuple[PoolUse, ...]:
    """Those that this server's requests can reach."""
    for scan in known(facts.access_scans) or ():
        for file in scan.files:
            for line in walk(known(file.directives) or ()):
                if any(use for _, use in addresses.named(line.text)):
                    cause = "this sends requests to the real PHP-FPM, and a shadow cannot change it"
                    raise InputError(
                        f"{cause}; move it into the configuration", file.path, line.line
                    )
    shared = tuple(line for line in facts.servers.main.directives if line.name != "virtualhost")
    lines = list(walk((*shared, *(server.directives if server.section else ()))))
    for line in (line for line in lines if leads_to_real_server(line, facts.servers)):
        cause = "this would pass the load to the real Apache; test the site that it leads to"
        raise InputError(cause, line.file, line.line)
    pools = {}
    for address, found in (x for line in lines for x in addresses.named(line.text)):
        if found:
            use = PoolUse(*found, referenced=True)
            pools[use.key] = use
            continue
        for fpm in facts.fpms:
            if isinstance(fpm.pools, Unknown):
                raise InputError(f"a shadow of {fpm.name} cannot be made: {fpm.pools}")
        fate = "fail" if address.lower().startswith("unix:") else "go to the real backend"
        notes.append(
            f"{address.partition('|')[0]} is no PHP-FPM pool here: requests for it {fate}."
        )
    return tuple(pools.values())


def _fpm_program(master: FpmCopy) -> Program:
    fpm = master.fpm
    if not fpm.binary:
        raise InputError(f"a shadow of {fpm.name} cannot be made: root does not own its program")
    launch = (fpm.unit and read_unit_launch(master.host, fpm.unit.name)) or Launch({}, ())
    argv = [fpm.binary, "--nodaemonize", "--fpm-config", master.path("conf")]
    for names in _FPM_OPTIONS:
        argv += (x for value in option_values(launch.exec_start, *names) for x in (names[0], value))
    argv += [x for x in launch.exec_start if x in ("-n", "--no-php-ini")]
    users = {known(pool.setting("user").effective) for pool in master.pools}
    if not os.geteuid() and users & {"root", "0"}:
        argv.append("--allow-to-run-as-root")
    return Program(
        fpm.name,
        tuple(argv),
        _environment(launch.environment),
        master.path("pid"),
        master.path("log"),
        _open_files(fpm),
        shadow_limits.cpus_allowed(known(fpm.service)),
    )


def _open_files(fpm: Fpm) -> int | None:
    if fpm.unit and "LimitNOFILE" in fpm.unit.settings:
        return known(fpm.unit.settings["LimitNOFILE"].number)
    service = known(fpm.service)
    limits = known(service.limits) if service else None
    return limits.open_files if limits else None


def _environment(real: dict[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in real.items() if not name.startswith(_SYSTEMD_VARIABLES)}
    return {"PATH": SYSTEM_PATH, **kept}


def _foreign_notes(facts: Facts) -> Iterator[str]:
    if modules := fence.foreign_modules(facts.apache.config):
        yield f"tuner cannot tell what {', '.join(modules)} may share with the real server."
