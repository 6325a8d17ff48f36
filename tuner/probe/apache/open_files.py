"""The descriptor limit that Apache's next start would get."""

from __future__ import annotations

import re

from tuner.host.base import Host
from tuner.model.apache import OpenFiles
from tuner.model.process import Limits, Service, Unit
from tuner.model.setting import Setting
from tuner.model.unknown import Fact, Unknown, known
from tuner.probe.apache.discovery.find import FoundApache
from tuner.probe.apache.discovery.layouts import DEBIAN
from tuner.probe.system.processes import read_limits
from tuner.probe.system.procfs import status_field
from tuner.probe.textfiles import text_of

_VARIABLE = "APACHE_ULIMIT_MAX_FILES"
_CAP_SYS_RESOURCE = 24
_DEBIAN_DEFAULT = "ulimit -n 8192"
_ULIMIT = re.compile(r"ulimit\s+(?:-[HS]\s+)*-[HS]*n\s+(\d{1,10}|unlimited)")


def read_open_files(
    host: Host, found: FoundApache, unit: Unit | None, service: Service | None
) -> Fact[OpenFiles]:
    """`unit` is the one that starts Apache; None where systemd does not."""
    if _starts_through_apache2ctl(found):
        return _from_envvars(found, _ceiling(host))
    if unit and "LimitNOFILE" in unit.settings:
        setting = unit.settings["LimitNOFILE"]
        effective = "unlimited" if setting.effective == "infinity" else setting.effective
        return OpenFiles(
            Setting(setting.name, setting.value, effective, setting.origin, setting.shadows),
            "systemd",
        )
    if service:
        limits = service.limits
    elif host.live and not host.entered_through:
        limits = read_limits(host, "self")
    else:
        return Unknown("the files do not show Apache's descriptor limit", "run tuner on the host")
    if not isinstance(limits, Limits):
        return limits
    return OpenFiles(Setting("ulimit -n", None, str(limits.open_files or "unlimited")), "parent")


def _starts_through_apache2ctl(found: FoundApache) -> bool:
    """As root, that script sets the limit itself, whatever LimitNOFILE gave it."""
    installation, running = found.installation, found.running
    if installation.scheme is not DEBIAN or not installation.standard or found.startup.direct:
        return False
    if running is None:
        return True
    # The script runs httpd by its full path; the PHP image's entry point, for one, does not.
    return running.parent.uid == 0 and running.parent.argv[0].startswith("/")


def _ceiling(host: Host) -> int | None:
    """Raising a hard limit takes a capability that containers drop."""
    if not host.live or host.entered_through:  # Only tuner's own limits show what a start gets.
        return None
    bounding = status_field(text_of(host, "/proc/self/status"), "CapBnd")
    if int(bounding or "-1", 16) >> _CAP_SYS_RESOURCE & 1:
        return None
    limits = known(read_limits(host, "self"))
    return limits.open_files_hard if limits else None


def _from_envvars(found: FoundApache, ceiling: int | None) -> Fact[OpenFiles]:
    shell = found.startup.shell
    if shell.unread:
        return shell.unread[0]
    value = shell.values.get(_VARIABLE)
    origin = shell.origins.get(_VARIABLE)
    effective: Fact[str]
    if limit := _ULIMIT.fullmatch((known(value) or _DEBIAN_DEFAULT).strip()):
        effective = value if isinstance(value, Unknown) else limit[1]
    else:
        value = effective = Unknown(f"{_VARIABLE} is not a plain `ulimit -n NUMBER`")
    file = origin.file if origin else found.installation.fill("{conf}/envvars")
    return OpenFiles(Setting(_VARIABLE, value, effective, origin), "envvars", file, ceiling)
