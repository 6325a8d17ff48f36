"""What passes the configuration tests, and still kills a server that reads its files again."""

from __future__ import annotations

import errno
import grp
import ipaddress
import os
import pwd
import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import NoReturn

from tuner.apply.services.addresses import family_of
from tuner.apply.services.sockets import Address, listening
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.model.config import Directive
from tuner.model.facts import Facts
from tuner.model.php import Fpm
from tuner.model.plan import Action, Step
from tuner.model.setting import Setting
from tuner.model.unknown import known

_EVERYWHERE = ("", "*", "0.0.0.0", "::")
# These can supply a certificate that no SSLCertificateFile names.
_OTHER_CERTIFICATES = ("MDomain", "MDomainSet", "SSLOpenSSLConfCmd")


class _EncryptedError(Exception):
    """The key needs a passphrase, which tuner does not have."""


def fatal_lines(facts: Facts, steps: Sequence[Step]) -> Iterator[str]:
    """Each as "FILE:LINE: cause". `facts` hold the files that the steps will have read."""
    actions, servers = {step.action for step in steps}, facts.servers
    if facts.apache.service and actions & {Action.RELOAD, Action.RESTART}:
        yield from _tls(servers)
        yield from _ports(servers, facts.apache.service.parent.pid, Action.RESTART in actions)
        yield from _written_files(servers)
    for fpm in facts.fpms:
        service = known(fpm.service)
        if service and any(step.subject == fpm.name for step in steps):
            yield from _pools(fpm, service.parent.pid)


def _tls(servers: VirtualHosts) -> Iterator[str]:
    main, pairs = servers.main, {}
    for server in (x for x in servers.all if x.serves_tls):
        # A virtual host loads its own pairs and then the main server's.
        owners = dict.fromkeys((server, main))
        certificates, keys, stapling, engine = (
            [line for owner in owners for line in owner.own(name)]
            for name in (
                "SSLCertificateFile",
                "SSLCertificateKeyFile",
                "SSLUseStapling",
                "SSLEngine",
            )
        )
        for certificate, key in zip_longest(certificates, keys[: len(certificates)]):
            pairs[certificate.text, (key or certificate).text] = certificate, key or certificate
        if servers.config.gaps or servers.find(*_OTHER_CERTIFICATES):
            continue
        if engine and not certificates:
            yield f"{engine[0].origin}: {server.name} has SSLEngine on, and no SSLCertificateFile"
        stapling = [*server.own("SSLUseStapling")[-1:], *stapling[-1:]]
        if stapling and stapling[0].text.lower() == "on" and not main.own("SSLStaplingCache"):
            yield f"{stapling[0].origin}: SSLUseStapling needs an SSLStaplingCache"
    for certificate, key in pairs.values():
        if _is_plain(certificate) and _is_plain(key):
            cause = _pair_fault(servers.path(certificate.text), servers.path(key.text))
            yield from [f"{certificate.origin}: {cause}"] if cause else ()


def _is_plain(line: Directive) -> bool:
    """Whether it names a file that is known."""
    return bool(line.args) and not line.doubt and not line.text.startswith("pkcs11:")


def _pair_fault(certificate: str, key: str) -> str:
    def no_passphrase() -> NoReturn:
        raise _EncryptedError

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_ciphers("ALL:@SECLEVEL=0")  # Python is stricter about key sizes than httpd.
    try:
        context.load_cert_chain(certificate, key, no_passphrase)
    except ssl.SSLError as error:
        if "MISMATCH" in str(error) or "NO_CERTIFICATE_ASSIGNED" in str(error):
            return f"the certificate {certificate} does not belong to the key {key}"
        return f"{certificate} and {key} are not a whole PEM certificate and its key"
    except (_EncryptedError, OSError):  # The configuration test names a file that is missing.
        pass
    return ""


def _ports(servers: VirtualHosts, parent: int, restart: bool) -> Iterator[str]:
    held = _addresses_of(parent)
    if held is None:
        return
    # A reload opens the new sockets before it closes the old ones; a stop frees their ports.
    freed = {address[1] for address in held if restart and not isinstance(address, str)}
    for line in filter(_is_plain, servers.main.own("Listen")):
        address = _tcp_address(line.args[0])
        if address is None or address[1] in freed or "freebind" in line.text.lower():
            continue
        if cause := _bind_fault(address, held):
            yield f"{line.origin}: Apache cannot listen on {line.args[0]}: {cause}"


def _written_files(servers: VirtualHosts) -> Iterator[str]:
    logs = set(servers.log_files())
    named = (x.directive for x in servers.find("ErrorLog", "CustomLog", "TransferLog", "GlobalLog"))
    lines = {servers.path(line.args[0]): line for line in named if _is_plain(line)}
    lines = {path: line for path, line in lines.items() if path in logs}
    # A relative PidFile starts at a directory that may be compiled in.
    lines |= {x.text: x for x in servers.main.own("PidFile")[-1:] if x.text.startswith("/")}
    for path, line in lines.items():
        if cause := _write_fault(path):
            yield f"{line.origin}: Apache cannot write {path}: {cause}"


def _pools(fpm: Fpm, master: int) -> Iterator[str]:
    def refusal(setting: Setting, cause: str) -> list[str]:
        place = f"{setting.origin or fpm.main_file}: {fpm.name}"
        return [f"{place} cannot use {setting.name} = {setting.effective}: {cause}"] * bool(cause)

    held = _addresses_of(master)
    if (pid_file := fpm.settings.get("pid")) and (path := known(pid_file.effective)):
        yield from refusal(pid_file, _write_fault(path))
    for pool in known(fpm.pools) or ():
        for setting in map(pool.setting, ("listen", "pm.status_listen")):
            if (text := known(setting.effective)) and held is not None:
                yield from refusal(setting, _socket_fault(text, held))
        for key, look_up in (("user", pwd.getpwnam), ("group", grp.getgrnam)):
            name = known(pool.setting(key).effective)
            try:  # A master that is not root ignores both.
                if name and not name.isdigit() and os.stat(f"/proc/{master}").st_uid == 0:
                    look_up(name)
            except KeyError:
                yield from refusal(pool.setting(key), f"there is no such {key}")
            except OSError:
                continue


def _socket_fault(listen: str, held: Sequence[Address]) -> str:
    if address := _tcp_address(listen):
        return _bind_fault(address, held)
    if not listen.startswith("/") or listen in held:
        return ""
    with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
        probe.setblocking(False)
        if probe.connect_ex(listen) in (0, errno.EAGAIN):
            return "another program listens there"
    return _write_fault(listen)


def _addresses_of(pid: int) -> list[Address] | None:
    """None where they cannot be seen. A server's own socket would then look like another's."""
    try:
        return [each.address for each in listening(pid)] or None
    except OSError:
        return None


def _tcp_address(text: str) -> tuple[str, int] | None:
    """The host is empty for every address. None for a host name, which is not looked up."""
    host, _, port = text.rpartition(":")
    host = host.strip("[]")
    with suppress(ValueError):
        return "" if host in _EVERYWHERE else str(ipaddress.ip_address(host)), int(port)
    return None


def _bind_fault(address: tuple[str, int], held: Sequence[Address]) -> str:
    host, port = address
    if any((each, port) in held for each in ((host,) if host else _EVERYWHERE)):
        return ""
    try:
        with socket.socket(family_of(host)) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(address)  # Without listen(), it takes the port from nobody.
    except OSError as error:
        causes = {
            errno.EADDRINUSE: f"port {port} is in use",
            errno.EADDRNOTAVAIL: f"{host} is not an address of this machine",
        }
        return causes.get(error.errno or 0, "")
    except OverflowError:
        return f"{port} is not a port"
    return ""


def _write_fault(path: str) -> str:
    directory = os.path.dirname(path)
    try:
        os.stat(directory)
    except (FileNotFoundError, NotADirectoryError):
        return f"the directory {directory} does not exist"
    except OSError:  # The server may have a right that this user lacks.
        return ""
    return "it is a directory" if os.path.isdir(path) else ""
