"""Where each packaging of PHP keeps its files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple, Optional

from tuner.host.base import Host
from tuner.probe.textfiles import glob


class FpmLayout(NamedTuple):
    """In the table, `{v}` is the version as the main file's path spells it; `{vv}` has no dot."""

    main_file: str
    service: str
    binary: str
    prefix: str  # What relative paths start from.
    ini_home: str  # The directory of php.ini.
    ini_directory: str
    marker: str = "/"  # A directory that tells apart layouts with the same main file.
    version: str = "{v}"


def _collection(etc: str, root: str, service: str) -> FpmLayout:
    binary = f"{root}/usr/sbin/php-fpm"
    return FpmLayout(f"{etc}/php-fpm.conf", service, binary, f"{root}/usr", etc, f"{etc}/php.d")


def _system(etc: str, service: str, binary: str, scan: str = "") -> FpmLayout:
    return FpmLayout(f"{etc}/php-fpm.conf", service, binary, "/usr", etc, scan or f"{etc}/conf.d")


def _bundle(root: str, service: str, scan: str) -> FpmLayout:
    etc = f"{root}/etc"
    binary = f"{root}/sbin/php-fpm"
    return FpmLayout(f"{etc}/php-fpm.conf", service, binary, root, etc, f"{etc}/{scan}")


_FPM_LAYOUTS = (
    # Debian and Ubuntu, now and with PHP 5
    _system("/etc/php/{v}/fpm", "php{v}-fpm", "/usr/sbin/php-fpm{v}"),
    _system("/etc/php5/fpm", "php5-fpm", "/usr/sbin/php5-fpm")._replace(
        marker="/etc/php5/fpm/pool.d"
    ),
    # The RHEL family, Remi, Software Collections and cPanel
    _collection("/etc", "", "php-fpm"),
    _collection("/etc/opt/remi/php{v}", "/opt/remi/php{v}/root", "php{v}-php-fpm"),
    _collection("/etc/opt/rh/rh-php{v}", "/opt/rh/rh-php{v}/root", "rh-php{v}-php-fpm"),
    _collection(
        "/opt/cpanel/ea-php{v}/root/etc", "/opt/cpanel/ea-php{v}/root", "ea-php{v}-php-fpm"
    ),
    # SUSE
    _system("/etc/php{v}/fpm", "php-fpm", "/usr/sbin/php-fpm", "/etc/php{v}/conf.d"),
    # Alpine
    _system("/etc/php{v}", "php-fpm{v}", "/usr/sbin/php-fpm{v}"),
    # Arch
    _system("/etc/php", "php-fpm", "/usr/bin/php-fpm"),
    _system("/etc/php-legacy", "php-fpm-legacy", "/usr/bin/php-fpm-legacy"),
    # Gentoo
    _system(
        "/etc/php/fpm-php{v}",
        "php-fpm@{v}",
        "/usr/lib64/php{v}/bin/php-fpm",
        "/etc/php/fpm-php{v}/ext-active",
    ),
    # FreeBSD, then the Docker image
    _bundle("/usr/local", "php_fpm", "php")._replace(marker="/usr/local/etc/rc.d"),
    _bundle("/usr/local", "php-fpm", "php/conf.d")._replace(ini_home="/usr/local/etc/php"),
    _bundle("/opt/bitnami/php", "php-fpm", "conf.d"),
    _bundle("/opt/plesk/php/{v}", "plesk-php{vv}-fpm", "php.d"),
)

# By the path of mod_php's library: the directory of php.ini, and the scan directory.
_MOD_PHP_LAYOUTS = (
    (r".*/libphp(\d+\.\d+)\.so", "/etc/php/{v}/apache2", "/etc/php/{v}/apache2/conf.d"),
    (r".*/libphp(\d\d)\.so", "/etc/opt/remi/php{v}", "/etc/opt/remi/php{v}/php.d"),
    (r".*/libphp(5)\.so", "/etc/php5/apache2", "/etc/php5/apache2/conf.d"),
    (r".*/mod_php(\d+)\.so", "/etc/php{v}/apache2", "/etc/php{v}/conf.d"),
    (r".*/mod_php(\d+)\.so", "/etc/php{v}", "/etc/php{v}/conf.d"),
    (
        r".*/php(\d+\.\d+)/apache2/.*",
        "/etc/php/apache2-php{v}",
        "/etc/php/apache2-php{v}/ext-active",
    ),
    (r"(/opt/cpanel/ea-php\d+/root)/.*", "{v}/etc", "{v}/etc/php.d"),
    (r"(/opt/bitnami)/.*", "{v}/php/etc", "{v}/php/etc/conf.d"),
    (r"(/opt/lampp)/.*", "{v}/etc", ""),
    (r"(/usr/local)/libexec/apache.*", "{v}/etc", "{v}/etc/php"),
    (r"().*", "/usr/local/etc/php", "/usr/local/etc/php/conf.d"),
    (r"().*", "/etc", "/etc/php.d"),
    (r"().*", "/etc/php", "/etc/php/conf.d"),
)


def installed_fpms(host: Host) -> Iterator[FpmLayout]:
    """Every layout whose main file is there, filled in. In a copy, its pools are enough."""
    seen = set()
    for layout in _FPM_LAYOUTS:
        pattern = re.escape(layout.main_file).replace(re.escape("{v}"), r"(\d+(?:\.\d+)?)")
        anywhere = layout._replace(main_file=layout.main_file.replace("{v}", "[0-9]*"))
        implied = (x.rsplit("/", 2)[0] + "/php-fpm.conf" for x in pool_files(host, anywhere))
        for path in (*glob(host, anywhere.main_file, []), *implied):
            match = re.fullmatch(pattern, path)
            if match and path not in seen and host.is_dir(layout.marker):
                seen.add(path)
                spelt = "".join(match.groups())
                yield FpmLayout._make(t.format(v=spelt, vv=spelt.replace(".", "")) for t in layout)


def pool_files(host: Host, layout: FpmLayout) -> list[str]:
    """Those that a packaged main file would include. A live host's own main file decides."""
    directory = layout.main_file.rpartition("/")[0]
    names = () if host.live else ("pool.d", "php-fpm.d", "fpm.d")
    return [path for name in names for path in glob(host, f"{directory}/{name}/*.conf", [])]


def dotted_version(spelt: str) -> Optional[str]:
    """`82` and `8.2` are both 8.2; `8` alone is too little."""
    match = re.fullmatch(r"(\d)\.?(\d+)", spelt)
    return f"{match[1]}.{match[2]}" if match else None


def mod_php_directories(host: Host, library: str) -> tuple[str, str]:
    """The directory of php.ini and the scan directory; empty where none is found."""
    for pattern, home, scan in _MOD_PHP_LAYOUTS:
        if match := re.fullmatch(pattern, library) or re.fullmatch(
            pattern, host.real_path(library)
        ):
            home, scan = home.format(v=match[1]), scan.format(v=match[1])
            if host.is_file(f"{home}/php.ini") or (not match[1] and host.is_dir(scan)):
                return home, scan
            if scan.startswith(f"{home}/") and host.is_dir(scan):
                return home, scan
    return "", ""
