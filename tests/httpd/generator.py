"""Random configuration trees that use the whole language."""

import random
from dataclasses import dataclass, field
from pathlib import Path

from tests.httpd.standard_table import MODULES, MPMS
from tuner.httpd.semantics.mpm import MPM_DIRECTIVES


def load(module):
    return f"LoadModule {module}_module {MODULES}/mod_{module}.so"


NAMES = ("A", "a", "B", "Site")
NUMBERS = ("N", "n", "M", "FROM_ENV", "from_env")
OPTIONAL_MODULES = ("headers", "expires", "alias", "ldap", "rewrite")
FILE_NAMES = ("10.conf", "9.conf", "B.conf", "a.conf", ".hid.conf", "a.conf~", "a b.conf", "é.conf")
MODULE_TESTS = (
    *(name for m in OPTIONAL_MODULES for name in (f"mod_{m}.c", f"{m}_module")),
    *(name for m in MPMS for name in (f"{m}.c", f"mpm_{m}_module", f"mod_mpm_{m}.c")),
    *("util_ldap.c", "core.c", "http_core.c", "mod_so.c", "mod_version.c", "unixd_module"),
    *("Mod_Headers.c", "mod_headers", "mod_nothing.c", "core_module", "http_module"),
)
DIRECTIVE_TESTS = ("Header", "expiresactive", "ThreadsPerChild", "MinSpareServers", "Nope", "Use")
VERSION_TESTS = (
    *("2.4", ">= 2.4", "< 2.4", "> 2.4.30", "<= 2.4.999", "!= 2.2", "== 2", "!< 2.3", "> 2"),
    *("~ ^2\\.4", "/^2.[0-3]/", "= /4/", "!~ ^3", ">= 2.4 ", '>= "2.4" ', "< 3.", "! 2.4"),
)
WORDS = (
    *("plain", '"two words"', "'single quoted'", r'"a \" b"', r"back\\slash", r"one\slash", "#x"),
    *(
        'in"side',
        '"unclosed',
        "${A}",
        '"${Site} x"',
        "${map:key}",
        "$HOME",
        "${",
        "caf\udce9",
        "a>",
    ),
    *("no\xa0break", "${UNSET}", "${FROM_ENV}"),
)
VALUES = {
    "KeepAlive": ("On", "off", "OFF", '"on"', "On # why"),
    "KeepAliveTimeout": ("5", "0", "500ms", "2s", "1mi", "1h", "3sec", "+4"),
    "MaxKeepAliveRequests": ("0", "100", "-1", "many"),
    "Timeout": ("60", "0", "5m", "${N}"),
}
PER_DIRECTORY = {
    "HostnameLookups": ("On", "off", "Double"),
    "EnableSendfile": ("On", "Off"),
    "EnableMMAP": ("on", "off"),
    "Options": ("None", "All -Indexes", "+Indexes -ExecCGI", "Indexes FollowSymLinks"),
}
FAULTS = (
    *("KeepAliveTimeout 1m", "KeepAliveTimeout 1.5", "KeepAliveTimeout 5S", "KeepAliveTimeout -1"),
    *("KeepAliveTimeout soon", "KeepAlive yes", "Timeout 5 # why", "Timeout", "EnableMMAP 1"),
    *("ListenBacklog 0", "MinSpareServers 3", "ThreadsPerChild 8", "AsyncRequestWorkerFactor 0"),
    *("AsyncRequestWorkerFactor 1.5", "Options Indexes +ExecCGI", "Options +All", "Options Fast"),
    *("Options Indexes None", "AllowOverride All", "AllowOverride Some", "Include nothing.conf"),
    *("Include none/*.conf", "Include", "Define a:b c", "Define A b c", "Use Nothing"),
    *("</Directory>", "<Directory /x>", "<IfDefine A>", "<IfModule !nothing>", "</IfModule>"),
    *("<Location /x\n</Location>", "<Files x>\n</Files >", "<Files x>\n</Files> # end", "Error no"),
    *("<IfDefine !Z>\n</IfDefine> # end", "<IfDefine Z>\n</IfDefine> # end", "Header set a b"),
    *("<IfDefine>\n</IfDefine>", "<IfVersion >= two>\n</IfVersion>", "LockFile x"),
    *("<IfVersion <> 2>\n</IfVersion>", "KeepAliveTimeout never", "<Files x>\nTimeout 1\n</Files>"),
    *("<Directory /a b>\n</Directory>", "<VirtualHost>\n</VirtualHost>", "KeepAlive\xa0On"),
    *("<VirtualHost *:80>\n</VirtualHost>", "ServerName a # b", "Include httpd.conf", "Timeout 9"),
    *("UndefMacro nothing", "<Macro Loop>\nUse Loop\n</Macro>\nUse Loop", "MaxClients 50"),
    *("<IfDefine Z>\n<Files x>\n</IfDefine>", load("mpm_worker")),
)  # fmt: skip


@dataclass
class Case:
    root: Path
    defines: list = field(default_factory=list)
    env: dict = field(default_factory=dict)
    before: list = field(default_factory=list)
    after: list = field(default_factory=list)


def generate(root, seed):
    """Write one tree, whose main file is `root/httpd.conf`."""
    return _Generator(root, random.Random(seed)).case()


class _Generator:
    """`scope` is "main", "vhost" or "directory", so that most trees are valid."""

    def __init__(self, root, rng):
        self.root, self.rng, self.pick = root, rng, rng.choice
        self.mpm = rng.choice(MPMS)
        self.fault_rate = rng.choice((0, 0, 0.03))
        self.count = 0

    def case(self):
        head = [load("info"), load("env"), load("authz_core"), "ErrorLog /dev/null", "ServerName t"]
        late = [load(f"mpm_{self.mpm}"), load("macro")]
        self.rng.shuffle(late)
        early = self.pick((2, 2, 2, 2, 2, 1, 0))
        body = [*self.block("main", 0, 5), *late[early:], *self.block("main", 0, 9)]
        self.write("httpd.conf", [*head, *late[:early], *body])
        case = Case(self.root, self.rng.sample(NAMES, self.rng.randrange(3)))
        case.env = {name: str(self.number()) for name in ("FROM_ENV", "N", "M") if self.chance(0.9)}
        case.before = [self.pick(("Define N 40", "Timeout 7"))] * self.chance(0.2)
        case.after = [self.tunable("main")] * self.chance(0.2)
        return case

    def chance(self, probability):
        return self.rng.random() < probability

    def fresh(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def number(self):
        return self.pick((self.rng.randrange(-1, 70), self.rng.randrange(2000), 25, 64, 300_000))

    def block(self, scope, depth, most=3):
        kinds = [self.simple] * 5 + [self.variable, self.module]
        if depth < 4:
            kinds += [self.conditional] * 2 + [self.include, self.macro, self.section]
        lines = []
        for _ in range(self.rng.randint(0, most)):
            if self.chance(self.fault_rate):
                lines += self.pick(FAULTS).split("\n")
            lines += self.pick(kinds)(scope, depth + 1)
        return lines

    def tunable(self, scope):
        if scope == "main" and self.chance(0.6):
            names = (*MPM_DIRECTIVES[self.mpm], "MaxClients", "MaxRequestsPerChild")
            odd = (f"${{{self.pick(NUMBERS)}}}", "12k", "abc", '"30"', "4294967321", "007")
            return f"{self.pick(names)} {self.pick(odd) if self.chance(0.15) else self.number()}"
        values = PER_DIRECTORY if scope == "directory" else {**VALUES, **PER_DIRECTORY}
        name = self.pick(list(values))
        return f"{name} {self.pick(values[name])}"

    def simple(self, scope, depth):
        if self.chance(0.7):
            return [self.tunable(scope)]
        return ["PassEnv PATH" if self.chance(0.1) else f"UnsetEnv x {self.words()}"]

    def words(self):
        return " ".join(self.rng.choices(WORDS, k=self.rng.randint(1, 3)))

    def variable(self, scope, depth):
        name, number = self.pick(NAMES), self.pick(NUMBERS)
        value = self.pick(("word", '"two words"', "${B}x", '""', "'\"q r\"'"))
        return [
            self.pick(
                (
                    *(f"Define {name}", f'Define {name} "{self.fresh("v")}"', f"UnDefine {name}"),
                    *(f"Define {number} {self.number()}", f"Define Site {value}"),
                )
            )
        ]

    def module(self, scope, depth):
        return [load(self.pick(OPTIONAL_MODULES))]

    def conditional(self, scope, depth):
        name, tests = self.pick(
            (
                ("IfModule", MODULE_TESTS),
                ("IfDefine", (*NAMES, "FROM_ENV", '"A"', "A B", " A ", "${UNSET}")),
                ("IfVersion", VERSION_TESTS),
                ("IfFile", ("httpd.conf", "nothing", f'"{self.root}"', "./x/../httpd.conf")),
                ("IfDirective", DIRECTIVE_TESTS),
                ("IfSection", ("VirtualHost", "macro", "Proxy", "Timeout")),
            )
        )
        negation = "!" * (name != "IfVersion" and self.chance(0.4))
        return [f"<{name} {negation}{self.pick(tests)}>", *self.block(scope, depth), f"</{name}>"]

    def section(self, scope, depth):
        if scope == "main" and self.chance(0.6):
            name, args, inner = "VirtualHost", self.pick(("*:80", "*:80 *:443", '"*:81" ')), "vhost"
        elif scope == "directory":
            name, args, inner = "If", "\"%{HTTP_HOST} == 'a' && 2 > 1\"", scope
        else:
            name, inner = self.pick(("Directory", "Location", "Files")), "directory"
            args = self.pick(("/srv", '"/srv/a b"', '~ "^/x>y"', "/srv/*/www"))
        return [f"<{name} {args}>", *self.block(inner, depth, 4), f"</{name}>"]

    def include(self, scope, depth):
        folder = self.fresh("inc")
        names = self.rng.sample(FILE_NAMES, self.rng.randint(1, 3))
        for name in sorted({"z.conf", *names}):
            self.write(f"{folder}/{self.pick(('', '', 'sub/')) * (name != 'z.conf')}{name}",
                       self.block(scope, depth + 1, 2))  # fmt: skip
        if self.chance(0.3):
            (self.root / folder / "link.conf").symlink_to("z.conf")
        if self.chance(0.2) and (self.root / folder / "sub").exists():
            (self.root / folder / "linked").symlink_to("sub")
        sure = ("", "/", "/*.conf", "/z.conf", "/*", "/[a-z]*", "/?.conf", "/[!0-9].c*f")
        unsure = ("/*/*.conf", "/.*", "/none/*", "/none", "/{a,z}.conf", "/[^z]*", "/${UNSET}")
        optional = self.chance(0.4)
        tail = self.pick(sure + unsure * optional)
        start = self.pick(("", "", f"{self.root}/", "./", "x/../"))
        return [f'Include{"Optional" * optional} "{start}{folder}{tail}"']

    def macro(self, scope, depth):
        name = self.fresh("Mac")
        parameters = self.rng.sample(("$p", "$pp", "%q", "@r", "${s}"), self.rng.randrange(4))
        body = [f"UnsetEnv m {' '.join(f'{p} x{p}y' for p in parameters)}", "# $p", ""]
        body += self.block(scope, depth)
        lines = [f"<Macro {name} {' '.join(parameters)}>", *body, "</Macro>"]
        if scope == "main" and self.chance(0.1):
            lines += [f"<Macro {name}In>", "<VirtualHost *:82>", "</Macro>"]
            lines += [f"<Macro {name}Out>", "</VirtualHost>", "</Macro>"]
            lines += [f"Use {name}In", "Timeout 3", f"Use {name}Out"]
        for _ in range(self.rng.randint(0, 2)):
            values = self.rng.choices(("one", '"t w o"', "'q\"uo'", "${N}", "7"), k=len(parameters))
            lines.append(f"Use {self.pick((name, name.upper()))} {' '.join(values)}")
        return lines + [f"UndefMacro {name}"] * self.chance(0.3)

    def write(self, name, lines):
        end = self.pick(("\n", "\n", "\r\n"))
        text = end.join(self.disguise(line, end) for line in lines) + end * self.chance(0.8)
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        mark = "\ufeff" * self.chance(self.fault_rate)
        path.write_bytes((mark + text).encode("utf-8", "surrogateescape"))

    def disguise(self, line, end):
        """The same line, as somebody else might have typed it."""
        name, space, rest = line.partition(" ")
        name = self.pick((name, name, name, name.lower(), name.upper()))
        line = name + (space and self.pick((" ", " ", "\t", "   "))) + rest
        if self.chance(0.1):
            at = self.rng.randint(0, max(0, len(line) - 1))
            line = f"{line[:at]}\\{end}{line[at:]}"
        comments = ("", "# caf\udce9", f"# goes on \\{end}Timeout 1", "# stops \\ ", "  #<Files x>")
        before = self.pick(comments) + end if self.chance(0.15) else ""
        return before + self.pick(("", "", "  ", "\t")) + line + self.pick(("", "", "", " \t"))
