"""The TCP settings of Solaris and illumos."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Optional

from tuner.host.base import Host
from tuner.model.kernel import Solaris, TcpProperty
from tuner.model.setting import Origin, Setting
from tuner.model.unknown import Fact, Unknown, known
from tuner.probe.textfiles import glob, read_config, split_lines, whole_number

# ndd's name, and what ipadm has called it from release to release.
_PROPERTIES = {
    "tcp_conn_req_max_q": ("_conn_req_max_q",),
    "tcp_conn_req_max_q0": ("_conn_req_max_q0",),
    "tcp_time_wait_interval": ("_time_wait_interval",),
    "tcp_fin_wait_2_flush_interval": ("_fin_wait_2_flush_interval",),
    "tcp_slow_start_initial": ("_slow_start_initial",),
    "tcp_xmit_hiwat": ("send_buf", "send-buf", "send_maxbuf"),
    "tcp_recv_hiwat": ("recv_buf", "recv-buf", "recv_maxbuf"),
    "tcp_max_buf": ("max_buf", "max-buf", "_max_buf"),
}
_IPADM = "/usr/sbin/ipadm"
_NDD = "/usr/sbin/ndd"
_BOOT_LINE = re.compile(r"\s*set\s+(tcp:\w+)\s*=\s*(0x[0-9a-f]{1,16}|[0-9]{1,20})\b", re.I | re.A)


def read_solaris(host: Host) -> Solaris:
    counters = _answer(host, "/usr/bin/netstat", "-s", "-P", "tcp")
    return Solaris(
        tcp=_tcp(host),
        listen_drops=_counter(counters, "tcpListenDrop"),
        half_open_drops=_counter(counters, "tcpListenDropQ0"),
        boot=tuple(_boot_lines(host)),
    )


def _tcp(host: Host) -> Fact[dict[str, TcpProperty]]:
    if not host.live:
        return Unknown("a copied tree has no running kernel", "run tuner on the host")
    found = {name: _from_ipadm(host, name) or _from_ndd(host, name) for name in _PROPERTIES}
    answered = {name: each for name, each in found.items() if each}
    return answered or Unknown("neither ipadm nor ndd shows the TCP settings", "run as root")


def _from_ipadm(host: Host, ndd_name: str) -> Optional[TcpProperty]:
    for name in _PROPERTIES[ndd_name]:
        text = _answer(host, _IPADM, "show-prop", "-c", "-o", "current,default", "-p", name, "tcp")
        current, _, default = text.partition(":")
        if (value := whole_number(current)) is not None:
            return TcpProperty("ipadm", name, value, whole_number(default))
    return None


def _from_ndd(host: Host, name: str) -> Optional[TcpProperty]:
    value = whole_number(_answer(host, _NDD, "-get", "/dev/tcp", name))
    return None if value is None else TcpProperty("ndd", name, value)


def _answer(host: Host, *argv: str) -> str:
    output = known(host.query(argv)) if host.live else None
    return output.stdout.strip() if output and output.status == 0 else ""


def _counter(text: str, name: str) -> Optional[int]:
    match = re.search(rf"\b{name}\s*=\s*([0-9]{{1,20}})\b", text)
    return int(match[1]) if match else None


def _boot_lines(host: Host) -> Iterator[Setting]:
    for path in (*glob(host, "/etc/system.d/*", []), "/etc/system"):
        for number, line in enumerate(split_lines(read_config(host, path, []) or ""), 1):
            if match := _BOOT_LINE.match(line):
                yield Setting(match[1], match[2], match[2], Origin(path, number))
