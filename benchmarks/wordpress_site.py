"""Debian's WordPress and MariaDB in a sandbox, without installing them on this machine.

The packages are unpacked into a directory, which is laid over /usr in the sandbox's own mounts.
The sandbox has no route out, and WordPress is also told to make no request and run no cron.
"""

from __future__ import annotations

from pathlib import Path

from tests.support.debs import recommended, unpacked
from tests.support.sandbox import Sandbox

POSTS = 50
POST = "/post-25/"
ROOT = "/usr/share/wordpress"
DATA = "/var/lib/mysql"
SOCKET = "/run/mysqld/mysqld.sock"
EXTENSIONS = {"mysqlnd": 10, "mysqli": 20, "pdo_mysql": 20, "gd": 20}  # With Debian's priorities.

CONFIG = """<?php
define('DB_PASSWORD', 'wordpress');
define('WP_HOME', (empty($_SERVER['HTTPS']) ? 'http://' : 'https://') . $_SERVER['HTTP_HOST']);
define('WP_SITEURL', WP_HOME);
define('WP_HTTP_BLOCK_EXTERNAL', true);
define('DISABLE_WP_CRON', true);
"""
DATABASE = """
CREATE DATABASE wordpress;
GRANT ALL ON wordpress.* TO wordpress@localhost IDENTIFIED BY 'wordpress';
"""
SITE = f"""<VirtualHost *:80>
    ServerName blog.test
    DocumentRoot {ROOT}
    Alias /wp-content /var/lib/wordpress/wp-content
    ErrorLog ${{APACHE_LOG_DIR}}/error.log
    CustomLog ${{APACHE_LOG_DIR}}/access.log combined
    <Directory {ROOT}>
        Options FollowSymLinks
        AllowOverride Limit Options FileInfo
        DirectoryIndex index.php
        Require all granted
    </Directory>
    <Directory /var/lib/wordpress/wp-content>
        Options FollowSymLinks
        Require all granted
    </Directory>
</VirtualHost>
"""
# WordPress itself writes the rules for its permalinks, as it does from its settings page.
INSTALL = f"""<?php
$_SERVER['HTTP_HOST'] = '127.0.0.1';
define('WP_INSTALLING', true);
function wp_mail() {{ return true; }}
require '{ROOT}/wp-load.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';
add_filter('pre_http_request', fn() => new WP_Error('blocked'));
wp_install('A blog', 'admin', 'admin@blog.test', true, '', wp_generate_password());
$words = str_repeat('Words on a page. ', 40);
$text = "<!-- wp:paragraph --><p>$words</p><!-- /wp:paragraph -->";
for ($post = 1; $post <= {POSTS}; $post++) {{
    wp_insert_post([
        'post_title' => "Post $post",
        'post_content' => str_repeat($text, 8),
        'post_status' => 'publish',
        'post_author' => 1,
    ]);
}}
$wp_rewrite->set_permalink_structure('/%postname%/');
$wp_rewrite->flush_rules(false);
$rules = explode("\\n", $wp_rewrite->mod_rewrite_rules());
insert_with_markers(ABSPATH . '.htaccess', 'WordPress', $rules);
"""


def _unpacked(php_version: str) -> Path:
    themes = [name for name in recommended("wordpress") if name.startswith("wordpress-theme-")]
    wanted = ["wordpress", *themes, "mariadb-server"]
    return unpacked("wordpress", *wanted, f"php{php_version}-mysql", f"php{php_version}-gd")


def install(box: Sandbox) -> None:
    """Do what the packages' scripts and an administrator would. Leaves MariaDB running."""
    root = _unpacked(box.php_version)
    box.overlay_usr(root)
    box.run("cp", "-a", root / "etc/mysql", root / "etc/wordpress", "/etc")
    box.run("cp", "-a", root / "var/lib/wordpress", "/var/lib")
    for name, priority in EXTENSIONS.items():
        ini = f"/etc/php/{box.php_version}/mods-available/{name}.ini"
        box.write(ini, f"extension={name}.so\n")
        for sapi in ("apache2", "cli", "fpm"):
            box.link(f"/etc/php/{box.php_version}/{sapi}/conf.d/{priority}-{name}.ini", ini)
    _start_mariadb(box)
    box.run("mariadb", input=DATABASE)
    box.write("/etc/wordpress/config-default.php", CONFIG)
    box.run("php", input=INSTALL)
    box.enable("rewrite")
    box.write("/etc/apache2/sites-available/blog.conf", SITE)
    box.link("/etc/apache2/sites-enabled/blog.conf", "../sites-available/blog.conf")
    box.path("/etc/apache2/sites-enabled/000-default.conf", follow=False).unlink()


def _start_mariadb(box: Sandbox) -> None:
    box.link("/etc/mysql/my.cnf", "mariadb.cnf")
    # Sandboxes share /tmp, where two servers would pick the same names.
    box.write("/etc/mysql/conf.d/sandbox.cnf", "[mysqld]\ntmpdir = /run/mysqld\n")
    if box.run("id", "mysql", check=False).returncode:
        box.run("useradd", "--system", "--user-group", "mysql")
    box.run("install", "-d", "-o", "mysql", "-g", "mysql", DATA, "/run/mysqld")
    box.run("mariadb-install-db", "--user=mysql", "--skip-test-db", "--skip-name-resolve")
    box.run("setsid", "--fork", "/usr/sbin/mariadbd", "--user=mysql", limited=True)
    box.wait_for(box.path(SOCKET).exists, "MariaDB to start")
