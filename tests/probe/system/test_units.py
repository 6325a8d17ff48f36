import pytest

from tests.probe.machines import copied
from tests.support.trees import Link
from tuner.model.units import GIB, MIB
from tuner.model.unknown import Unknown
from tuner.probe.system.systemd.launch import read_unit_launch
from tuner.probe.system.systemd.units import read_unit

ETC, LIB = "/etc/systemd/system", "/usr/lib/systemd/system"


def service(*lines):
    return "\n".join(["[Service]", *lines, ""])


def test_drop_ins_apply_by_name_and_mask_their_namesakes(tmp_path):
    applied = [
        f"{LIB}/web-a@.service",
        f"{LIB}/service.d/10.conf",
        f"{ETC}/web-.service.d/20.conf",
        f"{ETC}/web-a@x.service.d/30.conf",
        "/run/systemd/system/web-a@.service.d/40.conf",
        "/etc/systemd/system.control/web-a@x.service.d/50.conf",
    ]
    passed_over = [
        f"{ETC}/web-a@.service.d/30.conf",
        f"{ETC}/service.d/40.conf",
        f"{ETC}/web-a@x.service.d/50.conf",
        f"{ETC}/web-a@x.service.d/60.conf~",
        f"{ETC}/web-a@y.service.d/70.conf",
    ]
    files = {path: service(f"TasksMax={n}") for n, path in enumerate([*applied, *passed_over], 1)}

    unit = read_unit(copied(tmp_path, files), "web-a@x")

    assert (unit.name, list(unit.files)) == ("web-a@x.service", applied)
    assert (unit.settings["TasksMax"].effective, len(unit.settings["TasksMax"].shadows)) == ("6", 5)


@pytest.mark.parametrize(
    ("text", "key", "effective"),
    [
        (service("LimitNOFILE=4096:65536"), "LimitNOFILE", "4096"),
        (service("LimitNOFILE = infinity"), "LimitNOFILE", "infinity"),
        (service("LimitNOFILE=99", "LimitNOFILE=5 # ignored"), "LimitNOFILE", "99"),
        ("[Unit]\nLimitNOFILE=99\n", "LimitNOFILE", "1024"),
        ("\ufeff[Service]\r\nLimitNPROC=\\\r\n# note\r\n 77", "LimitNPROC", "77"),
        (service("MemoryMax=1.5G"), "MemoryMax", str(3 * GIB // 2)),
        (service("MemoryLimit=1G 512M"), "MemoryMax", str(3 * GIB // 2)),
        (service("MemoryMax=1G", "MemoryMax="), "MemoryMax", "infinity"),
        (service("MemoryHigh=25%"), "MemoryHigh", str(MIB // 4)),
        (service("CPUQuota=150%"), "CPUQuota", "150%"),
        (service("TasksMax=7", "TasksMax="), "TasksMax", "4915"),
        # As `systemctl show` gives them on systemd 252.
        (service("LimitNOFILE=4096:1024", "LimitNOFILE=infinity:9"), "LimitNOFILE", "1024"),
        (service("LimitNOFILE=0x100"), "LimitNOFILE", "256"),
        (service("LimitNOFILE=+300"), "LimitNOFILE", "300"),
        (service("TasksMax=010"), "TasksMax", "8"),
        (service("TasksMax=0", "TasksMax=150%"), "TasksMax", "4915"),
        (service("TasksMax=5‰"), "TasksMax", "163"),
        (service("MemoryMax=1G", "MemoryMax=0", "MemoryMax=0%"), "MemoryMax", str(GIB)),
        (service("MemoryMax=1G", "MemoryMax=120%", "MemoryMax=1M 1G"), "MemoryMax", str(GIB)),
    ],
)
def test_values(tmp_path, text, key, effective):
    files = {
        f"{LIB}/a.service": text,
        "/etc/systemd/system.conf": "[Manager]\n#DefaultTasksMax=15%\n",
        "/proc/meminfo": "MemTotal: 1024 kB\n",
        "/proc/sys/kernel/pid_max": "32768\n",
    }

    assert read_unit(copied(tmp_path, files), "a.service").settings[key].effective == effective


def test_manager_defaults_have_no_value(tmp_path):
    files = {
        f"{LIB}/a.service": service(),
        "/etc/systemd/system.conf": "[Manager]\nDefaultLimitNOFILE=1\nDefaultTasksMax=15%\n",
        "/etc/systemd/system.conf.d/a.conf": "[Manager]\nDefaultLimitNOFILE=8192:9000\n",
    }

    settings = read_unit(copied(tmp_path, files), "a").settings

    assert (settings["LimitNOFILE"].value, settings["LimitNOFILE"].effective) == (None, "8192")
    assert isinstance(settings["TasksMax"].effective, Unknown)


@pytest.mark.parametrize("mask", [Link("/dev/null"), ""])
def test_a_masked_unit_is_absent(tmp_path, mask):
    host = copied(tmp_path, {f"{LIB}/a.service": service(), f"{ETC}/a.service": mask})

    assert (read_unit(host, "a"), read_unit_launch(host, "a")) == (None, None)


def test_an_alias_leads_to_its_unit(tmp_path):
    files = {
        f"{LIB}/apache2.service": service(),
        f"{ETC}/httpd.service": Link(f"{LIB}/apache2.service"),
        f"{ETC}/apache2.service.d/a.conf": service("TasksMax=9"),
    }

    unit = read_unit(copied(tmp_path, files), "httpd")

    assert (unit.name, unit.settings["TasksMax"].effective) == ("apache2.service", "9")


def test_an_unreadable_drop_in_makes_the_limits_unknown(tmp_path):
    files = {f"{LIB}/a.service": service("TasksMax=9"), f"{ETC}/a.service.d/x.conf/y": ""}

    assert isinstance(
        read_unit(copied(tmp_path, files), "a").settings["TasksMax"].effective, Unknown
    )


def test_launch(tmp_path):
    files = {
        f"{LIB}/a@.service": service(
            "Environment=GONE=1",
            "Environment=",
            "EnvironmentFile=-/etc/sysconfig/%p-*",
            "EnvironmentFile=-/absent",
            'Environment="NAME=two words" OPTIONS=lost KEY=hunter2',
            "ExecStart=/bin/false",
            "ExecStart=",
            "ExecStart=-/usr/sbin/httpd $OPTIONS $UNSET \\",
            "  -f conf/%i.conf -D${NAME} 'a $$b'",
        ),
        "/etc/sysconfig/a-1": "# OPTIONS=no\r\nOPTIONS=\"-DA -C 'Listen 1'\"\r\nBARE = x y \r\n",
    }
    host = copied(tmp_path, files)

    launch = read_unit_launch(host, "a@site")

    assert launch.exec_start == (
        *("/usr/sbin/httpd", "-DA", "-C", "Listen 1"),
        *("-f", "conf/site.conf", "-Dtwo words", "a $b"),
    )
    assert (set(launch.environment), launch.environment["BARE"]) == (
        {"NAME", "OPTIONS", "KEY", "BARE"},
        "x y",
    )
    assert "hunter2" not in repr((launch, read_unit(host, "a@site")))
