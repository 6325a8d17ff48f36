import json
import os
import subprocess
from dataclasses import replace

import yaml

from tests.support.advice import running
from tests.support.command import tuner
from tuner.export.container.split import for_the_runtime
from tuner.model.apache import OpenFiles
from tuner.model.process import Unit
from tuner.model.setting import Setting
from tuner.model.sysctl import is_per_container

MANY_LOGS = "<VirtualHost *>\nCustomLog /l/a common\nCustomLog /l/b common\n</VirtualHost>\n" * 3300


def test_a_container_gets_files_from_its_image_and_limits_from_its_runtime(server, tmp_path):
    host = server(MANY_LOGS, swap="1G", memory="16G")
    args = ("--memory", "8G", "--cpus", "1.5", "--concurrency", 5000)

    tuner("generate", "--root", host.root, "--out", tmp_path, "--target", "container", *args)
    lines = (tmp_path / "Dockerfile.snippet").read_text().splitlines()
    copies = [json.loads(line.removeprefix("COPY ")) for line in lines if line.startswith("COPY")]
    files = sorted(str(x.relative_to(tmp_path)) for x in tmp_path.glob("*/**/*") if x.is_file())
    assert copies == [[name, f"/{name}"] for name in files]
    assert files == ["etc/apache2/conf-enabled/zz-tuner.conf", "etc/apache2/envvars"]

    compose = (tmp_path / "compose.override.yaml").read_text()
    assert yaml.safe_load(compose)["services"]["web"] == {
        "mem_limit": "8192m",
        "cpus": 1.5,
        "ulimits": {"nofile": {"soft": 16384, "hard": 16384}},
        "sysctls": {"net.core.somaxconn": "8192"},
    }
    assert "#   vm.swappiness = 10\n" in compose
    pod = (tmp_path / "pod.patch.yaml").read_text()
    sysctls = yaml.safe_load(pod)["spec"]["securityContext"]["sysctls"]
    assert sysctls == [{"name": "net.core.somaxconn", "value": "8192"}]
    assert "--allowed-unsafe-sysctls=net.core.somaxconn\n" in pod

    (tmp_path / "docker").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "docker").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert (
        subprocess.check_output(["sh", tmp_path / "docker-run.sh", "app"], env=env).split()
        == (
            b"run --memory 8192m --cpus 1.5 --ulimit nofile=16384:16384"
            b" --sysctl net.core.somaxconn=8192 app"
        ).split()
    )


def test_a_name_survives_the_builders_quotes_and_wildcards(server, tmp_path):
    name = "etc/apache2/conf-enabled/it's [a] $b.conf"
    host = server(files={f"/{name}": "HostnameLookups On\n"})

    tuner("generate", "--root", host.root, "--out", tmp_path, "--target", "container")

    line = (tmp_path / "Dockerfile.snippet").read_text().splitlines()[-1]
    assert line == 'COPY ["etc/apache2/conf-enabled/", "/etc/apache2/conf-enabled/"]'
    assert (tmp_path / name).is_file()


def test_a_containers_limits_leave_room_for_php_fpm(server):
    def alter(facts):
        limit = Setting("TasksMax", "50", "50")
        unit = Unit("apache2.service", (), {"TasksMax": limit})
        files = OpenFiles(Setting("LimitNOFILE", "64", "64"), "systemd")
        return replace(
            facts, apache=replace(running([])(facts).apache, unit=unit, open_files=files)
        )

    advice = server(php="fpm", alter=alter).advise(only=("task-limit", "open-files"))
    own = {x.target.name: int(x.value) for x in advice.plan.decisions}

    runtime = for_the_runtime(advice)

    assert own["LimitNOFILE"] < runtime.open_files == 8192
    assert runtime.tasks == own["TasksMax"] + 1 + 5  # The master, and the stock pool.


def test_a_pod_is_told_from_which_version_a_key_is_safe(server, tmp_path):
    pins = {"net.ipv4.tcp_wmem": "4096 16384 8388608", "net.ipv4.udp_mem": "1 2 3"}
    (tmp_path / "pins.yaml").write_text(json.dumps({"pin": {"sysctl": pins}}))
    args = ("--root", server(sysctls=dict.fromkeys(pins, "7 8 9")).root, "--only", "pinned")
    args += ("--profile", tmp_path / "pins.yaml", "--target", "container")

    tuner("generate", "--out", tmp_path / "out", *args)

    pod = (tmp_path / "out/pod.patch.yaml").read_text()
    assert "Before Kubernetes 1.32, net.ipv4.tcp_wmem needs" in pod
    assert "The kubelet must allow" not in pod
    assert "#   net.ipv4.udp_mem = 1 2 3\n" in pod


def test_the_runtime_gets_the_keys_that_a_network_namespace_has(sandbox):
    def keys(listing):
        names = (line.split("/")[3:] for line in listing.splitlines())
        return {".".join(x) for x in names if len(x) < 5 or x[3] in ("all", "default")}

    writable = ("find", "/proc/sys/net", "-type", "f", "-perm", "-200")
    outside = keys(subprocess.check_output(writable, text=True))
    inside = keys(sandbox().run(*writable).stdout)

    assert {key for key in outside - inside if is_per_container(key)} == set()
    own = {key for key in inside if key.startswith(("net.ipv", "net.netfilter.nf_conntrack"))}
    assert set(map(is_per_container, own)) == {True}


def test_an_ansible_role_is_written(server, tmp_path):
    host = server("HostnameLookups On\n")

    done = tuner("generate", "--root", host.root, "--out", tmp_path, "--target", "ansible")
    assert any(line.endswith("tasks/main.yml") for line in done.stdout.splitlines())


def test_an_instance_may_be_larger_than_this_machine(server):
    args = ("--root", server(memory="1G").root, "--format", "json", "--instance", "t3.xlarge")

    report = json.loads(tuner("recommend", *args).stdout)
    assert report["host"] == {"memory_bytes": 16 << 30, "cpus": 4}
    assert "Planned for t3.xlarge" in report["notices"][0]
