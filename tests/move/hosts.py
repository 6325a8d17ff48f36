"""Hosts with mod_php, as trees of files."""

from tests.support.advice import pool

RHEL_PHP_CONF = r"""AddType text/html .php
DirectoryIndex index.php
<IfModule !mod_php.c>
    <FilesMatch \.(php|phar)$>
        SetHandler "proxy:unix:/run/php-fpm/www.sock|fcgi://localhost"
    </FilesMatch>
</IfModule>
<IfModule mod_php.c>
    <FilesMatch \.(php|phar)$>
        SetHandler application/x-httpd-php
    </FilesMatch>
    php_value session.save_handler "files"
    php_value session.save_path    "/var/lib/php/session"
</IfModule>
"""
RHEL = {
    "/etc/httpd/conf/httpd.conf": (
        'ServerRoot "/etc/httpd"\nListen 80\nInclude conf.modules.d/*.conf\n'
        "User www-data\nGroup www-data\nServerName localhost\nPidFile /run/apache2/apache2.pid\n"
        "ErrorLog /var/log/apache2/error.log\nTypesConfig /etc/mime.types\n"
        'DocumentRoot "/var/www/html"\n<Directory />\nAllowOverride None\n</Directory>\n'
        "<Directory /var/www/html>\nAllowOverride All\nphp_admin_value memory_limit 99M\n"
        "</Directory>\nIncludeOptional conf.d/*.conf\n"
    ),
    "/etc/httpd/conf.modules.d/00-base.conf": "".join(
        f"LoadModule {x}_module modules/mod_{x}.so\n" for x in ("authz_core", "dir", "env", "mime")
    ),
    "/etc/httpd/conf.modules.d/00-mpm.conf": (
        "LoadModule mpm_prefork_module modules/mod_mpm_prefork.so\n"
        "#LoadModule mpm_event_module modules/mod_mpm_event.so\nMaxSpareServers 20\n"
    ),
    "/etc/httpd/conf.modules.d/20-php.conf": (
        "<IfModule prefork.c>\n  LoadModule php_module modules/libphp.so\n</IfModule>\n"
        "<IfModule !prefork.c>\n  LoadModule php_module modules/libphp-zts.so\n</IfModule>\n"
    ),
    "/etc/httpd/conf.d/php.conf": RHEL_PHP_CONF,
    "/etc/php.ini": "memory_limit = 128M\n",
    "/etc/php.d/10-site.ini": "precision = 12\n",
    "/etc/php-fpm.conf": "include=/etc/php-fpm.d/*.conf\n[global]\npid = /run/php-fpm/fpm.pid\n",
    "/etc/php-fpm.d/www.conf": pool(50, 5, 5, 35).replace("/run/php/", "/run/php-fpm/")
    + "group = www-data\nlisten.owner = www-data\n"
    + "php_admin_value[error_log] = /var/log/php-fpm/www-error.log\n"
    + "php_value[session.save_handler] = files\n",
    "/usr/lib/systemd/system/php-fpm.service": "[Service]\nExecStart=/usr/sbin/php-fpm\n",
    "/usr/lib/systemd/system/httpd.service": "[Service]\nExecStart=/usr/sbin/httpd -DFOREGROUND\n",
    "/var/www/html/.htaccess": "php_value precision 7\n",
}
