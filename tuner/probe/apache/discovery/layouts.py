"""Where each distribution and product keeps Apache, and how it starts it: one table.

In a path, {conf} is the directory of the main file, {prefix} the one above it, and {suffix} what
names a second instance: "-shop" for /etc/apache2-shop, "@shop" for SUSE's /etc/apache2@shop.
"""

from __future__ import annotations

from typing import NamedTuple

from tuner.httpd.semantics.modules import ALWAYS_STATIC
from tuner.model.layout import DROP_IN

CORE_MODULES = ALWAYS_STATIC
# What Debian links in, and what a configuration that loads none of them must get from its binary.
USUAL_BUILT_INS = tuple(
    f"{name}_module" for name in ("watchdog", "log_config", "logio", "version", "unixd")
)
_SUSE_BUILT_INS = ("unixd_module", "systemd_module")


class Scheme(NamedTuple):
    """Where one kind of installation keeps its files."""

    name: str
    title: str
    main_files: tuple[str, ...] = ()  # Globs.
    # Where schemes share a main file, os-release decides, and then any one of these paths.
    # Those under {conf} or {prefix} also identify a copy of the tree that lies elsewhere.
    markers: tuple[str, ...] = ()
    os_ids: tuple[str, ...] = ()
    server_root: str = "{prefix}"  # As compiled in.
    binaries: tuple[str, ...] = ("{prefix}/bin/httpd",)
    built_ins: tuple[str, ...] = ()  # Assumed where the binary cannot be read.
    default_mpm: str = "event"
    env_files: tuple[str, ...] = ()  # Shell files that the start script reads.
    exports_all: bool = False  # Whether their variables reach httpd without `export`.
    options_variable: str = ""  # Holds more arguments for httpd.
    defines: tuple[str, ...] = ()  # What the start script passes with -D.
    binary_variable: str = ""  # Names another binary.
    main_file_variable: str = ""  # Names another main file.
    drop_ins: tuple[str, ...] = (f"{{conf}}/conf.d/{DROP_IN}", f"{{prefix}}/conf.d/{DROP_IN}")
    service: str = ""
    control: str = ""  # A script that knows the environment; else httpd is called directly.
    verbs: tuple[str, str, str, str] = ("configtest", "graceful", "stop", "start")
    generated: tuple[str, ...] = ()  # Files that its panel rewrites, as globs.
    panel: str = ""
    windows: bool = False


DEBIAN = Scheme(
    "debian",
    "Debian",
    ("/etc/apache2/apache2.conf", "/etc/apache2-*/apache2.conf"),
    markers=("{conf}/mods-enabled", "{conf}/envvars"),
    os_ids=("debian", "ubuntu"),
    server_root="{conf}",
    binaries=("/usr/sbin/apache2",),
    built_ins=USUAL_BUILT_INS,
    env_files=("{conf}/envvars",),
    options_variable="APACHE_ARGUMENTS",
    binary_variable="APACHE_HTTPD",
    drop_ins=(
        f"{{conf}}/conf-enabled/{DROP_IN}",
        f"{{conf}}/conf.d/{DROP_IN}",  # Before 2.4.
        f"{{conf}}/sites-enabled/{DROP_IN}",
    ),
    service="apache2",
    control="/usr/sbin/apache2ctl",
)

SUSE = Scheme(
    "suse",
    "SUSE",
    ("/etc/apache2/httpd.conf", "/etc/apache2@*/httpd.conf"),
    markers=("{conf}/server-tuning.conf", "{conf}/uid.conf", "/etc/sysconfig/apache2"),
    os_ids=("suse", "opensuse", "sles"),
    server_root="/srv/www",
    binaries=("/usr/sbin/httpd", "/usr/sbin/httpd-prefork", "/usr/sbin/httpd2-prefork"),
    built_ins=_SUSE_BUILT_INS,
    default_mpm="prefork",
    env_files=("/etc/sysconfig/apache2{suffix}",),
    main_file_variable="APACHE_HTTPD_CONF",
    drop_ins=(f"{{conf}}/conf.d/{DROP_IN}", f"{{conf}}/vhosts.d/{DROP_IN}"),
    service="apache2",
    control="/usr/sbin/apachectl",
    generated=("/etc/apache2*/sysconfig*.d/*",),
)

RHEL = Scheme(
    "rhel",
    "Red Hat",
    ("/etc/httpd/conf/httpd.conf", "/opt/rh/httpd24/root/etc/httpd/conf/httpd.conf"),
    markers=("{prefix}/conf.modules.d", "/etc/httpd/conf.d"),
    os_ids=("rhel", "centos", "fedora", "amzn", "rocky", "almalinux", "ol"),
    binaries=("{prefix}/../../usr/sbin/httpd",),
    default_mpm="prefork",
    env_files=("{prefix}/../sysconfig/httpd",),
    exports_all=True,
    options_variable="OPTIONS",
    binary_variable="HTTPD",
    drop_ins=(f"{{prefix}}/conf.d/{DROP_IN}",),
    service="httpd",
)

WINDOWS = Scheme(
    "windows",
    "Windows",
    (
        "/Apache2*/conf/httpd.conf",
        "/Bitnami/*/apache2/conf/httpd.conf",
        "/xampp/apache/conf/httpd.conf",
        "/wamp*/bin/apache/*/conf/httpd.conf",
        "/laragon/bin/apache/*/conf/httpd.conf",
        "/Program Files*/Apache*/Apache*/conf/httpd.conf",
    ),
    binaries=("{prefix}/bin/httpd.exe",),
    built_ins=("win32_module",),
    default_mpm="winnt",
    windows=True,
)

# A tree that follows no known scheme.
CUSTOM = Scheme("custom", "custom", built_ins=USUAL_BUILT_INS)

_OHS_COMPONENTS = "user_projects/domains/*/config/fmwconfig/components/OHS"

# In the order in which an installed server is looked for.
SCHEMES = (
    Scheme(
        "cpanel",
        "cPanel",
        ("/etc/apache2/conf/httpd.conf",),
        binaries=("/usr/sbin/httpd",),
        default_mpm="prefork",
        # pre_main_global.conf comes before WHM's own values, and would lose.
        drop_ins=(
            "{prefix}/conf.d/includes/pre_virtualhost_global.conf",
            "{prefix}/conf.d/includes/post_virtualhost_global.conf",
            f"{{prefix}}/conf.d/{DROP_IN}",
        ),
        service="httpd",
        generated=(
            "/etc/apache2/conf/httpd.conf",
            "/etc/apache2/conf.modules.d/*",
            "/etc/apache2/conf.d/php.conf",
            "/opt/cpanel/ea-php*/root/etc/php-fpm.conf",
            "/opt/cpanel/ea-php*/root/etc/php-fpm.d/*",
            "/etc/nginx/conf.d/ea-nginx.conf",
            "/etc/nginx/conf.d/users/*.conf",
        ),
        panel="WHM",
    ),
    DEBIAN,
    RHEL,
    Scheme(
        "arch",
        "Arch Linux",
        ("/etc/httpd/conf/httpd.conf",),
        markers=("/etc/arch-release", "/etc/httpd/conf/conf.d", "/etc/httpd/conf/extra"),
        os_ids=("arch",),
        binaries=("/usr/bin/httpd",),
        drop_ins=(f"{{conf}}/conf.d/{DROP_IN}",),
        service="httpd",
    ),
    SUSE,
    Scheme(
        "gentoo",
        "Gentoo",
        ("/etc/apache2/httpd.conf",),
        markers=("{conf}/modules.d/00_mpm.conf", "/etc/apache2/modules.d", "/etc/gentoo-release"),
        os_ids=("gentoo",),
        server_root="/usr/lib64/apache2",
        binaries=("/usr/sbin/apache2",),
        default_mpm="prefork",
        env_files=("/etc/conf.d/apache2",),
        options_variable="APACHE2_OPTS",
        main_file_variable="CONFIGFILE",
        drop_ins=(f"{{conf}}/modules.d/{DROP_IN}", f"{{conf}}/vhosts.d/{DROP_IN}"),
        service="apache2",
        control="/etc/init.d/apache2",
        verbs=("configtest", "reload", "stop", "start"),
    ),
    Scheme(
        "alpine",
        "Alpine",
        ("/etc/apache2/httpd.conf",),
        markers=("/etc/alpine-release", "/etc/apache2/conf.d/mpm.conf", "/etc/conf.d/apache2"),
        os_ids=("alpine",),
        server_root="/var/www",
        binaries=("/usr/sbin/httpd",),
        default_mpm="prefork",
        env_files=("/etc/conf.d/apache2",),
        options_variable="HTTPD_OPTS",
        binary_variable="HTTPD",
        main_file_variable="CONFIGFILE",
        drop_ins=(f"{{conf}}/conf.d/{DROP_IN}",),
        service="apache2",
    ),
    Scheme(
        "freebsd",
        "FreeBSD",
        ("/usr/local/etc/apache24/httpd.conf", "/usr/local/etc/apache22/httpd.conf"),
        os_ids=("freebsd",),
        server_root="/usr/local",
        binaries=("/usr/local/sbin/httpd",),
        default_mpm="prefork",
        env_files=("/etc/rc.conf", "/etc/rc.conf.d/apache24", "/usr/local/sbin/envvars"),
        options_variable="apache24_flags",
        drop_ins=(f"{{conf}}/Includes/{DROP_IN}",),
        service="apache24",
        control="/usr/local/etc/rc.d/apache24",
    ),
    Scheme(
        "solaris",
        "Solaris",
        ("/etc/apache2/2.4/httpd.conf",),
        server_root="/usr/apache2/2.4",
        binaries=("/usr/apache2/2.4/bin/httpd",),
        env_files=("{conf}/envvars",),
        drop_ins=(f"{{conf}}/conf.d/{DROP_IN}",),
        os_ids=("solaris", "openindiana"),
    ),
    Scheme(
        "upstream",
        "a source build or the Docker image",
        ("/usr/local/apache2/conf/httpd.conf", "/usr/local/apache/conf/httpd.conf"),
        env_files=("{prefix}/bin/envvars",),
    ),
    Scheme(
        "bitnami",
        "Bitnami",
        ("/opt/bitnami/apache/conf/httpd.conf", "/opt/bitnami/apache2/conf/httpd.conf"),
        env_files=("{prefix}/bin/envvars",),
        drop_ins=(f"{{conf}}/vhosts/{DROP_IN}",),
        generated=("/opt/bitnami/apache*/conf/bitnami/httpd.conf",),  # Its memory preset.
    ),
    Scheme(
        "xampp",
        "XAMPP",
        ("/opt/lampp/etc/httpd.conf",),
        default_mpm="prefork",
        env_files=("{prefix}/bin/envvars",),
        defines=("SSL", "PHP"),
        drop_ins=(),
    ),
    Scheme(
        "ohs",
        "Oracle HTTP Server",
        tuple(
            f"{home}/{_OHS_COMPONENTS}/{stage}*/httpd.conf"
            for stage in ("instances/", "")
            for home in ("/u0[12]/oracle", "/u0[12]/app/oracle/*", "/opt/oracle", "/opt/oracle/*")
        ),
        markers=("{conf}/mod_wl_ohs.conf", "{conf}/ohs.plugins.nodemanager.properties"),
        server_root="{conf}",
        binaries=(),
        drop_ins=(f"{{conf}}/moduleconf/{DROP_IN}",),
    ),
    WINDOWS,
)

# Plesk sits on the distribution's own layout.
PLESK_MARKERS = ("/usr/local/psa", "/opt/psa", "{conf}/plesk.conf.d")
PLESK_GENERATED = (
    "*/plesk.conf.d/*",
    "*/zz010_psa_httpd.conf",
    "/var/www/vhosts/system/*/conf/httpd*.conf",
    "/opt/plesk/php/*/etc/php-fpm.d/*",
)
