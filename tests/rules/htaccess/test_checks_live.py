"""Whatever passes the checks on a copied directive, real Apache accepts without a warning."""

import os
import random

from tuner.httpd.syntax.htaccess import read_access_file
from tuner.model.config import Config
from tuner.model.errors import InputError
from tuner.model.htaccess import AccessFile
from tuner.rules.htaccess.allowlist import ALLOWED
from tuner.rules.htaccess.copying import BlockedError, Copier
from tuner.subsystems.apache import directive_lines

TRIES = int(os.environ.get("HTACCESS_TRIES", "12000"))
EXTRA = ("rewrite", "headers", "expires", "speling", "authz_groupfile")
STOCK = """access_compat alias auth_basic authn_core authn_file authz_core authz_host authz_user
    autoindex deflate dir env filter mime negotiation php setenvif version"""
SEEDS = r"""
RewriteRule ^(a|[b-d]+)\.x{1,2}$ /b?$1 [L,R=301,E=a:b]
RewriteRule "!(?i:a)(?<!b)[[:alpha:]]\d" - [F]
RewriteCond %{HTTP_HOST} !^(?P<n>w)\1[^/.]*? [NC,OR]
RewriteCond %{REQUEST_FILENAME} !-f
RewriteCond expr "%{HTTPS} == 'on' || -R '10.0.0.0/8'"
RewriteOptions Inherit
Header always set X "a %{B}e %t" env=!C
Header edit X ^a(b) c "expr=%{REQUEST_STATUS} -eq 200"
Header set X "expr=a %{HTTP_HOST}"
RequestHeader unset X
Require ip 10.1 192.168.0.0/255.255.0.0 2001:db8::/32
Require expr !(req('a') =~ m#^b/c#i) && -n %{QUERY_STRING}
Require all denied
Require method GET POST
Require user ann bob
Require host a.example
Allow from 10.1. .example.org env=a 10.0.0.1/8
Options All -Indexes +MultiViews
Redirect 301 /a http://b/
RedirectMatch gone ^/a(.*)
ErrorDocument 404 "/a b %{REQUEST_URI}"
AuthName "a b"
SetEnvIf ^X-.* ^a(b)$ c=$1 !d
SetEnvIfExpr "tolower(%{HTTP:a}) =~ /b\.(c)/" d
ExpiresByType text/css "access plus 1 year 2 days"
FileETag MTime Size
IndexOptions +FancyIndexing NameWidth=*
AddOutputFilterByType DEFLATE text/css
AddType text/x .a .b
php_value memory_limit 1M
<Files "a*">|<Limit GET POST>|Require valid-user|</Limit>|</Files>
<FilesMatch "\.(a|b)$">|<If "%{HTTP_HOST} != 'a'">|SetEnv a|</If>|<Else>|</Else>|</FilesMatch>
<RequireAll>|Require local|<RequireNone>|Require env a|</RequireNone>|</RequireAll>
<RequireAll>|Require not ip 10|Require all granted|</RequireAll>
<IfVersion >= 2.4>|<IfModule mod_dir.c>|DirectoryIndex a b|</IfModule>|</IfVersion>
""".strip().split("\n")
NOISE = (*"\"'\\()[]{}<>|!^$%#*+?.,:=-/~ 019aZé", '""', "not ", "\\u", "(?", "[:", "{99999}")


def mutated(rng):
    seed = rng.choice(SEEDS)
    lines = seed.replace("a|b", "a").split("|") if seed[0] == "<" else [seed]
    for _ in range(rng.randint(0, 2)):
        row = rng.randrange(len(lines))
        line, kind = lines[row], rng.random()
        words, at = line.split(" "), rng.randint(len(line.split(" ")[0]), len(line))
        if kind < 0.6:
            lines[row] = line[:at] + rng.choice(("", *NOISE)) + line[at + rng.randint(0, 2) :]
        elif kind < 0.75:
            del words[rng.randrange(len(words))]
            lines[row] = " ".join(words)
        elif kind < 0.9:
            lines[row] = " ".join([rng.choice(sorted(ALLOWED)), *words[rng.randint(1, 3) :]])
        else:
            lines[row:row] = rng.choice(SEEDS[-5:]).replace("a|b", "a").split("|")
    return "\n".join(lines) + "\n"


def test_apache_accepts_every_mutation_that_would_be_copied(sandbox):
    modules = tuple(f"{name}_module" for name in (*STOCK.split(), *EXTRA))
    copier, rng = Copier(Config("", "", (2, 4, 62), "event", modules, (), ()), ()), random.Random(1)
    texts, copied = dict.fromkeys(mutated(rng) for _ in range(TRIES)), {}
    for text in texts:
        try:
            directives, written = read_access_file(text.encode(), "/a/.htaccess")
            block = copier.block(AccessFile("/a/.htaccess", directives).with_text(written), "All")
        except (InputError, BlockedError):
            continue
        copied[text] = "".join(f"{line}\n" for line in directive_lines([block]))
    box = sandbox(php="mod_php")
    box.enable(*EXTRA)
    warnings = box.configtest()
    path = "/etc/apache2/conf-enabled/copies.conf"
    box.write(path, "".join(copied.values()).encode())

    assert {f"{seed}\n" for seed in SEEDS if seed[0] != "<"} <= set(copied)
    assert len(texts) / 10 < len(copied) < len(texts)
    assert box.configtest() == warnings
