"""Which service of a Compose file is the server, and what Compose gives it."""

import pytest

from tests.probe.checkout.test_images import COPY, SITE, image, workers
from tests.support.command import tuner
from tuner.model.errors import InputError
from tuner.model.units import MIB

WEB = " web:\n  build: .\n  mem_limit: 1g\n"
QUEUE = " queue:\n  build: .\n  command: php artisan schedule:run\n  mem_limit: 128m\n"
BUNDLER = " assets:\n  image: node\n  volumes: ['.:/app']\n  mem_limit: 128m\n"
DROP_IN = "/etc/apache2/conf-enabled/a.conf"


def services(text, name="compose.yaml"):
    return {name: f"services:\n{text}"}


@pytest.mark.parametrize("config", [SITE, "Dockerfile"])
@pytest.mark.parametrize(
    ("files", "mib"),
    [
        (services(QUEUE + BUNDLER + WEB), 1024),
        (services(QUEUE + BUNDLER), None),
        ({**services(WEB), **image("RUN apt-get install -y mariadb-server\n")}, None),
        ({**services(WEB), **image("RUN apt-get install -y postgresql-client\n")}, 1024),
        (services(WEB + " api:\n  build: .\n  mem_limit: 2g\n"), None),
        ({**services(WEB), **services(" web: {mem_limit: 4g}", "compose.override.yaml")}, 4096),
        ({**services(WEB.replace("1g", "${M:-256m}")), ".env": 'M="2g" # Live.\r\n'}, 2048),
        (services(WEB.replace("1g", "${M:-256m}")), 256),
        (services(" web: &a\n  <<: [*a, {mem_limit: 2g, build: .}]\n  mem_limit: 1g\n"), 1024),
    ],
)
def test_the_size_is_that_of_the_service_that_runs_apache(checkout, config, files, mib):
    advice = checkout({**image(), **files}, config)
    size = advice.facts.checkout.size

    assert (workers(advice), size and size.memory_bytes // MIB) == (150, mib)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"<<: {{volumes: ['./a.conf:{DROP_IN}']}}", 20),
        (f"volumes: ['/srv/a.conf:{DROP_IN}']", None),
        (f"volumes: ['./untracked.conf:{DROP_IN}']", None),
        (f"configs: [{{source: a, target: {DROP_IN}}}]", None),
        ("extends: {file: base.yaml, service: web}", None),
        ("volumes: ['/etc/letsencrypt:/etc/apache2/ssl']", 150),
    ],
)
def test_settings_from_elsewhere_leave_the_base_unknown(checkout, line, expected):
    files = {**image(), **services(f"{WEB}  {line}\n"), "a.conf": "MaxRequestWorkers 20\n"}

    assert workers(checkout(files, SITE)) == expected


def test_the_error_names_the_file_of_the_line(checkout):
    with pytest.raises(InputError, match=r"compose\.yaml: .* line 5"):
        checkout({**image(), **services(f"{WEB}  volumes: ['/a:{DROP_IN}']\n")}, "Dockerfile")


def test_the_builds_arguments_and_target_choose_the_base(checkout):
    recipe = f"ARG V=7.4\nFROM php:$V-apache AS live\n{COPY}FROM live\nRUN cp a /etc/apache2\n"
    build = services(" web:\n  build: {context: ., target: live, args: [V=8.3]}\n")
    advice = checkout({**image(), "Dockerfile": recipe, **build}, SITE)
    found = advice.facts.checkout

    assert (found.base.name, workers(advice), found.addition) == ("php:8.3-apache", 150, None)


def test_a_dockerfile_outside_the_repository_is_not_read(checkout):
    build = services(" web:\n  build: {context: ., dockerfile: ../Dockerfile}\n")
    inner = {f"app/{name}": text for name, text in {**build, ".git/HEAD": "", SITE: ""}.items()}

    assert checkout({**image(), **inner}, f"app/{SITE}").facts.checkout.base is None


def test_a_snapshot_has_no_secret_and_gives_the_same_report(checkout, tmp_path):
    lines = "ARG PASSWORD\nENV DB_PASSWORD=$PASSWORD\nRUN git clone https://a:s3cret@b/c\n"
    files = {
        **image(lines, site="SetEnv DB_PASSWORD ${DB_PASSWORD}\n"),
        **services(WEB.replace(".", "{args: ['PASSWORD=${P}']}") + "  command: httpd s3cret\n"),
        ".env": "P=s3cret\n",
        "php.ini": "mysqli.default_pw = s3cret\nmax_execution_time = 0\n",
    }
    checkout(files, SITE)
    tuner("probe", "--config", SITE, "--output", "saved.json")
    report = tuner("recommend", "--config", SITE).stdout
    replayed = tuner("recommend", "--snapshot", "saved.json").stdout

    assert "s3cret" not in (tmp_path / "saved.json").read_text()
    assert "MaxRequestWorkers 150" in report
    assert replayed == report.replace(f"--config {SITE}", "--snapshot saved.json")
