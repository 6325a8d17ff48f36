"""What a known base image holds once a Dockerfile's commands have run. Nothing is run."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from tuner.host.base import Host
from tuner.httpd.semantics.modules import MPMS, are_all_known, providers
from tuner.model.checkout import BuildCommand, Image, is_within
from tuner.model.setting import Origin
from tuner.model.unknown import known
from tuner.probe.checkout import base_images as table
from tuner.probe.checkout.base_images import DEBIAN_DIRECTORY, HTTPD_PREFIX, PHP_DIRECTORY, Base
from tuner.probe.checkout.dockerfile import ARCHIVE, substituted
from tuner.probe.textfiles import glob

_TOUCHES = (
    r"\ba2(?:en|dis)|/etc/apache2|APACHE_CONFDIR|\b(?:httpd|apache2)[-\w]*\.conf"
    r"|(?:apache2|HTTPD_PREFIX\}?)/conf|(?<![\w/])(?:\./)?conf/extra|LoadModule|\bapxs"
)
_SERVERS = ("httpd", "httpd-foreground", "apache2", "apache2ctl", "apachectl", "apache2-foreground")
_PATH = ("/usr/local/bin", "/usr/local/sbin", "/usr/bin", "/usr/sbin", "/bin", "/sbin")
_CHANGES_NO_SETTING = (
    *("chmod", "chown", "chgrp", "mkdir", "ls", "test", "[", "grep", "source", "."),
    *("openssl", "htpasswd", "touch"),
    *_SERVERS,
)
_BRINGS_PREFORK = r"php[\d.]*$|phpmy|.*-itk$"
_MAY_SET_UP_PHP = (
    rf"PHP_INI_DIR|{PHP_DIRECTORY}|php\.ini|xargs.*php-ext|php-ext.*\$(?!\(nproc|\(getconf)"
)
_PROGRAMS = (".py", ".pl", ".php", ".rb", ".js")
_KINDS = {"mod": "mods", "site": "sites", "conf": "conf"}
# A line with only these bears on no worker, timeout or module.
_HARMLESS = {
    *("servername", "serveradmin", "servertokens", "serversignature", "traceenable", "listen"),
    *("documentroot", "allowoverride", "directoryindex", "errorlog", "customlog", "user", "group"),
}
_MOST_SCRIPT_BYTES, _MOST_SCRIPTS = 65536, 20


class UnfollowedError(Exception):
    """A command changes Apache's files in a way that only running it would show."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin


class Build:
    """Raises UnfollowedError, since a guess at what a command does could give wrong advice."""

    def __init__(self, host: Host, image: Image, base: Base) -> None:
        self._host, self._image, self.base = host, image, base
        self.directory = HTTPD_PREFIX if base.kind == "httpd" else DEBIAN_DIRECTORY
        name = "conf/httpd.conf" if base.kind == "httpd" else "apache2.conf"
        self.main_file = f"{self.directory}/{name}"
        self.has_apache = base.kind != "debian"
        self.loads_modules: list[Origin] = []  # Commands that may enable others.
        self.added: list[str] = []  # Modules, in httpd.conf.
        self.includes: list[str] = []  # Added to httpd.conf.
        self._files = dict(table.HTTPD_FILES if base.kind == "httpd" else table.DEBIAN_FILES)
        self._enabled = {
            "mods": (table.HTTPD_MODULES if base.kind == "httpd" else table.DEBIAN_MODULES).split(),
            "sites": ["000-default"],
            "conf": [],
        }
        if base.kind == "php":
            self._files.update(table.PHP_FILES)
            self._enable("mods", "php")
        self._enabled["conf"] += (x[15:-5] for x in self._files if x.startswith("conf-available/"))
        self._mpm_doubt: Origin | None = None
        self._libraries: dict[str, str] = {}  # PHP's name leads to its settings.
        self._scripts: set[str] = set()
        self._texts: list[str] = []  # Of every command and script.
        self._places = {x: y for x, y in image.env.items() if re.search(_TOUCHES, y)}
        for command in image.commands:
            self._run(command)
        if self._mpm_doubt:
            raise UnfollowedError(self._mpm_doubt)

    def files(self) -> dict[str, bytes]:
        """By the server's path. A link is a file that includes what it leads to."""
        files = dict(self._files)
        if self.base.kind == "httpd":
            loads = map(load_line, self._enabled["mods"])
            includes = (f"Include {x}" for x in self.includes)
            lines = (f"ServerRoot {HTTPD_PREFIX}", *loads, table.HTTPD_MAIN, *includes)
            files["conf/httpd.conf"] = ";".join(lines)
        else:
            files.update(self._links())
        edits = [x for x in self._texts if re.search(_TOUCHES, x)]
        texts = {f"{self.directory}/{name}": _edited(text, edits) for name, text in files.items()}
        texts.update(self._php_files())
        return {path: f"{text};".replace(";", "\n").encode() for path, text in texts.items()}

    def _links(self) -> Iterator[tuple[str, str]]:
        for kind, names in self._enabled.items():
            for name in names:
                file = f"{kind}-available/{name}.conf"
                has_settings = kind != "mods" or file in self._files or self._is_own(file)
                if kind == "mods":
                    yield f"mods-enabled/{name}.load", load_line(name, self._libraries.get(name))
                    has_settings |= name in table.DEBIAN_UNLISTED
                    has_settings |= not are_all_known([f"{name}_module"])
                if has_settings:
                    yield f"{kind}-enabled/{name}.conf", f"Include {file}"

    def _php_files(self) -> Iterator[tuple[str, str]]:
        """None where a command may write PHP's settings."""
        text = "\n".join(x for x in self._texts if not re.search(r"php\.ini-(?:prod|devel)", x))
        loads = "opcache" in text or table.has_opcache(self.base.version)
        is_written = re.search(_MAY_SET_UP_PHP, text)
        if self.base.kind == "php" and loads is not None and not is_written:
            lines = "extension=sodium" + ";zend_extension=opcache" * loads
            yield f"{PHP_DIRECTORY}/conf.d/docker-php-ext.ini", lines

    def _is_own(self, name: str) -> bool:
        return self._host.is_file(f"{self.directory}/{name}")

    def _run(self, command: BuildCommand) -> None:
        """What a script or a condition does may not happen."""
        origin, text, is_certain = command
        if is_certain and re.search(r"<<-?['\"]?\w", text):  # Its lines are not among the commands.
            raise UnfollowedError(origin)
        is_certain = is_certain and not re.search(r"(?:^|[;&|]\s*)(?:if|for|while|case)\s", text)
        for words in _simple_commands(substituted(text, self._places)):
            line = " ".join(words)
            self._texts.append(line)
            if self._starts_otherwise(words) or self._may_overwrite(words):
                raise UnfollowedError(origin)
            if re.search(r"\bapt(?:-get|itude)?\b.* install\b", line):
                self._install(words, origin)
            elif re.search(_TOUCHES, line) and not self._follow(words, origin, is_certain):
                raise UnfollowedError(origin)
            for script in self._named_scripts(words, origin):
                self._run(BuildCommand(origin, script, is_certain=False))

    def _starts_otherwise(self, words: Sequence[str]) -> bool:
        """With another main file, or with directives among its options."""
        options = " ".join(words[1:]).replace(f"-f {self.main_file}", "")
        return posixpath.basename(words[0]) in _SERVERS and bool(
            re.search(r"(?<!\S)-[cCdf]", options)
        )

    def _may_overwrite(self, words: Sequence[str]) -> bool:
        """A tree that is not in the repository, copied to a directory above Apache's."""
        if words[0] not in ("COPY", "ADD") or len(words) != 3:
            return False
        is_tree = words[1].endswith(("/", "/.")) or re.search(ARCHIVE, words[1])
        return bool(is_tree) and is_within(self.directory, posixpath.normpath(words[2]))

    def _named_scripts(self, words: Sequence[str], origin: Origin) -> Iterator[str]:
        for word in () if words[0] in ("cd", "mkdir", "chmod", "chown", "COPY", "ADD") else words:
            directories = (*_PATH, *self._image.workdirs)
            paths = [posixpath.normpath(posixpath.join(x, word)) for x in directories]
            # `COPY start.sh /bin/start` does not show whether its target is a directory.
            paths += [x for x in self._image.copied_at if posixpath.dirname(x) in paths]
            for path in paths:
                if path not in self._scripts and len(self._scripts) < _MOST_SCRIPTS:
                    text = known(self._host.read_text(path, limit_bytes=_MOST_SCRIPT_BYTES)) or ""
                    if text and (path.endswith(".sh") or re.match(r"#!.*sh\b", text)):
                        self._scripts.add(path)
                        yield from re.findall(r"(?m)^[ \t]*([^#\s].*)", text.replace("\\\n", " "))
                    elif re.search(_TOUCHES, text) and (
                        text[:2] == "#!" or path.endswith(_PROGRAMS)
                    ):
                        raise UnfollowedError(origin)

    def _install(self, words: Sequence[str], origin: Origin) -> None:
        """A module's package enables it, and any of PHP's may bring mod_php and prefork."""
        is_listed = words[0] != "xargs" and not any("$" in word for word in words)
        modules = [x for x in words if x.startswith("libapache2-")]
        others = [x for x in modules if not x.startswith("libapache2-mod-php")]
        self.has_apache |= bool(modules) or "apache2" in words
        if others or not is_listed:
            self.loads_modules.append(origin)
        if self.base.kind == "debian" and others != modules:
            self._enable("mods", "php")
            if version := re.search(r"-mod-php(\d\.\d+)", " ".join(modules)):
                self._libraries["php"] = f"libphp{version[1]}"
        elif self.base.kind == "debian" and "php" not in self._enabled["mods"]:
            may_bring = not is_listed or any(re.match(_BRINGS_PREFORK, x) for x in words)
            self._mpm_doubt = origin if may_bring else self._mpm_doubt

    def _follow(self, words: Sequence[str], origin: Origin, is_certain: bool) -> bool:
        name, line = posixpath.basename(words[0]), " ".join(words)
        operands = [x for x in words[1:] if not x.startswith("-")]
        if name in _CHANGES_NO_SETTING:
            return not re.search(r"[>|]|a2", line)
        if name in ("COPY", "ADD"):  # Of what the repository lacks.
            return words[1].endswith((".crt", ".key", ".pem", "passwd", ".so"))
        if switch := re.fullmatch(r"a2(en|dis)(mod|site|conf)", name):
            self.has_apache = True
            if not is_certain and name == "a2enmod" and not re.search("mpm|php", line):
                self.loads_modules.append(origin)
                return True
            return is_certain and self._switch(_KINDS[switch[2]], operands, on=switch[1] == "en")
        if name in ("sed", "echo", "printf"):
            is_main = self.base.kind == "httpd" and words[-1].endswith("conf/httpd.conf")
            if is_main and is_certain and name == "sed":
                scripts = (x for word in operands[:-1] for x in word.split(";") if x.strip())
                return all(self._uncomment(x, origin) or _is_harmless([x]) for x in scripts)
            added = re.fullmatch(r"echo Include(?:Optional)? ([\w/.*-]+) >> \S+", line)
            if is_main and is_certain and added:
                self.includes.append(added[1])
                return True
            return self._edit(words)
        return is_certain and self._move(name, operands, origin)

    def _switch(self, kind: str, operands: Sequence[str], *, on: bool) -> bool:
        for operand in operands:
            name = re.sub(r"^php[\d.]+$", "php", re.sub(r"\.(?:conf|load)$", "", operand))
            files = (f"{kind}-enabled/{name}.{end}" for end in ("conf", "load"))
            if not re.fullmatch(r"[\w.-]+", name) or (not on and any(map(self._is_own, files))):
                return False
            if on:
                self._enable(kind, name)
            elif name in self._enabled[kind]:
                self._enabled[kind].remove(name)
        return True

    def _enable(self, kind: str, name: str) -> None:
        names = self._enabled[kind]
        if kind == "mods" and self.base.kind != "httpd":
            needs = (y for x, y in table.DEBIAN_NEEDS.items() if re.fullmatch(x, name))
            for other in (*needs, *["mpm_prefork"] * (name == "php")):
                self._enable(kind, other)
        if kind == "mods" and name.removeprefix("mpm_") in MPMS:
            names[:] = [x for x in names if not x.startswith("mpm_")]
            self._mpm_doubt = None
        if name not in names:
            names.append(name)

    def _uncomment(self, script: str, origin: Origin) -> bool:
        """A sed script that takes the `#` from one LoadModule or Include line, or adds it."""
        found = re.fullmatch(r"\s*(?:/.*/\s*)?s(\W)(.*?)\1(.*)\1g?\s*", script[:500])
        modules = {a or b for a, b in re.findall(r"(\w+)_module|mod_(\w+)\\?\.so", script)}
        examples = set(re.findall(r"(httpd-[\w-]+)\\?\.conf", script))
        if not found or len(modules) + len(examples) != 1:
            return False
        was, now = "#" in found[2], "#" in found[3]
        # The repository's own file may replace the one that was edited.
        copied = self._image.copied_at.get(self.main_file)
        copied = copied or self._image.copied_at.get(f"{self.directory}/conf")
        is_void = self._is_own("conf/httpd.conf") and not (copied and copied.line < origin.line)
        if was == now or is_void:
            return was != now
        for name in modules if was else ():
            self._enable("mods", name)
            self.added.append(name)
        self.includes += (f"conf/extra/{name}.conf" for name in examples if was)
        return was or any(name.startswith("mpm_") for name in modules)

    def _edit(self, words: Sequence[str]) -> bool:
        paths = [
            x for x in words[1:] if re.fullmatch(r"[\w/.*${}-]+", x) and re.search(_TOUCHES, x)
        ]
        if not _is_harmless([x for x in words[1:] if x not in paths]) or "mpm" in " ".join(paths):
            return False
        for path in paths if words[0] != "sed" else ():
            self._files.setdefault(self._inside(path), "")
        return True

    def _inside(self, path: str) -> str:
        path = re.sub(r"^\$\{?(?:APACHE_CONFDIR|HTTPD_PREFIX)\}?", self.directory, path)
        return posixpath.normpath(path).removeprefix(f"{self.directory}/")

    def _move(self, name: str, operands: Sequence[str], origin: Origin) -> bool:
        """`rm`, `ln`, and `cp` or `mv` to where httpd does not read."""
        paths = list(map(self._inside, operands))
        if self.base.kind == "httpd" or not paths:
            return False
        if name == "ln" and len(paths) == 2:
            found = re.search(r"(mods|sites|conf)-available/([^/]+)$", paths[0])
            links = (f"{found[1]}-enabled", f"{found[1]}-enabled/{found[2]}") if found else ()
            return bool(found and paths[1] in links and self._switch(found[1], [found[2]], on=True))
        if name in ("cp", "mv"):
            target = paths.pop()
            is_unread = is_within(target, "/tmp") or "-available/." in target
            if not (is_unread or target.endswith((".bak", ".orig", ".dist"))):
                return False
        elif name not in ("rm", "unlink"):
            return False
        for pattern in paths if name != "cp" else ():
            patterns = (pattern, f"{pattern}/*")
            if any(self._was_copied(x, origin) for x in patterns):
                return False
            for file in [x for x in self._files if any(fnmatchcase(x, y) for y in patterns)]:
                del self._files[file]
            for kind, names in self._enabled.items():
                link = f"{kind}-enabled/{{}}.{'load' if kind == 'mods' else 'conf'}"
                names[:] = [
                    x for x in names if not any(fnmatchcase(link.format(x), y) for y in patterns)
                ]
        return True

    def _was_copied(self, pattern: str, origin: Origin) -> bool:
        """Whether an earlier line put a file of the repository there."""
        earlier = [x for x, at in self._image.copied_at.items() if at.line < origin.line]
        files = glob(self._host, posixpath.join(self.directory, pattern), [])
        return any(is_within(file, place) for file in files for place in earlier)


def load_line(name: str, library: str | None = None) -> str:
    return f"LoadModule {name}_module modules/{library or f'mod_{name}'}.so"


def _edited(text: str, edits: Sequence[str]) -> str:
    """Without what a harmless edit may have made untrue."""
    if any("allowoverride" in x.lower() for x in edits):
        text = text.replace("Links;AllowOverride None", "Links;AllowOverride All")
    if any(re.search("(?i)/var/www|/htdocs|DocumentRoot", x) for x in edits):
        text = re.sub(r"DocumentRoot [^;]*;", "", text)
    return text


def _is_harmless(words: Sequence[str]) -> bool:
    """Whether these arguments of sed or echo name only a server, a port or a directory."""
    text = " ".join(words)
    named = {x for x in re.findall(r"[a-z]+", text.lower().replace("\\n", " ")) if x in providers()}
    return named <= _HARMLESS and bool(named or re.search(r"/var/www|/htdocs|\b80\b", text))


def _simple_commands(text: str) -> Iterator[list[str]]:
    """Each with its pipes and redirections, and without the variables that it is given."""
    lexer = shlex.shlex(text, posix=True, punctuation_chars=";&|<>")
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = [*lexer, ";"]
    except ValueError:
        words = ["sh", text, ";"]
    command: list[str] = []
    for word in words:
        if word not in (";", "&&", "||"):
            if command or not re.match(r"\w+=|exec$", word) or re.search(_TOUCHES, word):
                command.append(word)
        elif command:
            yield command
            command = []
