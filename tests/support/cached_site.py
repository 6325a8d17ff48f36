"""A small application behind each kind of front controller, for the page cache."""

import secrets

CONFIG = "/etc/apache2/sites-available/000-default.conf"
STORE = "/var/cache/apache2/mod_cache_disk/tuner-pages"

# Every answer is unlike any other, so an equal one came from the cache. `h[]` asks for headers,
# as does X-Say, which is no part of the cache's key.
APPLICATION = """<?php
foreach ([...$_GET['h'] ?? [], ...explode('|', $_SERVER['HTTP_X_SAY'] ?? '')] as $line) {
    if ($line) header($line, false);
}
if (isset($_SERVER['HTTP_X_STATUS'])) http_response_code((int) $_SERVER['HTTP_X_STATUS']);
if (($_SERVER['HTTP_IF_NONE_MATCH'] ?? '') == '"1"') { http_response_code(304); exit; }
if (isset($_SERVER['HTTP_X_HOLD'])) {
    touch('/var/www/held/' . uniqid('', true));
    while (!file_exists('/var/www/released')) { usleep(5000); clearstatcache(); }
}
echo $_SERVER['REQUEST_URI'], ' ', $_COOKIE['who'] ?? 'guest', ' ', bin2hex(random_bytes(8));
echo str_repeat(' ', (int) ($_GET['pad'] ?? 0));
"""
_REWRITE = "RewriteEngine On\nRewriteCond %{REQUEST_FILENAME} !-f\nRewriteRule . /index.php [L]\n"
FRONT_CONTROLLERS = {
    "htaccess": "",
    "directory": f"<Directory ROOT>\n{_REWRITE}</Directory>\n",
    "vhost": "RewriteEngine On\nRewriteCond ROOT$1 !-f\nRewriteRule ^(/.+) /index.php [L]\n",
    "fallback": "<Directory ROOT>\nFallbackResource /index.php\n</Directory>\n",
}
_SITE = """<VirtualHost *:80>
ServerName {name}.test
ServerAlias *.{name}.test
DocumentRoot {root}
CustomLog /var/log/apache2/access.log vhost_combined
<Directory {root}>
AllowOverride All
</Directory>
{more}</VirtualHost>
"""


def install(box, more=""):
    """One site for each front controller, as NAME.test in /var/www/NAME."""
    box.enable("rewrite")
    sites = []
    for name, lines in FRONT_CONTROLLERS.items():
        root = f"/var/www/{name}"
        box.write(f"{root}/index.php", APPLICATION)
        box.write(f"{root}/style.css", "p {}")
        sites.append(_SITE.format(name=name, root=root, more=(lines + more).replace("ROOT", root)))
    box.write("/var/www/htaccess/.htaccess", _REWRITE)
    box.write(CONFIG, "".join(sites))


class Visitor:
    def __init__(self, box, name):
        self.box, self.host = box, f"{name}.test"

    def get(self, path, headers=None, **options):
        return self.box.get(path, {"Host": self.host, **(headers or {})}, **options)

    def cached(self, path=None, headers=None):
        """A new path, and its page, which now comes from the cache."""
        path = path or new_path()
        for _ in range(3):  # The store is emptied once, just after a reload.
            first = self.get(path, headers)
            if self.get(path, headers).body == first.body:
                return path, first.body
        raise AssertionError(f"{path} is not cached: {first.headers}")


def new_path():
    return f"/{secrets.token_hex(4)}/"
