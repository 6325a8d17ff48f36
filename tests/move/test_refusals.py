"""What cannot be carried is refused, with its line, and nothing is changed."""

import pytest

from tests.support.advice import MAIN, POOL, SITE, pool, running, worker
from tuner.model.errors import RemedyError
from tuner.model.units import MIB

PHP = "LoadModule php_module /usr/lib/apache2/modules/libphp8.2.so\nDocumentRoot /srv/www\n"
PHP += "<Directory /srv/www>\nAllowOverride All\n</Directory>\n"
PHP += "<Files *.php>\nSetHandler application/x-httpd-php\n</Files>\n"
FIRST = 9  # The line that a test's own text begins on.
FPM = {
    "/etc/php/8.2/fpm/php-fpm.conf": "include=/etc/php/8.2/fpm/pool.d/*.conf\n",
    "/etc/php/8.2/apache2/php.ini": "precision = 14\n",
    "/etc/php/8.2/fpm/php.ini": "precision = 14\n",
    POOL: pool(),
    "/srv/www/index.php": "",
}
HTACCESS = "/srv/www/.htaccess"
IN_USE = (
    '<Location /api>\nSetHandler "proxy:unix:/run/php/www.sock|fcgi://localhost"\n</Location>\n'
)
TWO_SITES = (
    "<VirtualHost *:80>\nServerName a\n{}</VirtualHost>\n<VirtualHost *:80>\n</VirtualHost>\n"
)
EVERY_HOME = "<Directory /home/*/www>\nphp_admin_flag engine off\n</Directory>\n"
NAMED = {"remedies": ("mpm-choice",), "only": ("mpm-choice",)}


@pytest.fixture
def host(server):
    def make(config="", files=(), **options):
        return server(PHP + config, mpm="prefork", files={**FPM, **dict(files)}, **options)

    return make


def refusal(host, **options):
    with pytest.raises(RemedyError) as raised:
        host.patch(**NAMED, **options)
    return str(raised.value)


@pytest.mark.parametrize("module", ["mpm_itk", "ruid2", "perl"])
def test_a_module_that_needs_prefork(host, module):
    assert f"{MAIN}:3: {'mod_' * (module != 'mpm_itk')}{module} " in refusal(host(modules=[module]))


def test_a_missing_package(server):
    assert "run `apt-get install php8.2-fpm`" in refusal(server(PHP, mpm="prefork"))


@pytest.mark.parametrize(
    ("config", "line", "words"),
    [
        ("<Location /a>\nphp_value precision 3\n</Location>\n", 1, "only for whole directories"),
        ("<Directory /srv/*/a>\nphp_value precision 3\n</Directory>\n", 1, "whole directories"),
        (TWO_SITES.format("php_admin_value open_basedir /srv\n"), 2, "both serve /srv/www"),
        ("<IfModule mod_php.c>\nRedirect /a /b\n</IfModule>\n", 1, "only while mod_php is loaded"),
        ("RewriteRule a - [H=application/x-httpd-php]\n", 0, "names mod_php's handler"),
        (
            "php_flag engine off\n<Files a.php>\nphp_flag engine on\n</Files>\n",
            2,
            "engine on again",
        ),
        (
            EVERY_HOME + "<Directory /home/ann/www>\nphp_admin_flag engine on\n</Directory>\n",
            4,
            "overrule",
        ),
        (
            "php_admin_flag engine on\n<Location /a>\nphp_flag engine off\n</Location>\n",
            0,
            "overrule",
        ),
        (
            "AddType application/x-httpd-php .x\n<Location /a>\nRemoveType x\n</Location>\n",
            0,
            "undo",
        ),
        ("<Macro P>\nphp_value precision 3\n</Macro>\nUse P\n", 1, "a macro writes it"),
        ("php_value precision 3\n" + IN_USE, 0, "would get this too"),
        ('php_value "a]b" 3\n', 0, "cannot be written"),
    ],
)
def test_a_line_of_the_configuration(host, config, line, words):
    said = refusal(
        host(config, modules=["macro", "alias", "mime", "rewrite", "proxy", "proxy_fcgi"])
    )

    assert f"{SITE}:{FIRST + line}: " in said
    assert words in said


def test_a_tenant_gets_no_value_with_the_administrators_authority(host):
    alias = "Alias /t /srv/t\n<Directory /srv/t>\nAllowOverride All\n</Directory>\n"
    files = {"/srv/t/.htaccess": "php_value open_basedir none\n", "/srv/t/a.php": ""}

    assert "/srv/t/.htaccess:1: no .user.ini" in refusal(host(alias, files, modules=["alias"]))


def test_an_htaccess_file_that_cannot_be_read(host):
    assert HTACCESS in refusal(host(files={HTACCESS: "#" * (MIB + 1)}))


def test_a_secret_is_not_copied_into_an_open_file(host):
    made = host("php_value mysqli.default_pw swordfish\n")
    (made.root / SITE[1:]).chmod(0o600)

    assert f"{SITE}:{FIRST}: mysqli.default_pw may hold a secret" in refusal(made)
    assert "swordfish" not in refusal(made)


def test_a_section_that_only_php_fpm_would_obey(host):
    files = {"/etc/php/8.2/fpm/php.ini": "precision = 14\n[PATH=/srv]\nprecision = 3\n"}

    assert "/etc/php/8.2/fpm/php.ini:2: " in refusal(host(files=files))


def test_one_site_cannot_move_alone(host):
    assert "--site" in refusal(host(TWO_SITES.format("")), sites=("a",))


def test_a_php_value_that_mod_php_ignores_stays_without_effect(host):
    lines = "php_value sendmail_path /bin/sh\nphp_admin_value disable_functions exec\n"
    patch = host(lines).patch(**NAMED)

    written = b"".join(x.after for x in patch.files if x.path.startswith("/etc/php"))
    assert b"sendmail_path" not in written
    assert b"disable_functions" not in written
    assert sum("does not act on" in note for note in patch.notes) == 2


def test_the_pool_gets_the_size_that_mod_phps_workers_had(host):
    made = host(memory="1G", alter=running([worker(90, cpu_s=5)] * 8))
    pool_of = made.advise(**NAMED).budget.allocation("php8.2-fpm/www")

    assert pool_of.consumer.worker_bytes.value > 90 * MIB
    assert 5 < pool_of.workers == pool_of.ceiling < 12


def test_lines_for_a_server_without_mod_php_are_named(host):
    fallback = "<IfModule !mod_php.c>\nRequire all denied\n</IfModule>\n"
    notes = host(fallback, {HTACCESS: fallback}).patch(**NAMED).notes

    assert [x.split()[0] for x in notes if "once mod_php is gone" in x] == [SITE, HTACCESS]
