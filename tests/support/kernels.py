"""Kernels for rule tests: Linux's defaults, and other systems replayed from their output."""

from dataclasses import replace

from tests.support.trees import write_tree
from tuner.advice.advise import advise
from tuner.host.base import Hardware, Output, Process
from tuner.host.root import RootHost
from tuner.host.view import HostView
from tuner.model.kernel import Kernel
from tuner.model.options import Options
from tuner.model.selection import Selection
from tuner.model.units import GIB, MIB
from tuner.model.unknown import Unknown
from tuner.patch.proof import proven_patch
from tuner.probe.gather import gather
from tuner.probe.subject import Subject

CONF = "/etc/sysctl.conf"
# Linux 6.1 on 4 GiB.
STOCK = {
    "kernel.osrelease": "6.1.0",
    "fs.file-max": 400000,
    "fs.file-nr": "1024 0 400000",
    "fs.nr_open": 1048576,
    "vm.min_free_kbytes": 67584,
    "vm.overcommit_memory": 0,
    "vm.page-cluster": 3,
    "vm.vfs_cache_pressure": 100,
    "net.core.netdev_max_backlog": 1000,
    **{f"net.core.{x}mem_{y}": 212992 for x in "rw" for y in ("default", "max")},
    "net.ipv4.tcp_fin_timeout": 60,
    "net.ipv4.tcp_keepalive_time": 7200,
    "net.ipv4.tcp_max_orphans": 16384,
    "net.ipv4.tcp_rfc1337": 0,
    "net.ipv4.tcp_rmem": "4096 131072 6291456",
    "net.ipv4.tcp_wmem": "4096 16384 4194304",
    "net.ipv4.tcp_slow_start_after_idle": 1,
    "net.ipv4.tcp_window_scaling": 1,
}
NO_PROC = dict.fromkeys(
    (*STOCK, "net.core.somaxconn", "vm.swappiness", "net.ipv4.tcp_syncookies")
) | {"net.ipv4.tcp_max_syn_backlog": None}
# Values from guides of 2000 and 2005, in the spellings that get pasted.
PASTED = """\
vm/min_free_kbytes = 204800
vm/lower_zone_protection = 1024
vm/page-cluster = 20
vm/swappiness = 200
vm/vm_vfs_scan_ratio = 2
vm.vfs_cache_pressure=0
fs.file-max = 16384
net/ipv4/tcp_max_orphans=1000
net.ipv4.tcp_tw_recycle = 1
net.ipv4.tcp_syncookies = 0
net.ipv4.tcp_fin_timeout = 600
net.ipv4.tcp_wmem = 4096 32768 32768
net.ipv4.tcp_rmem = 4096 32768 32768
net.core.wmem_max = 32768
sys/net/core/rmem_max=262144
"""


def linux(server, conf="", live=None, files=None, **options):
    """A stock kernel, with `live` values changed and `conf` as its sysctl.conf."""
    files = {**({CONF: conf} if conf else {}), **(files or {})}
    return server(sysctls={**STOCK, **(live or {})}, files=files, **options)


def counters(**values):
    return lambda facts: replace(facts, kernel=Kernel(**values))


def contained(facts):
    return replace(facts, system=replace(facts.system, container="docker"))


def profile(directory, text):
    path = directory / "own.yaml"
    path.write_text(f"format: 1\n{text}\n")
    return str(path)


def is_quiet(plan):
    return not plan.items and not plan.unchecked


class Replayed(HostView):
    """A running host without Linux's /proc. `answer` maps a command to its output, or None."""

    def __init__(self, root, os, binary, files, answer):
        super().__init__(RootHost(str(write_tree(root, files))))
        self.live, self.root = True, root
        self._os, self._binary, self._answer = os, binary, answer

    def hardware(self):
        return Hardware(self._os, "5.11", 8 * GIB, 4, 2 * GIB, 0)

    def processes(self):
        argv = (self._binary, "-k", "start")
        family = ((900, 1, 0), (901, 900, 80), (902, 900, 80))
        return tuple(
            Process(pid, parent, "httpd", argv, uid, 4e9, 1.0, 20 * MIB)
            for pid, parent, uid in family
        )

    def query(self, argv, env=None):
        text = self._answer(list(argv))
        return Unknown(f"cannot run {argv[0]}") if text is None else Output(0, text, "")

    def advise(self, **options):
        advice = advise(gather(self, Selection()), Options(**options))
        assert not advice.plan.crashed
        return advice

    def check(self, rule_id, **options):
        return self.advise(only=(rule_id,), **options).plan

    def changes(self, rule_id, **options):
        return {x.target.name: x.value for x in self.check(rule_id, **options).decisions}

    def patch(self, **options):
        advice = self.advise(**options)
        return proven_patch(Subject(Selection(), advice.facts, self), advice)


def _httpd_conf(server_root, modules, include):
    return (
        f'ServerRoot "{server_root}"\nListen 80\n'
        f"LoadModule mpm_event_module {modules}/mod_mpm_event.so\n"
        f"DocumentRoot /srv/www\n<Directory />\nAllowOverride None\n</Directory>\n"
        f"IncludeOptional {include}/*.conf\n"
    )


SOLARIS_DEFAULTS = {
    "conn_req_max_q": 128,
    "conn_req_max_q0": 1024,
    "time_wait_interval": 60000,
    "fin_wait_2_flush_interval": 60000,
    "slow_start_initial": 4,
    "xmit_hiwat": 49152,
    "recv_hiwat": 128000,
    "max_buf": 1048576,
}
_PUBLIC = {"xmit_hiwat": "send_buf", "recv_hiwat": "recv_buf", "max_buf": "max_buf"}


def solaris(root, tool="ipadm", files=None, half_open_drops=0, **changed):
    values = {**SOLARIS_DEFAULTS, **changed}
    answers = {
        "/usr/bin/netstat -s -P tcp": "\nTCP\ttcpRtoAlgorithm     =     4\ttcpRtoMin =   400\n"
        f"\ttcpListenDrop       =    11\ttcpListenDropQ0     ={half_open_drops:6}\n"
    }
    for name, value in values.items():
        if tool == "ndd":
            answers[f"/usr/sbin/ndd -get /dev/tcp tcp_{name}"] = f"{value}\n"
        elif tool == "ipadm":
            shown = _PUBLIC.get(name, f"_{name}")
            command = f"/usr/sbin/ipadm show-prop -c -o current,default -p {shown} tcp"
            answers[command] = f"{value}:{SOLARIS_DEFAULTS[name]}\n"
    tree = {
        "/etc/svc/repository.db": "",
        "/usr/apache2/2.4/libexec/mod_mpm_event.so": "",
        "/srv/www/index.html": "",
        "/etc/apache2/2.4/conf.d/README": "",
        "/etc/apache2/2.4/httpd.conf": _httpd_conf(
            "/usr/apache2/2.4", "libexec", "/etc/apache2/2.4/conf.d"
        ),
    }
    binary = "/usr/apache2/2.4/bin/httpd"
    return Replayed(
        root, "solaris", binary, tree | (files or {}), lambda x: answers.get(" ".join(x))
    )


FREEBSD_DEFAULTS = {
    "kern.maxfiles": 260000,
    "kern.openfiles": 300,
    "kern.ipc.soacceptqueue": 128,
    "kern.ipc.maxsockbuf": 2097152,
    "net.inet.tcp.syncookies": 1,
    "net.inet.tcp.keepidle": 7200000,
    "net.inet.tcp.fast_finwait2_recycle": 0,
    **{f"net.inet.tcp.{way}buf_auto": 1 for way in ("send", "recv")},
    **{f"net.inet.tcp.{way}buf_max": 2097152 for way in ("send", "recv")},
}


def freebsd(root, live=None, files=None):
    values = {**FREEBSD_DEFAULTS, **(live or {})}

    def answer(argv):
        if argv[:3] != ["/sbin/sysctl", "-i", "-e"]:
            return None
        return "".join(f"{key}={values[key]}\n" for key in argv[3:] if key in values)

    tree = {
        "/bin/freebsd-version": "",
        "/srv/www/index.html": "",
        CONF: "#security.bsd.see_other_uids=0\n",
        "/usr/local/etc/apache24/Includes/README": "",
        "/usr/local/etc/apache24/httpd.conf": _httpd_conf(
            "/usr/local", "libexec/apache24", "etc/apache24/Includes"
        ),
    }
    return Replayed(root, "freebsd", "/usr/local/sbin/httpd", tree | (files or {}), answer)
