import pytest

from tests.diagnosis.scenes import logged, traffic
from tests.support.serving import ROOT, found, is_quiet, styles, vhost, with_images
from tests.support.trees import Link
from tuner.httpd.semantics.directories import directory_config
from tuner.probe.apache.content.sample import MAX_FILES, MAX_TREES
from tuner.report.summary import grouped


def fstab(target, kind="cifs"):
    return {"/etc/fstab": f"/dev/sda1 / ext4 defaults 0 0\n//nas/web {target} {kind} ro 0 0\n"}


def in_effect(host, path):
    merged = directory_config(host.subject().facts.servers.all[-1], path)
    return [merged.setting(name).effective for name in ("EnableMMAP", "EnableSendfile")]


class TestNetworkFiles:
    RULE = "network-files"

    def test_fires_for_a_link_that_leads_there(self, server):
        links = {
            "/srv/www/a/uploads": Link("../../shared/up"),
            "/srv/shared": Link("/mnt/nas"),
            "/srv/www/local": Link("/opt"),
            "/srv/www/loop": Link("loop"),
        }
        host = server(ROOT, files={**fstab("/mnt/nas"), **links})

        host.fix(self.RULE)

        assert in_effect(host, "/srv/www/a/uploads") == ["Off", "Off"]
        assert in_effect(host, "/srv/www/local")[0] == "On"

    @pytest.mark.parametrize(
        ("config", "mount", "path"),
        [
            (ROOT, "/srv/www", "/srv/www"),
            (vhost(ROOT + "EnableMMAP On\n"), "/srv", "/srv/www"),
            (ROOT, "/srv/www/uploads", "/srv/www/uploads"),
            (ROOT + "Alias /media /mnt/media\n", "/mnt", "/mnt/media"),
            (ROOT + "<Directory /srv/www/a>\nEnableMMAP On\n</Directory>\n", "/srv", "/srv/www/a"),
            (
                vhost(ROOT + "<Directory /srv/www/>\nEnableMMAP On\n</Directory>\n"),
                "/srv/www",
                "/srv/www",
            ),
        ],
    )
    def test_fires_on_mangled_files_and_only_there(self, server, config, mount, path):
        host = server("EnableSendfile On\n" + config, files=fstab(mount))

        host.fix(self.RULE)

        assert in_effect(host, path) == ["Off", "Off"]
        assert in_effect(host, "/opt") == ["On", "On"]

    def test_one_section_covers_every_site_on_a_mount(self, server):
        sites = "".join(vhost(f"DocumentRoot /srv/{n}\n", n) for n in range(50))

        assert len(server(sites, files=fstab("/srv", "nfs4")).check(self.RULE).decisions) == 2

    def test_quiet(self, server):
        assert is_quiet(server(ROOT, files=fstab("/backup")), self.RULE)
        assert is_quiet(server(ROOT + "EnableMMAP Off\n", files=fstab("/srv")), self.RULE)


class TestSendfile:
    RULE = "sendfile"

    def test_fires_for_a_mirror(self, server):
        host = server(ROOT)

        assert host.changes(self.RULE, profile="static-mirror", risky=False) == {
            "EnableSendfile": "On"
        }
        host.fix(self.RULE, profile="static-mirror")

    def test_risky_where_somebody_turned_it_off(self, server):
        host = server("EnableSendfile On\n" + vhost("EnableSendfile Off\n"))

        assert [x.risky for x in found(host, self.RULE, profile="static-mirror")] == [True]
        host.fix(self.RULE, profile="static-mirror")

    def test_fires_for_a_tree_of_large_files(self, server):
        host = with_images(server(ROOT))

        host.fix(self.RULE)

        assert (in_effect(host, "/srv/www")[1], in_effect(host, "/opt")[1]) == ("On", "Off")

    def test_quiet(self, server):
        remote = with_images(server(ROOT, files=fstab("/srv/www/more")))

        assert is_quiet(server(ROOT, files=styles()), self.RULE)
        assert is_quiet(remote, self.RULE, profile="static-mirror")


class TestMmap:
    RULE = "mmap"

    def test_fires_for_small_files(self, server):
        host = server(ROOT, files=styles())

        assert not host.check(self.RULE, risky=False).decisions
        host.fix(self.RULE)
        assert (in_effect(host, "/srv/www")[0], in_effect(host, "/opt")[0]) == ("Off", "On")

    def test_many_trees_are_one_finding_to_the_reader(self, server):
        config = ROOT + vhost("DocumentRoot /srv/b\n", 1)
        plan = server(config, files={**styles(), **styles(root="/srv/b")}).check(self.RULE)

        (item,) = grouped(plan)
        assert "under 2 document roots" in item.finding.why
        assert len(item.decisions) == 2

    def test_fires_for_large_files_without_it(self, server):
        assert with_images(server(ROOT + "EnableMMAP Off\n")).changes(self.RULE) == {
            "EnableMMAP": "On"
        }

    def test_quiet(self, server):
        assert is_quiet(server(ROOT, files=styles(1)), self.RULE)
        assert is_quiet(with_images(server(ROOT, files=styles()), 1), self.RULE)
        assert is_quiet(server(ROOT, files=styles()), self.RULE, profile="static-mirror")

    @pytest.mark.parametrize("dynamic", [True, False])
    def test_quiet_where_the_traffic_is_all_pages(self, server, dynamic):
        host = server(ROOT, files=styles(), alter=logged(requests=traffic(10, dynamic=dynamic)))

        assert is_quiet(host, self.RULE) == dynamic


def test_the_sample_follows_no_link(server):
    links = {"/srv/www/a": Link("/secret/css"), "/srv/www/b.css": Link("/secret/css/0.css")}
    host = server(ROOT, files={**styles(root="/secret"), **links})

    assert [sample.files for sample in host.subject().facts.content.samples] == [0]


def test_the_sample_is_bounded(server):
    sites = "".join(vhost(f"DocumentRoot /srv/{n}\n", n) for n in range(MAX_TREES + 5))
    files = {f"/srv/{n}/a.css": "" for n in range(MAX_TREES + 5)}
    files.update({f"/srv/0/{n % 10}/{n}.css": "" for n in range(500)})

    samples = server(sites, files=files).subject().facts.content.samples

    assert len(samples) == MAX_TREES
    assert 10 < samples[0].files <= MAX_FILES // MAX_TREES
