"""TLS keys that httpd cannot open without a person."""

from __future__ import annotations

import re

from tuner.host.base import Host
from tuner.httpd.semantics.virtual_hosts import VirtualHosts

# httpd's own prompt, and the scripts with which Debian and Red Hat ask at a console.
_ASKS = re.compile(r"builtin|exec:.*/(?:ask-for-passphrase|httpd-ssl-pass-dialog)", re.I)
_ENCRYPTED = re.compile(rb"^(?:-----BEGIN ENCRYPTED PRIVATE KEY|Proc-Type: *4,ENCRYPTED)", re.M)


def key_with_a_prompt(host: Host, servers: VirtualHosts) -> str | None:
    """One whose passphrase is asked for at every start. A reload and `httpd -t` do not ask."""
    dialogs = servers.main.own("SSLPassPhraseDialog")
    if dialogs and not _ASKS.fullmatch(dialogs[-1].text):
        return None
    # Without a file of its own, the key is in the certificate's.
    lines = servers.find("SSLCertificateKeyFile", "SSLCertificateFile")
    for path in dict.fromkeys(servers.path(x.directive.text) for x in lines if x.directive.args):
        data = host.read_bytes(path)
        if isinstance(data, bytes) and _ENCRYPTED.search(data):
            return path
    return None
