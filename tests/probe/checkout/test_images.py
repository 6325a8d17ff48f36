"""An image's repository, read over what its base image holds."""

import json
import subprocess

import pytest

from tests.support.command import tuner
from tuner.model.errors import InputError
from tuner.model.selection import Selection
from tuner.model.units import MIB
from tuner.model.unknown import Unknown, known
from tuner.probe.subject import open_subject
from tuner.report.summary import news

SITE = "docker/site.conf"
VHOST = "<VirtualHost *:80>\nServerName a\nDocumentRoot /var/www/html\n{}</VirtualHost>\n"
COPY = f"COPY {SITE} /etc/apache2/sites-available/000-default.conf\n"
SIZE = {"memory_bytes": 512 * MIB, "cpus": 1}


def image(commands="", base="php:8.3-apache", site=""):
    return {"Dockerfile": f"FROM {base}\n{COPY}{commands}", SITE: VHOST.format(site)}


def workers(advice):
    return known(advice.facts.servers.main.setting("MaxRequestWorkers").number)


def rules(advice):
    return {x.rule.id for x in advice.plan.items}


@pytest.mark.parametrize("config", [SITE, "Dockerfile"])
def test_the_php_image_is_prefork_with_mod_php(checkout, config):
    files = {**image("COPY . /var/www/html\n"), "docker/supervisord.conf": "[supervisord]\n"}
    advice = checkout(files, config, SIZE)
    apache = advice.facts.apache.config

    assert (apache.mpm, apache.has_mod_php, apache.incomplete) == ("prefork", True, "")
    assert [x.name for x in advice.facts.servers.vhosts] == ["a"]
    assert rules(advice) == {"mpm-sizing", "keepalive"}
    assert "base image's own (Dockerfile:1)" in " ".join(news(advice))


@pytest.mark.parametrize(
    ("commands", "is_an_error"),
    [
        ("", True),
        ("RUN a2enmod rewrite \\\n headers\n", False),
        ("RUN a2enmod headers && a2dismod -f headers\n", True),
        ("RUN ln -s ../mods-available/headers.load /etc/apache2/mods-enabled/\n", False),
        ('RUN if [ -n "$A" ]; then true; a2enmod headers; fi\n', False),
        ('CMD ["sh", "-c", "a2enmod headers && apache2-foreground"]\n', False),
        ('COPY start.sh /usr/local/bin/\nCMD ["start.sh"]\n', False),
        ("RUN apt-get install -y libapache2-mod-security2\n", False),
    ],
)
def test_a_module_that_nothing_enables_is_an_error(checkout, commands, is_an_error):
    files = {**image(commands, site="Header set A b\n"), "start.sh": "a2enmod headers\n"}

    assert ("config-error" in rules(checkout(files, SITE))) == is_an_error


@pytest.mark.parametrize(
    "command",
    [
        "RUN sed -i s/150/20/ /etc/apache2/mods-available/mpm_prefork.conf",
        "RUN sed -i s#300#20# /etc/apache2/apache2.conf",
        "RUN echo 'MaxRequestWorkers 20' >> $APACHE_CONFDIR/apache2.conf",
        "RUN cat extra >> /etc/apache2/apache2.conf",
        "RUN cp /a /etc/apache2/conf-enabled/a.conf",
        "RUN <<EOF\nsomething\nEOF",
        "WORKDIR /etc/apache2",
        "COPY --from=other /a /etc/apache2/conf-enabled/",
        "CMD a2dismod mpm_prefork; apache2-foreground",
        "RUN sed -i s/150/20/ $F\nENV F=/etc/apache2/mods-available/mpm_prefork.conf",
        "RUN grep -rl MaxRequestWorkers /etc/apache2 | xargs sed -i s/150/20/",
        "RUN exec cp /a /etc/apache2/conf-enabled/a.conf",
        "RUN rm /etc/apache2/sites-available/*.conf",
        'CMD ["apache2-foreground", "-c", "MaxRequestWorkers 20"]',
        "CMD apache2-foreground -f /other.conf",
        "COPY --from=other /rootfs/ /",
        "ADD rootfs.tar.gz /",
        "COPY <<EOF /a.py\nfrom debian import a\nEOF",
    ],
)
def test_a_command_that_cannot_be_followed_leaves_the_base_unknown(checkout, command):
    advice = checkout(image(f"{command}\n"), SITE, SIZE)

    assert (workers(advice), advice.plan.decisions) == (None, ())
    assert "cannot follow what Dockerfile:3 does" in " ".join(news(advice))
    with pytest.raises(InputError, match="line 3"):
        checkout({}, "Dockerfile")


@pytest.mark.parametrize(
    "command",
    [
        'RUN echo "ServerName localhost" >> /etc/apache2/apache2.conf',
        "RUN echo ServerName a | tee /etc/apache2/conf-available/a.conf && a2enconf a",
        "RUN sed -ri -e 's!/var/www/html!${ROOT}!g' /etc/apache2/sites-available/*.conf",
        "RUN sed -i 's/80/8080/' /etc/apache2/ports.conf; chown -R www-data /etc/apache2",
        "RUN echo 'a quote",
        "CMD exec apache2 -DFOREGROUND -f /etc/apache2/apache2.conf",
        "COPY --from=build /app/ /var/www/html",
        "RUN rm -f /etc/apache2/sites-enabled/*.bak",
    ],
)
def test_a_harmless_command_is_passed_over(checkout, command):
    advice = checkout(image(f"{command}\n"), SITE)

    assert (workers(advice), advice.facts.apache.config.incomplete) == (150, "")


@pytest.mark.parametrize(
    ("base", "commands", "mpm"),
    [
        ("debian:12", "RUN apt-get install -y apache2\n", "event"),
        ("ubuntu", "RUN apt-get -y install apache2 libapache2-mod-php8.3\n", "prefork"),
        ("ubuntu", "RUN xargs -a list apt-get install && a2enmod mpm_worker\n", "worker"),
        ("ubuntu", "RUN apt-get install -y apache2 php\n", None),
        ("debian", "", None),
        ("ubuntu:12.04", "RUN apt-get install -y apache2\n", None),
        ("somebody/php:8.3-apache", "", None),
        ("php:8.3-fpm", "", None),
    ],
)
def test_the_mpm_is_known_only_where_it_is_certain(checkout, base, commands, mpm):
    assert known(checkout(image(commands, base), SITE).facts.apache.config.mpm) == mpm


@pytest.mark.parametrize(
    ("tag", "commands", "is_missing"),
    [
        ("7.4-apache", "", True),
        ("8.0.30-apache-bullseye", "", True),
        ("7.4-apache", "RUN docker-php-ext-install -j2 gd opcache\n", False),
        ("7.4-apache", "RUN cp a.ini $PHP_INI_DIR/conf.d\n", False),
        ("7.4-apache", "RUN install-php-extensions $EXTENSIONS\n", False),
        ("7-apache", "RUN docker-php-ext-install -j$(nproc) gd\n", True),
        ("8.2.1-apache", "", False),
        ("8.2-apache", "", False),
        ("8-apache", "", False),
    ],
)
def test_opcache_is_missing_only_from_old_images(checkout, tag, commands, is_missing):
    items = checkout(image(commands, f"php:{tag}"), SITE).plan.items
    steps = [step for x in items if x.rule.id == "opcache" for step in x.finding.steps]

    assert ["docker-php-ext-install opcache" in x for x in steps] == [True] * is_missing


@pytest.mark.parametrize("commands", ["", "COPY php.ini $PHP_INI_DIR/\n"])
def test_an_ini_file_of_the_repository_may_load_opcache(checkout, commands):
    files = {**image(commands, "php:7.4-apache"), "php.ini": "zend_extension=opcache\n"}

    assert "opcache" not in rules(checkout(files, SITE))


def test_a_file_that_the_image_does_not_enable_is_still_checked(checkout):
    files = {"Dockerfile": f"FROM php:apache\nCOPY {SITE} /etc/apache2/sites-available/a.conf\n"}
    advice = checkout({**files, SITE: VHOST.format("KeepAliveTimout 5\n")}, SITE)

    assert "config-error" in rules(advice)
    assert advice.facts.apache.config.is_fragment


@pytest.mark.parametrize(
    ("commands", "script"),
    [
        (
            "COPY a.sh /usr/bin/start\nCMD start\n",
            "#!/bin/sh\nrm -r /etc/apache2/x; cp a /etc/apache2",
        ),
        ("COPY a.sh /start\nCMD /start\n", "#!/usr/bin/python3\nopen('/etc/apache2/a.conf', 'w')"),
        ("ARG D=/etc/apache2\nRUN cp a $D/conf-enabled\n", ""),
    ],
)
def test_an_edit_is_noticed_under_any_name(checkout, commands, script):
    assert workers(checkout({**image(commands), "a.sh": script}, SITE)) is None


def test_two_directories_copied_to_one_place_add_up(checkout):
    lines = "COPY a/ /etc/apache2/conf-enabled/\nCOPY b/ /etc/apache2/conf-enabled/\n"
    files = {"a/a.conf": "MaxRequestWorkers 20\n", "b/b.conf": "Timeout 30\n"}
    advice = checkout({**image(lines), **files}, SITE)

    assert (workers(advice), advice.facts.servers.main.setting("Timeout").number) == (20, 30)


@pytest.mark.parametrize(
    ("files", "is_added"),
    [
        ({".dockerignore": "*\n!docker\n"}, False),
        ({".dockerignore": "**/*.conf\r\n!docker/*\r\n"}, False),
        ({".dockerignore": "*\n!docker\n!*.conf\n"}, True),
        ({".dockerignore": ".git\n\n# *\nvendor/\n"}, True),
        (image("RUN a2enmod rewrite \\\n"), False),
        (image("FROM live AS app_dev\n", "php:apache AS live"), False),
        (image("FROM dev AS live\n", "php:apache AS dev"), True),
    ],
)
def test_a_copy_line_is_added_only_where_it_would_build(checkout, files, is_added):
    assert bool(checkout({**image(), **files}, SITE).facts.checkout.addition) == is_added


def test_no_copy_line_is_added_where_the_context_is_open(checkout):
    files = {"docker/Dockerfile": "FROM php:apache\nCOPY . /var/www/html\n"}

    assert checkout(files, "docker/Dockerfile").facts.checkout.addition is None


def test_a_volume_hides_the_files_of_the_base(checkout):
    service = (
        "services:\n a:\n  image: php:apache\n  volumes: [./docker:/etc/apache2/sites-enabled]"
    )
    advice = checkout({"compose.yaml": service, SITE: VHOST.format("")}, SITE)

    assert ([x.name for x in advice.facts.servers.vhosts], workers(advice)) == (["a"], 150)


SED = (
    "RUN sed -i -e 's/^#\\(LoadModule .*mod_rewrite.so\\)/\\1/' "
    "-e '/LoadModule mpm_event_module/s/^/#/' -e '/LoadModule mpm_prefork_module/s/^#//g' "
    "-e 's/^#\\(Include .*httpd-mpm.conf\\)/\\1/' conf/httpd.conf\n"
)


def test_sed_enables_modules_and_files_in_the_httpd_image(checkout):
    lines = f"COPY {SITE} conf/a.conf\n{SED}RUN echo 'Include conf/a.conf' >> conf/httpd.conf\n"
    files = {
        "Dockerfile": f"FROM httpd:2.4-alpine\n{lines}",
        SITE: VHOST.format("RewriteEngine On\n"),
    }
    advice = checkout(files, SITE)

    assert (advice.facts.apache.config.mpm, workers(advice)) == ("prefork", 250)
    assert "config-error" not in rules(advice)


@pytest.mark.parametrize(("is_after", "mpm"), [(True, "prefork"), (False, "event")])
def test_sed_changes_the_repositorys_own_main_file_once_it_is_copied(checkout, is_after, mpm):
    lines = ["COPY httpd.conf conf/\n", SED][:: 1 if is_after else -1]
    main = "ServerRoot /usr/local/apache2\nListen 80\nLoadModule mpm_event_module a.so\n"
    files = {"Dockerfile": "FROM httpd\n" + "".join(lines), "httpd.conf": main}
    config = checkout(files, "httpd.conf").facts.apache.config

    assert (config.mpm, config.has_module("rewrite")) == (mpm, is_after)


def test_an_example_file_that_is_not_in_the_table_stays_unknown(checkout):
    main = "ServerRoot /usr/local/apache2\nInclude conf/extra/httpd-ssl.conf\n"
    files = {"Dockerfile": "FROM httpd\nCOPY httpd.conf conf/\n", "httpd.conf": main}
    advice = checkout(files, "httpd.conf")

    assert isinstance(advice.facts.servers.main.setting("Timeout").effective, Unknown)


def test_sarif_puts_a_setting_of_the_base_on_the_from_line(checkout):
    checkout(image(), SITE)
    (run,) = json.loads(tuner("recommend", "--config", SITE, "--format", "sarif").stdout)["runs"]
    places = [x["locations"][0]["physicalLocation"] for x in run["results"]]

    assert {x["artifactLocation"]["uri"] for x in places} == {"Dockerfile"}


def test_the_patched_repository_builds_a_server_that_starts(checkout, sandbox, tmp_path):
    """The sandbox has the package that the image has, and runs the Dockerfile's own lines."""
    modules = "RUN a2enmod -q rewrite proxy_balancer lbmethod_byrequests proxy_http2 ssl\n"
    checkout(image(modules), SITE)
    options = ("--config", SITE, "--memory", "512M", "--cpus", "1")
    patch = tuner("diff", "--patch", *options).stdout
    subprocess.run(["patch", "-sp1"], input=patch, text=True, check=True)
    expected = open_subject(Selection(config=SITE)).facts.servers

    box = sandbox(php="mod_php")
    for name, *words in map(str.split, (tmp_path / "Dockerfile").read_text().splitlines()):
        if name == "COPY":
            box.write(words[1], (tmp_path / words[0]).read_text())
        elif name == "RUN":
            box.run(*words)
    box.start()
    loaded = {x.split()[0] for x in box.run("apache2ctl", "-M").stdout.splitlines()[1:]}
    box.tuner("probe", "--no-logs", "--output", "/tmp/built.json")
    built = open_subject(Selection(snapshot=str(box.path("/tmp/built.json")))).facts.servers

    assert box.get("/").status == 200
    assert {x.replace("php7", "php") for x in loaded} == set(expected.config.modules)
    assert expected.main.setting("MaxRequestWorkers").number < 15
    assert {x: y.effective for x, y in built.tunables().items()} == {
        x: y.effective for x, y in expected.tunables().items()
    }
    assert not tuner("diff", "--patch", *options).stdout
