"""Random document trees in a sandbox, and what happens to them."""

import os
import random
import shutil

HOME = "/srv/site"  # Holds all that is served.
TWIN = "/srv/twin"  # A link to it, under which Apache never stops reading the files.
BASES = ("html", "extra", "outside")  # The document root, an alias, and what only links reach.
PAGES = ("a.txt", "b.sql")
WWW_DATA, DAEMON = 33, 1

DENYING = (
    "Require all denied",
    "Deny from all",
    "Require ip 10.1",
    "<Files b.sql>\nRequire all denied\n</Files>",
    '<FilesMatch "\\.txt$">\nOrder allow,deny\n</FilesMatch>',
    "RewriteEngine On\nRewriteRule \\.sql$ - [F]",
    "RedirectMatch 403 a\\.txt$",
)
OTHER = (
    "Require all granted",
    "Allow from all",
    "RewriteEngine On\nRewriteRule ^old$ a.txt",
    "Options -Indexes",
    "Header set X-Rule 1",
)
# Owner, group and mode.
ODD_DIRECTORIES = (
    *((0, WWW_DATA, 0o750), (0, 0, 0o700), (WWW_DATA, WWW_DATA, 0o700)),
    *((0, DAEMON, 0o705), (0, 0, 0o711), (WWW_DATA, WWW_DATA, 0o775)),
)
ODD_FILES = ((0, WWW_DATA, 0o640), (0, 0, 0o600), (0, DAEMON, 0o604), (WWW_DATA, WWW_DATA, 0o644))


class RandomTree:
    """Every .htaccess file holds a secret of its own. Paths are relative to HOME."""

    def __init__(self, box, seed):
        self.random = random.Random(seed)
        self.home = box.path(HOME)
        shutil.rmtree(self.home, ignore_errors=True)
        self.home.mkdir()
        box.link(TWIN, HOME)
        self.directories, self.links, self._names = [], {}, 0
        for base in BASES:
            self._make_directory(base)
        for _ in range(self.random.randint(2, 6)):
            self.add_directory()
        for directory in self.directories:
            if self.random.random() < 0.5:
                self._write_rules(directory)
        self._layout = self.random.choice(("main", "vhost", "outer"))
        self._deeper = self.random.choice(self.directories), self.random.choice(("None", "All"))
        for change in (self.add_link, self.restrict):
            if self.random.random() < 0.25:
                change()

    def config(self, home, port):
        def section(path, override):
            return f"<Directory {home}{path}>\nAllowOverride {override}\n</Directory>\n"

        served = f"DocumentRoot {home}/html\nAlias /extra {home}/extra\n"
        paths = ("",) if self._layout == "outer" else ("/html", "/extra")
        sections = "".join(section(path, "All") for path in paths)
        if "/" in self._deeper[0]:
            sections += section(f"/{self._deeper[0]}", self._deeper[1])
        inside, outside = (sections, "") if self._layout == "vhost" else ("", sections)
        opened = f"<Directory {home}>\nOptions +Indexes\nRequire all granted\n</Directory>\n"
        return f"{opened}{outside}<VirtualHost *:{port}>\n{served}{inside}</VirtualHost>\n"

    def pages(self):
        """Each URL, with its path as Apache walks it. It takes one link at most."""
        linked = (
            link + directory.removeprefix(target)
            for link, target in self.links.items()
            for directory in self.directories
            if f"{directory}/".startswith(f"{target}/")
        )
        served = (x for x in (*self.directories, *linked) if not x.startswith("outside"))
        paths = (f"{directory}/{name}" for directory in served for name in ("", *PAGES))
        return {f"/{path}".removeprefix("/html"): f"{HOME}/{path}" for path in paths}

    def guarded(self):
        return [x for x in self.directories if (self.home / x / ".htaccess").exists()]

    def add_directory(self):
        self._make_directory(self._new_name())

    def add_rules(self):
        if bare := [x for x in self.directories if x not in self.guarded()]:
            self._write_rules(self.random.choice(bare))

    def add_link(self):
        """To a directory, which may be above it, or to one that does not exist yet."""
        link, target = self._new_name(), self.random.choice((*self.directories, "outside/later"))
        (self.home / link).symlink_to(f"{HOME}/{target}")
        self.links[link] = target

    def add_link_target(self):
        if "outside/later" not in self.directories:
            self._make_directory("outside/later")
            self._write_rules("outside/later")

    def edit_rules(self):
        if guarded := self.guarded():
            self._write_rules(self.random.choice(guarded))

    def delete_rules(self):
        if guarded := self.guarded():
            (self.home / self.random.choice(guarded) / ".htaccess").unlink()

    def restrict(self):
        """Only before the first step: afterwards a mode is no rule that tuner could report."""
        files = [(f"{x}/.htaccess", ODD_FILES) for x in self.guarded()]
        directories = [(x, ODD_DIRECTORIES) for x in ("", *self.directories)]
        path, choices = self.random.choice(files + directories)
        uid, gid, mode = self.random.choice(choices)
        os.chown(self.home / path, uid, gid)
        (self.home / path).chmod(mode)

    def _new_name(self):
        self._names += 1
        return f"{self.random.choice(self.directories)}/d{self._names}"

    def _make_directory(self, path):
        (self.home / path).mkdir()
        for page in PAGES:
            (self.home / path / page).write_text("page")
        self.directories.append(path)

    def _write_rules(self, directory):
        rules = self.random.choice(self.random.choice((DENYING, OTHER)))
        secret = f"SetEnv KEY secret{self.random.getrandbits(48)}"
        (self.home / directory / ".htaccess").write_text(f"{rules}\n{secret}\n")
