"""The configuration that installing the distribution's package would give, as far as it matters."""

from __future__ import annotations

from typing import NamedTuple

from tuner.probe.apache.discovery.installations import Installation


class _Package(NamedTuple):
    mpm: str
    sizing_file: str  # Where the package sizes the MPM, if it does.
    sizing: str
    settings: str
    document_root: str
    includes: tuple[str, ...]
    modules: str = "reqtimeout"  # Those that bear on advice. httpd's own build enables this one.


PREFORK = "StartServers 5;MinSpareServers 5;MaxSpareServers 10;MaxRequestWorkers {}"
THREADED = (
    "StartServers {};MinSpareThreads {};MaxSpareThreads {};ThreadLimit 64;ThreadsPerChild 25;"
    "MaxRequestWorkers {}"
)
DEBIAN_COMPRESSES = (
    "text/html text/plain text/xml text/css text/javascript application/x-javascript "
    "application/javascript application/ecmascript application/rss+xml application/wasm "
    "application/xml"
)
_PACKAGES = {
    "debian": _Package(
        "event",
        "{conf}/mods-enabled/mpm_event.conf",
        THREADED.format(2, 25, 75, 150),
        f"User www-data;Timeout 300;AddOutputFilterByType DEFLATE {DEBIAN_COMPRESSES}",
        "/var/www/html",
        ("{conf}/conf-enabled", "{conf}/sites-enabled"),
        "reqtimeout filter deflate",
    ),
    "rhel": _Package(
        "event", "", "", "User apache;EnableSendfile on", "/var/www/html", ("{prefix}/conf.d",)
    ),
    "suse": _Package(
        "prefork",
        "{conf}/server-tuning.conf",
        PREFORK.format(150) + ";ServerLimit 150;MaxConnectionsPerChild 10000",
        "User wwwrun;KeepAliveTimeout 15",
        "/srv/www/htdocs",
        ("{conf}/conf.d", "{conf}/vhosts.d"),
    ),
    "alpine": _Package(
        "prefork",
        "{conf}/conf.d/mpm.conf",
        PREFORK.format(250),
        "User apache",
        "/var/www/localhost/htdocs",
        ("{conf}/conf.d",),
    ),
    "arch": _Package("event", "", "", "User http", "/srv/http", ("{conf}/conf.d",)),
    "gentoo": _Package(
        "prefork",
        "{conf}/modules.d/00_mpm.conf",
        PREFORK.format(150) + ";MaxConnectionsPerChild 10000",
        "User apache;Timeout 300;KeepAliveTimeout 15",
        "/var/www/localhost/htdocs",
        ("{conf}/modules.d", "{conf}/vhosts.d"),
    ),
    "solaris": _Package(
        "event", "", "", "User webservd", "/var/apache2/2.4/htdocs", ("{conf}/conf.d",)
    ),
    "freebsd": _Package(
        "prefork", "", "", "User www", "/usr/local/www/apache24/data", ("{conf}/Includes",)
    ),
}


def stock_files(installation: Installation) -> dict[str, bytes]:
    package = _PACKAGES[installation.scheme.name]
    directories = [installation.fill(directory) for directory in package.includes]
    modules = [f"mpm_{package.mpm}", "authz_core", *package.modules.split()]
    lines = [
        *(f"LoadModule {name}_module modules/mod_{name}.so" for name in modules),
        "Listen 80",
        *package.settings.split(";"),
        f"DocumentRoot {package.document_root}",
        "<Directory />",
        "    AllowOverride None",
        "</Directory>",
    ]
    files = {}
    if package.sizing_file:
        path = installation.fill(package.sizing_file)
        files[path] = package.sizing.split(";")
        if path.rpartition("/")[0] not in directories:
            lines.append(f"Include {path}")
    files[installation.main_file] = lines + [
        f"IncludeOptional {each}/*.conf" for each in directories
    ]
    return {path: "".join(f"{line}\n" for line in text).encode() for path, text in files.items()}
