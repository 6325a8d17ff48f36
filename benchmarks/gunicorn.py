"""Event passes 400 clients to Django on gunicorn's 5 sync workers; a page waits 100 ms."""

from __future__ import annotations

from collections.abc import Mapping

from benchmarks import app_servers
from benchmarks.load import ab
from benchmarks.scenario import Scenario, prestarted, setting
from benchmarks.targets import names_the_limit
from tests.support.modules import django_project
from tests.support.sandbox import Sandbox

PROJECT = "/srv/shop"
FILE = f"{PROJECT}/gunicorn.conf.py"


def site(box: Sandbox) -> None:
    app_servers.install(box, "gunicorn")
    django_project(box)
    app_servers.proxy(box, "ProxyPass / http://127.0.0.1:8000/", "proxy_http")
    set_in_file(box, {"workers": 5})


def start(box: Sandbox) -> None:
    app_servers.start(box, ["gunicorn", "shop.wsgi"], 8000, cwd=PROJECT)


def set_in_file(box: Sandbox, settings: Mapping[str, object]) -> None:
    box.write(FILE, "".join(f"{name} = {value}\n" for name, value in settings.items()), append=True)


def by_hand(box: Sandbox) -> None:
    set_in_file(box, {"threads": 128})
    setting(prestarted(10, 64))(box)


SCENARIO = Scenario(
    title="Django on gunicorn with 5 sync workers",
    server=lambda: Sandbox("event", memory_bytes=2 << 30),
    site=site,
    start_backend=start,
    backend_kind="gunicorn",
    set_in_backend=set_in_file,
    load=lambda box, count, seconds: ab(
        box, "/waits", body_bytes=len(app_servers.BODY), count=count, seconds=seconds
    ),
    clients=400,
    peak_s=5,
    load_s=3,
    warm_up_s=3,
    shares=(1.0,),
    by_hand=by_hand,
    by_hand_means="128 threads in each worker, and 640 Apache workers",
    own_targets=lambda outcome: names_the_limit(outcome, "backend"),
)
