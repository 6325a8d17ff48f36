"""The work of a patch grows no faster than the number of hosts. Calls are counted, not timed."""

import cProfile
import pstats

from tests.support.advice import pool

SITE = """<VirtualHost *:80>
ServerName {0}
DocumentRoot /srv/{0}
HostnameLookups On
Require all granted
SetHandler "proxy:unix:/run/php/{0}.sock|fcgi://{0}"
CustomLog /var/log/{0}.log common
</VirtualHost>
"""


def calls_for(server, hosts):
    """By function."""
    names = [f"s{number}" for number in range(hosts)]
    files = {f"/etc/php/8.2/fpm/pool.d/{x}.conf": pool(children=500, name=x) for x in names}
    host = server("".join(map(SITE.format, names)), php="fpm", files=files)
    host.patch(only=("pinned",))  # So that imports are not counted.
    with cProfile.Profile() as profile:
        assert host.patch(risky=True).files
    calls = pstats.Stats(profile).stats.items()
    return {place: counts[1] for place, counts in calls if "/tuner/" in place[0]}


def test_four_times_the_hosts_make_four_times_the_calls(server):
    few, many = calls_for(server, 15), calls_for(server, 60)

    assert [x for x, calls in many.items() if calls > 1000 and calls > 8 * few.get(x, 0)] == []
