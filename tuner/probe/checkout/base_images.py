"""What the usual base images hold, as far as it bears on advice: one table.

From the Dockerfiles of docker-library/httpd and docker-library/php, httpd's own configuration and
Debian's apache2 package. In a text, `;` ends a line.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from tuner.model.config import Version
from tuner.probe.apache.discovery.fresh_install import (
    DEBIAN_COMPRESSES,
    PREFORK,
    THREADED,
)

HTTPD_PREFIX, DEBIAN_DIRECTORY, PHP_DIRECTORY = (
    "/usr/local/apache2",
    "/etc/apache2",
    "/usr/local/etc/php",
)
_OFFICIAL = r"(?:(?:docker\.io/)?library/|docker\.io/)?"
_DIGEST = r"(?:@sha256:\w+)?"
_TAGS = {
    "httpd": r"httpd(?::(?:(2(?:\.4(?:\.\d+)?)?)(?:-[\w.]+)?|[a-z][\w.]*))?",
    "php": r"php:(?:([7-9](?:\.\d+){0,2})-)?apache(?:-[a-z]+)?",
    # The oldest have Apache 2.2.
    "debian": r"(?:debian|ubuntu)()(?::(?!wheezy|squeeze|precise|[67]\b|1[0-3]\.[01][04])[\w.-]+)?",
}
ENVIRONMENT = {
    "httpd": {"HTTPD_PREFIX": HTTPD_PREFIX},
    "php": {"APACHE_CONFDIR": DEBIAN_DIRECTORY, "PHP_INI_DIR": PHP_DIRECTORY},
}
WORKDIR = {"httpd": HTTPD_PREFIX, "php": "/var/www/html"}


class Base(NamedTuple):
    """An image that tuner knows."""

    kind: str  # "httpd", "php", or "debian", which has Apache only once a command installs it.
    version: Version  # Of httpd or PHP, as far as the tag gives it.


def base_of(name: str) -> Base | None:
    for kind, tag in _TAGS.items():
        if found := re.fullmatch(_OFFICIAL + tag + _DIGEST, name):
            return Base(kind, tuple(int(x[:4]) for x in (found[1] or "").split(".") if x))
    return None


def has_opcache(version: Version) -> bool | None:
    """Whether the php image loads it. In June 2025 that became so for 8.1 and later."""
    if version and version < (8, 1) and version != (8,):
        return False
    return None if len(version) > 2 and version < (8, 5) else True


_ROOT_DIRECTORY = "<Directory />;AllowOverride None;Require all denied;</Directory>"
_COMBINED = r'LogFormat "%h %l %u %t \"%r\" %>s %O \"%{Referer}i\" \"%{User-Agent}i\"" combined'

DEBIAN_MODULES = (
    "mpm_event access_compat alias auth_basic authn_core authn_file authz_core authz_host"
    " authz_user autoindex deflate dir env filter mime negotiation reqtimeout setenvif status"
)
# What a2enmod enables first. The others need only modules that are enabled from the start.
DEBIAN_NEEDS = {
    "auth_form": "session",
    "authn_dbd": "dbd",
    "authnz_ldap": "ldap",
    "authz_dbd": "dbd",
    "cache_.*|file_cache": "cache",
    "dav_fs": "dav",
    "lbmethod_.*": "proxy_balancer",
    "proxy_.*": "proxy",
    "proxy_balancer": "slotmem_shm",
    "proxy_html": "xml2enc",
    "proxy_http2": "http2",
    "session_.*": "session",
    "ssl": "socache_shmcb",
}
# Their settings matter, and are not in this table.
DEBIAN_UNLISTED = ("cache_disk", "userdir")
DEBIAN_FILES = {
    "envvars": "export APACHE_RUN_USER=www-data;export APACHE_RUN_GROUP=www-data;"
    "export APACHE_PID_FILE=/var/run/apache2/apache2.pid;export APACHE_RUN_DIR=/var/run/apache2;"
    "export APACHE_LOCK_DIR=/var/lock/apache2;export APACHE_LOG_DIR=/var/log/apache2",
    "apache2.conf": "Timeout 300;KeepAlive On;MaxKeepAliveRequests 100;KeepAliveTimeout 5;"
    f"User www-data;{_ROOT_DIRECTORY};"
    "<Directory /var/www/>;Options Indexes FollowSymLinks;AllowOverride None;Require all granted;"
    f"</Directory>;{_COMBINED};"
    "IncludeOptional mods-enabled/*.load;IncludeOptional mods-enabled/*.conf;Include ports.conf;"
    "IncludeOptional conf-enabled/*.conf;IncludeOptional sites-enabled/*.conf",
    "ports.conf": "Listen 80;<IfModule ssl_module>;Listen 443;</IfModule>",
    "mods-available/mpm_prefork.conf": PREFORK.format(150),
    "mods-available/mpm_worker.conf": THREADED.format(2, 25, 75, 150),
    "mods-available/mpm_event.conf": THREADED.format(2, 25, 75, 150),
    "mods-available/deflate.conf": "<IfModule mod_filter.c>;"
    f"AddOutputFilterByType DEFLATE {DEBIAN_COMPRESSES};</IfModule>",
    "mods-available/reqtimeout.conf": "RequestReadTimeout header=20-40,minrate=500;"
    "RequestReadTimeout body=10,minrate=500",
    "mods-available/http2.conf": "Protocols h2 h2c http/1.1",
    "mods-available/ssl.conf": "SSLSessionCache shmcb:/var/run/apache2/ssl_scache(512000);"
    "SSLSessionCacheTimeout 300;SSLSessionTickets off",
    "sites-available/000-default.conf": "<VirtualHost *:80>;DocumentRoot /var/www/html;"
    "CustomLog /var/log/apache2/access.log combined;</VirtualHost>",
    **{
        f"conf-available/{name}.conf": ""
        for name in (
            *("charset", "localized-error-pages", "other-vhosts-access-log"),
            *("security", "serve-cgi-bin"),
        )
    },
}
PHP_FILES = {
    "conf-available/docker-php.conf": r"<FilesMatch \.php$>;SetHandler application/x-httpd-php;"
    "</FilesMatch>;<Directory /var/www/>;Options -Indexes;AllowOverride All;</Directory>"
}

HTTPD_MODULES = (
    "mpm_event authn_file authn_core authz_host authz_groupfile authz_user authz_core"
    " access_compat auth_basic reqtimeout filter mime log_config env headers setenvif version"
    " unixd status autoindex dir alias"
)
# The main file, after its LoadModule lines.
HTTPD_MAIN = (
    f"Listen 80;User www-data;{_ROOT_DIRECTORY};DocumentRoot {HTTPD_PREFIX}/htdocs;"
    f"<Directory {HTTPD_PREFIX}/htdocs>;Options Indexes FollowSymLinks;AllowOverride None;"
    'Require all granted;</Directory>;LogFormat "%h %l %u %t \\"%r\\" %>s %b" common;'
    "CustomLog /proc/self/fd/1 common"
)
# The examples that are left out, such as httpd-ssl.conf, stay unknown.
HTTPD_FILES = {
    "conf/extra/httpd-mpm.conf": f"<IfModule mpm_prefork_module>;{PREFORK.format(250)};</IfModule>;"
    f"<IfModule !mpm_prefork_module>;{THREADED.format(3, 75, 250, 400)};</IfModule>",
    "conf/extra/httpd-default.conf": "Timeout 60;KeepAlive On;MaxKeepAliveRequests 100;"
    "KeepAliveTimeout 5;HostnameLookups Off;<IfModule reqtimeout_module>;"
    "RequestReadTimeout header=20-40,MinRate=500 body=20,MinRate=500;</IfModule>",
    "conf/extra/httpd-autoindex.conf": "",
    "conf/extra/httpd-languages.conf": "",
    "conf/extra/httpd-multilang-errordoc.conf": "",
    "conf/extra/proxy-html.conf": "",
}
