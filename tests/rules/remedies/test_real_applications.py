"""With the remedies in place, two users and a guest use a real application at once."""

import secrets
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.apply.hosts import etc_state, tree_state
from tests.support.applications import GIF, USERS, MediaWiki, Session, WordPress

EVERY_REMEDY = "mpm-choice,page-cache,slow-lane"


def work(box, app, name, private):
    session = Session(box, app.host)

    def read_as(reader):
        for path in app.public:
            assert app.reader_of(session.text(path)) == reader, path

    edit, comment, secret, file = (f"x{secrets.token_hex(6)}" for _ in range(4))
    read_as(None)
    app.sign_in(session, name)
    read_as(name)
    assert edit in session.text(app.edit(session, name, edit))
    assert comment in app.comment(session, name, comment)
    content = GIF + file.encode()
    assert session.ask(app.upload(session, file, content)).body == content
    path = app.keep_secret(session, secret)
    private[secret] = path
    assert secret in session.text(path)
    assert secret.encode() not in Session(box, app.host).ask(path).body
    read_as(name)
    app.sign_out(session)
    read_as(None)
    assert secret.encode() not in session.ask(path).body


def look_on(box, app, private, done):
    """As guests who have no cookie. Gives what the cache did."""
    answers = Counter()
    while not done.wait(0.1):
        for path in app.public:
            response = Session(box, app.host).ask(path)
            assert response.status == 200, path
            assert app.reader_of(response.body.decode()) is None, path
            assert "Set-Cookie" not in response.headers, path
            answers[response.headers.get("X-Cache", "none").split()[0]] += 1
        for secret, path in private.copy().items():
            assert secret.encode() not in Session(box, app.host).ask(path).body
    return answers


def use(box, app):
    private, done = {}, threading.Event()
    with ThreadPoolExecutor(3) as pool:
        guest = pool.submit(look_on, box, app, private, done)
        try:
            for user in [pool.submit(work, box, app, name, private) for name in USERS]:
                user.result()
        finally:
            done.set()
    return guest.result()


@pytest.mark.slow
@pytest.mark.parametrize("remedies", ["page-cache", EVERY_REMEDY])
@pytest.mark.parametrize("application", [WordPress, MediaWiki])
def test_nobody_gets_anothers_page(sandbox, application, remedies):
    box = sandbox(php="mod_php", memory_bytes=1 << 30)
    app = application(box)
    box.start()
    assert list(use(box, app)) == ["none"]

    def state():
        names = box.run("find", app.root, "-name", ".*", "-type", "f").stdout
        files = etc_state(box) | tree_state(box.path("/var/cache/apache2"))
        return files, names, box.run("apache2ctl", "-M").stdout

    def front_page():
        return Session(box, app.host).ask(app.public[0])

    before, page = state(), ("--check-url", app.public[0])
    applied = box.tuner("apply", "--yes", "--allow-restart", "--with", remedies, *page)
    answers = use(box, app)

    assert "its guards hold" in applied.stderr
    assert answers["HIT"] > 0
    assert ("mpm_event" in state()[2]) == (remedies == EVERY_REMEDY)

    box.tuner("rollback", "--yes", "--allow-restart")

    assert "X-Cache" not in front_page().headers
    box.wait_for(lambda: not box.path("/var/cache/apache2/mod_cache_disk/tuner-pages").exists())
    assert state() == before
