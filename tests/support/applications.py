"""Debian's WordPress and MediaWiki, and what a user does with each."""

import http.client
import json
import re
import urllib.error
import urllib.request
from http.cookiejar import CookieJar
from urllib.parse import urlencode, urlsplit

from benchmarks import wordpress_site
from tests.support.debs import unpacked
from tests.support.sandbox import WAIT_S, Response

USERS = ("Ann", "Bob")
PASSWORD = "a long password for a test"
GIF = b"GIF89a\1\0\1\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"


class Session:
    """One person's cookies. It follows redirects, and connects only to the sandbox."""

    def __init__(self, box, host):
        class Connection(http.client.HTTPConnection):
            def connect(self):
                self.sock = box.socket()
                self.sock.settimeout(WAIT_S)
                self.sock.connect(("127.0.0.1", 80))

        class Handler(urllib.request.HTTPHandler):
            def http_open(self, request):
                return self.do_open(Connection, request)

        self.host, cookies = host, urllib.request.HTTPCookieProcessor(CookieJar())
        self._opener = urllib.request.build_opener(
            Handler, cookies, urllib.request.ProxyHandler({})
        )

    def ask(self, path, data=None, headers=None):
        body = urlencode(data).encode() if isinstance(data, dict) else data
        request = urllib.request.Request(f"http://{self.host}{path}", body, headers or {})
        try:
            response = self._opener.open(request)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return Response(response.status, response.headers, response.read())

    def text(self, *args):
        response = self.ask(*args)
        assert response.status < 300, (args[0], response.status, response.body[:900])
        return response.body.decode()


class WordPress:
    host = "blog.test"
    root = "/var/lib/wordpress"
    public = ("/", "/post-1/", "/post-2/", "/?s=words")
    _SET_UP = f"""<?php
    $_SERVER['HTTP_HOST'] = '{host}';
    require '{wordpress_site.ROOT}/wp-load.php';
    array_map('wp_salt', ['auth', 'logged_in', 'nonce']);  # Else the first sign-ins race for them.
    wp_upload_dir();  # And the first uploads for this month's directory.
    foreach ({json.dumps(USERS)} as $name) {{
        wp_insert_user(['user_login' => $name, 'user_pass' => '{PASSWORD}', 'role' => 'editor',
            'user_email' => "$name@blog.test"]);
    }}
    """

    def __init__(self, box):
        wordpress_site.install(box)
        box.run("php", input=self._SET_UP)
        # Everybody here comments from one address, within seconds.
        plugin = "<?php add_filter('wp_is_comment_flood', '__return_false', 99);"
        box.write(f"{self.root}/wp-content/mu-plugins/hurry.php", plugin)
        box.run("install", "-d", f"{self.root}/wp-content/uploads")
        box.run("chown", "-R", "www-data", f"{self.root}/wp-content/uploads")

    def reader_of(self, page):
        found = re.search(r'Howdy, <span class="display-name">(\w+)', page)
        return found and found[1]

    def sign_in(self, session, name):
        session.text("/wp-login.php")
        session.text("/wp-login.php", {"log": name, "pwd": PASSWORD, "redirect_to": "/post-1/"})

    def _rest(self, session, path, data, headers=None):
        nonce = session.text("/wp-admin/admin-ajax.php?action=rest-nonce")
        headers = {"X-WP-Nonce": nonce, **(headers or {})}
        return json.loads(session.text(f"/wp-json/wp/v2/{path}", data, headers))

    def edit(self, session, name, text):
        """Gives the page's path."""
        path = f"/post-{USERS.index(name) + 1}/"
        number = re.search(r"postid-(\d+)", session.text(path))[1]
        self._rest(session, f"posts/{number}", {"content": text})
        return path

    def comment(self, session, name, text):
        """Gives the page that the user then sees."""
        number = re.search(r"postid-(\d+)", session.text("/post-1/"))[1]
        return session.text("/wp-comments-post.php", {"comment_post_ID": number, "comment": text})

    def upload(self, session, name, content):
        headers = {"Content-Type": "image/gif"}
        headers["Content-Disposition"] = f'attachment; filename="{name}.gif"'
        return urlsplit(self._rest(session, "media", content, headers)["source_url"]).path

    def keep_secret(self, session, text):
        """Gives a path at which only this user sees it."""
        # Two posts that are saved at once under one title can get the same path.
        post = self._rest(
            session, "posts", {"slug": text[::-1], "content": text, "status": "private"}
        )
        return urlsplit(post["link"]).path

    def sign_out(self, session):
        nonce = re.search(r"action=logout&\S+?_wpnonce=(\w+)", session.text("/"))[1]
        session.text(f"/wp-login.php?action=logout&_wpnonce={nonce}")


class MediaWiki:
    host = "wiki.test"
    root = "/var/lib/mediawiki"
    public = ("/wiki/Main_Page", "/wiki/Ann", "/wiki/Bob", "/index.php?title=Main_Page")
    _EXTENSIONS = ("intl", "mbstring", "xml", "dom", "xmlreader", "pdo_sqlite")
    _SETTINGS = """
$wgArticlePath = '/wiki/$1';
$wgEnableUploads = true;
$wgUseCdn = true;
$wgJobRunRate = 0;
$wgMainCacheType = CACHE_NONE;
$wgDisableSearchUpdate = true;
"""
    _SITE = f"""<VirtualHost *:80>
    ServerName {host}
    DocumentRoot {root}
    CustomLog ${{APACHE_LOG_DIR}}/access.log combined
    <Directory {root}>
        Options FollowSymLinks
        Require all granted
        RewriteEngine On
        RewriteRule ^wiki/ /index.php [L]
    </Directory>
</VirtualHost>
"""

    def __init__(self, box):
        php = box.php_version
        extensions = (f"php{php}-{x}" for x in ("sqlite3", "intl", "mbstring", "xml"))
        files = unpacked("mediawiki", "mediawiki", *extensions)
        box.overlay_usr(files)
        box.run("cp", "-a", files / "var/lib/mediawiki", "/var/lib")
        for name in self._EXTENSIONS:
            ini = f"/etc/php/{php}/mods-available/{name}.ini"
            box.write(ini, f"extension={name}.so\n")
            for sapi in ("apache2", "cli", "fpm"):
                box.link(f"/etc/php/{php}/{sapi}/conf.d/20-{name}.ini", ini)
        box.run("mkdir", "/etc/mediawiki", "/var/cache/mediawiki")

        def maintain(script, *args, **options):
            command = ("php", f"{self.root}/maintenance/{script}.php", *args)
            box.run(*command, env={"MW_INSTALL_PATH": self.root}, **options)

        maintain(
            *("install", "--dbtype=sqlite", "--dbpath=/var/lib/wiki", "--confpath=/etc/mediawiki"),
            *(f"--server=http://{self.host}", "--scriptpath=", f"--pass={PASSWORD}", "Wiki", "Ann"),
        )
        box.write("/etc/mediawiki/LocalSettings.php", self._SETTINGS, append=True)
        maintain("createAndPromote", "Bob", PASSWORD)
        for name in USERS:
            maintain("edit", name, input="A page.")
        written = ("/var/lib/wiki", "/var/cache/mediawiki", f"{self.root}/images")
        box.run("chown", "-R", "www-data", *written)
        box.enable("rewrite")
        box.write("/etc/apache2/sites-available/000-default.conf", self._SITE)

    def reader_of(self, page):
        found = re.search(r'"wgUserName":"(\w+)"', page)
        return found and found[1]

    def _api(self, session, action, kind="csrf", file=None, **fields):
        tokens = json.loads(
            session.text(f"/api.php?action=query&meta=tokens&format=json&type={kind}")
        )
        token = {
            "lgtoken" if kind == "login" else "token": tokens["query"]["tokens"][f"{kind}token"]
        }
        data, headers = {"action": action, "format": "json", **fields, **token}, {}
        if file:
            parts = [f'name="{x}"\r\n\r\n{y}'.encode() for x, y in data.items()]
            parts.append(b'name="file"; filename="a.gif"\r\n\r\n' + file)
            lead = b"--part\r\nContent-Disposition: form-data; "
            data = b"".join(lead + part + b"\r\n" for part in parts) + b"--part--\r\n"
            headers = {"Content-Type": "multipart/form-data; boundary=part"}
        answer = json.loads(session.text("/api.php", data, headers))
        assert "error" not in answer, answer
        return answer

    def sign_in(self, session, name):
        self._api(session, "login", "login", lgname=name, lgpassword=PASSWORD)

    def edit(self, session, name, text):
        self._api(session, "edit", title=name, text=text)
        return f"/wiki/{name}"

    def comment(self, session, name, text):
        self._api(session, "edit", title=f"Talk:{name}", section="new", summary="Note", text=text)
        return session.text(f"/wiki/Talk:{name}")

    def upload(self, session, name, content):
        done = self._api(session, "upload", file=content, filename=f"{name}.gif", ignorewarnings=1)
        return urlsplit(done["upload"]["imageinfo"]["url"]).path

    def keep_secret(self, session, text):
        self._api(session, "watch", "watch", titles=f"A {text}")
        return "/wiki/Special:EditWatchlist/raw"

    def sign_out(self, session):
        self._api(session, "logout")
