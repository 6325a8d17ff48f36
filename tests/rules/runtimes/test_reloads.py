"""What a graceful reload does to requests under mod_wsgi, mod_fcgid and Passenger."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import modules
from tests.support.advice import running
from tuner.subsystems.activation import activation_steps

SLOW_PAGE = """
def slow(request):
    open("/tmp/begun", "w").close()
    time.sleep(100)

urlpatterns.append(path("slow", slow))
"""


@pytest.mark.parametrize(
    ("module", "config", "words"),
    [
        ("wsgi", "WSGIDaemonProcess shop\n", "over 3 s more gets a 500"),
        ("wsgi", "WSGIScriptAlias / /srv/wsgi.py\n", None),
        ("fcgid", "FcgidWrapper /usr/bin/php-cgi .php\n", "new requests to every site wait"),
        ("fcgid", "AddHandler fcgid-script .fcgi\n", None),
        ("passenger", "PassengerMaxPoolSize 2\n", "lets requests finish"),
    ],
)
def test_any_reload_says_what_it_costs(server, module, config, words):
    host = server(f"HostnameLookups On\n{config}", modules=[module], alter=running([]))
    advice = host.advise(only=("hostname-lookups",), risky=True)
    (step,) = activation_steps(advice.plan.decisions, advice.facts)

    assert words in step.caution if words else not step.caution


@pytest.mark.slow
def test_apply_warns_of_the_request_that_it_then_cuts(sandbox):
    box = sandbox()
    modules.django(box)
    modules.django_group(box, "graceful-timeout=100 shutdown-timeout=100")
    box.write("/srv/shop/shop/urls.py", modules.DJANGO_URLS + SLOW_PAGE)
    box.write("/etc/apache2/conf-enabled/names.conf", "HostnameLookups On\n")
    box.start()

    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(box.get, "/slow")
        box.wait_for(box.path("/tmp/begun").exists, "the slow request")
        said = box.tuner("apply", "--yes", "--risky", "--only", "hostname-lookups").stdout

    assert "over 3 s more gets a 500" in " ".join(said.split())
    assert slow.result().status == 500
