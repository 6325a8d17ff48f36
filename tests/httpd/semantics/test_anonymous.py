import http.client

import pytest

from tests.support.sandbox import Sandbox
from tuner.advice.profiles import load_profile
from tuner.httpd.semantics.anonymous import IDENTIFYING_HEADERS, anonymous_expression
from tuner.model.errors import InputError

ANONYMOUS = [
    [],
    [("Cookie", "")],
    [("Cookie", "_ga=GA1.2.3-4; _ga_X9=GS2.1.s1$o1;_pk_id.1.ab=f; __utmz=1.a=(b)|c=d;")],
    [("Cookie", "seen.tour=1; ab_7=x")],
    [("User-Agent", "Firefox"), ("Sec-Fetch-User", "?1"), ("X-Forwarded-For", "10.0.0.1")],
]
KNOWN = [
    [("Cookie", "session=1")],
    [("Cookie", "_ga=1; session=1")],
    [("Cookie", "session=1; _ga=1")],
    [("Cookie", "_ga=1"), ("Cookie", "session=1")],
    [("Cookie", "_ga=1,session=1")],
    [("Cookie", "_ga=1 session=1")],
    [("Cookie", "_ga=1\tsession=1")],
    [("Cookie", "_game=1")],
    [("Cookie", "x_ga=1")],
    [("Cookie", "_GA=1")],
    [("Cookie", "seenXtour=1")],
    [("Cookie", "nameless")],
    [("Authorization", "Bearer 1")],
    [("X-API-Key", "1")],
    [("x-forwarded-user", "ann")],
]


def test_real_apache_tells_who_is_anonymous():
    with Sandbox() as box:
        box.write(
            "/etc/apache2/conf-enabled/who.conf",
            f'SetEnvIfNoCase "{IDENTIFYING_HEADERS}" . known\n'
            f"<If \"{anonymous_expression(['seen.tour', 'ab_*'])} && -z reqenv('known')\">\n"
            "Redirect 302 /anonymous\n</If>\n",
        )
        box.start()

        def is_anonymous(headers):
            connection = http.client.HTTPConnection("localhost")
            with box.socket() as connection.sock:
                connection.sock.connect(("127.0.0.1", 80))
                connection.putrequest("GET", "/")
                for header in headers:
                    connection.putheader(*header)
                connection.endheaders()
                with connection.getresponse() as response:
                    assert "Cookie" not in response.getheader("Vary", "")
                    return response.status == 302

        assert list(filter(is_anonymous, ANONYMOUS + KNOWN)) == ANONYMOUS


@pytest.mark.parametrize("value", ['["*"]', '["a b"]', '["a#|.*"]', "_hjid", "[1]"])
def test_a_profile_takes_only_names_of_cookies(tmp_path, value):
    (tmp_path / "own.yaml").write_text(f"reserve: 1G\nharmless_cookies: {value}\n")

    with pytest.raises(InputError, match=r"own.yaml.*2.*harmless_cookies"):
        load_profile(str(tmp_path / "own.yaml"))
