"""Apache's configuration, with all that it listens on or writes to turned to the shadow's own."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from tuner.bench.shadow import fence
from tuner.bench.shadow.flatten import FlatConfig
from tuner.bench.shadow.model import LOOPBACK
from tuner.bench.shadow.paths import ShadowPaths
from tuner.bench.shadow.site import AnsweringHosts
from tuner.host.base import Host
from tuner.httpd.semantics.page_cache import is_sweeper
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.httpd.syntax.quoting import quote
from tuner.httpd.syntax.words import first_word
from tuner.model.config import Directive, at_least
from tuner.model.errors import InputError
from tuner.model.unknown import known

CONFIG, PID_FILE, ERROR_LOG, HANDLER_LOG = "httpd.conf", "httpd.pid", "error.log", "handlers.log"

_DROPPED = fence.directives_of("md_module", "heartbeat_module") | {
    *("listen", "pidfile", "scoreboardfile", "defaultruntimedir", "coredumpdirectory"),
    *("lockfile", "heartbeatlisten", "secguardianlog", "dossystemcommand", "dosemailnotify"),
    "sslusestapling",  # It would ask the certificate authority.
    "remoteipproxyprotocol",  # No load generator speaks it.
}
_UNLOADED = ("md_module", "systemd_module", "heartbeat_module")
# In each of these, the first argument is a path. The parent opens the first two kinds.
_LOGS = {
    *("customlog", "transferlog", "globallog", "forensiclog", "rewritelog"),
    *("secauditlog", "secauditlog2", "secdebuglog", "jklogfile", "passengerlogfile"),
}
_RUN_FILES = {
    *("scriptsock", "heartbeatstorage", "ldapsharedcachefile", "rewritelock"),
    *("fcgidprocesstablefile", "sharemempath", "wsgisocketprefix", "jkshmfile"),
}
_WORK_FILES = {"scriptlog", "davlockdb", "davgenericlockdb"}
_WORK_DIRECTORIES = {
    *("cacheroot", "cachelockpath", "defaultstatedir", "fcgidipcdir", "socketpath"),
    *("secdatadir", "sectmpdir", "secuploaddir", "secauditlogstoragedir", "doslogdir"),
    *("passengerinstanceregistrydir", "modpagespeedfilecachepath", "modpagespeedlogdir"),
}
_OBJECT_CACHES = ("sslsessioncache", "sslstaplingcache", "authncachesocache", "cachesocache")
_BALANCER_LINES = ("balancermember", "proxyset", "proxypass", "proxypassmatch", "proxy")
_HEALTH_CHECK = re.compile(r"\s+hc(?:method|template)=[^\s>]+", re.I)
PHP_PATHS = ("error_log", "mail.log", "session.save_path", "upload_tmp_dir")


@dataclass
class ApacheCopy:
    """`repointed` turns the FastCGI addresses in a line to the shadow's pools."""

    host: Host
    flat: FlatConfig
    servers: VirtualHosts
    entrance: AnsweringHosts
    place: ShadowPaths
    port: int
    repointed: Callable[[str], str]
    allow_backends: bool
    directories: set[str] = field(default_factory=set)  # For the workers to write in.
    notes: list[str] = field(default_factory=list)
    paths: tuple[str, ...] = ()  # Those under test. Without backends, it serves no other.

    def text(self, *, log_handlers: bool) -> str:
        config, place = self.servers.config, self.place
        probe = [f'CustomLog {place.path(HANDLER_LOG)} "%<R %>R"'] if log_handlers else []
        entered = {vhost.section.order for vhost in self.entrance.vhosts if vhost.section}
        lines = [f"DefaultRuntimeDir {place.directory}"] * at_least(config.version, (2, 4, 2))
        for line in self.flat.directives:
            if line.name == "virtualhost":
                lines += self._virtual_host(line, probe, entered=line.order in entered)
            else:
                lines += self._lines(line)
        lines += [
            f"Listen {LOOPBACK}:{self.port} {self.entrance.protocol}",
            f"PidFile {place.path(PID_FILE)}",
            f"ErrorLog {place.path(ERROR_LOG)}",
            *probe,
            *["BufferedLogs Off"] * log_handlers,
            *self._defaults(),
            *([] if self.allow_backends else fence.fence_lines(config)),
            *([] if self.allow_backends else fence.only_paths(config, self.paths)),
        ]
        # A final backslash would join the next line.
        return "".join(f"{x} \n" if x.endswith("\\") else f"{x}\n" for x in lines)

    @cached_property
    def _secure(self) -> set[int]:
        return {x.section.order for x in self.servers.vhosts if x.section and x.serves_tls}

    def _defaults(self) -> Iterator[str]:
        """Paths that are shared with the real server although no line names them."""
        config, main = self.servers.config, self.servers.main
        if config.has_mod_php:
            yield f"php_admin_value error_log {self._work_file('error_log')}"
        if config.has_module("cache"):
            yield f"CacheLockPath {self._work_directory('cachelockpath')}"
        if config.has_module("dav_fs") and not main.own("DavLockDB"):
            yield f"DavLockDB {self._work_file('davlockdb')}"
        if config.has_module("fcgid"):
            yield f"FcgidIPCDir {self._work_directory('fcgidipcdir')}"
            yield f"FcgidProcessTableFile {self.place.path('fcgidprocesstablefile')}"

    def _virtual_host(self, section: Directive, probe: list[str], *, entered: bool) -> list[str]:
        # The real addresses stay first, since the host takes its own port number from them.
        addresses = [*map(quote, section.args), *[f"{LOOPBACK}:{self.port}"] * entered]
        children = section.children or ()
        return [
            f"<VirtualHost {' '.join(addresses)}>",
            *(text for child in children for text in self._lines(child)),
            # It may be on only because of the real listener's protocol.
            *["SSLEngine on"] * (section.order in self._secure),
            *self._managed_certificate(children),
            *probe * entered,
            "</VirtualHost>",
        ]

    def _lines(self, line: Directive) -> Iterator[str]:
        if line.name in _DROPPED or (not self.allow_backends and fence.is_dropped(line)):
            return
        if line.name == "loadmodule" and line.args[0] in _UNLOADED:
            return
        if line.name == "chrootdir":
            raise InputError("a shadow cannot be made of a chrooted Apache", line.file, line.line)
        text = self.flat.texts[line.order]
        yield self._turned(line, text) if line.args else text
        if line.children is not None:
            for child in line.children:
                yield from self._lines(child)
            yield f"</{first_word(text)[0][1:].removesuffix('>')}>"

    def _turned(self, line: Directive, text: str) -> str:
        name, first = line.name, line.args[0]
        if name == "errorlog":
            return f"ErrorLog {self.place.path(ERROR_LOG)}"
        if name in _LOGS:
            if first.startswith("|") and not is_sweeper(line):
                self.notes.append("Piped logs are plain files in the shadow.")
            rest = first_word(first_word(text)[1])[1]
            return f"{name} {self.place.stand_in('log', first)} {rest}"
        if name in _RUN_FILES:
            return f"{name} {self.place.path(name)}"
        if name in _WORK_FILES:
            return f"{name} {self._work_file(name)}"
        if name in _WORK_DIRECTORIES:
            return f"{name} {self._work_directory(first)}"
        if name in _OBJECT_CACHES:
            return f"{name} {self._object_cache(name, first)}"
        if name in ("mutex", "sslmutex"):
            mechanism = first.partition(":")[0]
            if ":" in first or mechanism.lower() in ("file", "fcntl", "flock"):
                mechanism += f":{self.place.directory}" + "/ssl" * (name == "sslmutex")
            return " ".join((name, mechanism, *line.args[1:]))
        if name == "rewritemap" and len(line.args) > 1:
            return self._rewrite_map(first, line.args[1].partition(":")[0].lower()) or text
        if name.startswith("php_") and first in PHP_PATHS and is_php_path(first, line.args[-1]):
            own = self._work_file if first.endswith("log") else self._work_directory
            return f"{name} {first} {own(first)}"
        if name in _BALANCER_LINES:
            text = _HEALTH_CHECK.sub("", text)
        return self.repointed(text)

    def _object_cache(self, name: str, written: str) -> str:
        provider = written.partition(":")[0].lower()
        if provider in ("none", "nonenotnull"):
            return provider
        if provider not in ("shmcb", "dbm"):
            self.notes.append(f"The shadow has a cache of its own in place of {provider}.")
            provider = "shmcb"
        size = re.search(r"\(\d+\)$", written)
        return f"{provider}:{self.place.path(name)}{size[0] if size else ''}"

    def _rewrite_map(self, name: str, kind: str) -> str | None:
        if kind == "prg" or (kind.endswith("dbd") and not self.allow_backends):
            self.notes.append(
                f"RewriteMap {name} is empty in the shadow, which runs no {kind} map."
            )
            return f"RewriteMap {quote(name)} txt:/dev/null"
        return None

    def _managed_certificate(self, lines: tuple[Directive, ...]) -> list[str]:
        """Without mod_md, a host reads the certificate from the store as ordinary files."""
        if not self.servers.config.has_module("md"):
            return []
        values = {line.name: line.text.lower() for line in lines}
        if values.get("sslengine") != "on" or "sslcertificatefile" in values:
            return []
        stores = self.servers.main.own("MDStoreDir")
        roots = [stores[-1].text] if stores else ["md", "state/md"]
        for domains in (f"{self.servers.path(root)}/domains" for root in roots):
            names = [entry.name for entry in known(self.host.list_dir(domains)) or ()]
            # Clients of the shadow check no name, so another host's certificate will do.
            for name in sorted(names, key=lambda name: name != values.get("servername")):
                for entry in known(self.host.list_dir(f"{domains}/{name}")) or ():
                    if entry.name.startswith("pubcert"):
                        key = entry.name.replace("pubcert", "privkey")
                        return [
                            f"SSLCertificateFile {quote(f'{domains}/{name}/{entry.name}')}",
                            f"SSLCertificateKeyFile {quote(f'{domains}/{name}/{key}')}",
                        ]
        raise InputError(
            "the shadow runs without mod_md, and cannot read a certificate in its store"
        )

    def _work_file(self, name: str) -> str:
        return f"{self._work_directory('files')}/{name}"

    def _work_directory(self, original: str) -> str:
        path = self.place.stand_in("directory", original)
        self.directories.add(path)
        return path


def is_php_path(key: str, value: str) -> bool:
    """A session store may also be a server, which is one of the application's backends."""
    return key != "session.save_path" or re.match(r"(\d+;)*/", value) is not None
