import pytest

from tuner.probe.logs.messages import message_of

WSGI = "[Sat Jan 02 08:17:13.697647 2027] [wsgi:error] [pid 26:tid 30] "
CLIENT = "[client 2001:db8::1:4711] "
FCGID = f"{WSGI.replace('wsgi:error', 'fcgid:warn')}{CLIENT}mod_fcgid: "
TIMEOUT = "Timeout when reading response headers from daemon process 'shop': /srv/wsgi.py"
REFUSED = (
    "mod_wsgi (pid=26): Unable to connect to WSGI daemon process 'shop' on '/run/wsgi.1.0.1.sock'"
    " after multiple attempts as listener backlog limit was exceeded or the socket does not exist."
)
PASSENGER = "[ W 2027-01-02 08:17:30.0135 50/Ta age/Cor/Con/CheckoutSession.cpp:265 ]: "
FULL = "[Client 2-12060] Returning HTTP 503 due to: Request queue full (configured max. size: 20)"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (WSGI + CLIENT + TIMEOUT, ("wsgi-timeout", "wsgi/shop")),
        (
            f"{WSGI}(11)Resource temporarily unavailable: {CLIENT}{REFUSED}",
            ("wsgi-queue", "wsgi/shop"),
        ),
        (
            f"{WSGI}mod_wsgi (pid=23): Queue timeout expired for WSGI daemon process 'a.b'.",
            ("wsgi-queue", "wsgi/a.b"),
        ),
        (f"{FCGID}read data timeout in 40 seconds", ("fcgid-timeout", None)),
        (
            f"{FCGID}HTTP request length 135872 (so far) exceeds MaxRequestLen (131072)",
            ("fcgid-body", None),
        ),
        (f"{FCGID}stderr: no page ] mod_fcgid: read data timeout in 40 seconds", None),
        (PASSENGER + FULL, ("passenger-queue", None)),
        (f"{WSGI}(111)Connection refused: {CLIENT}{REFUSED}", None),
        # What an application prints of a visitor's request.
        (f"{WSGI}[remote 192.0.2.1:1] Not Found: /] {TIMEOUT}", None),
        (f"App 168 output: GET /{PASSENGER}{FULL}", None),
    ],
)
def test_a_message_names_its_kind_and_its_group(line, expected):
    found = message_of(line.encode())

    assert (found and (found.kind, found.pool)) == expected
