import json
import os
import subprocess

import yaml

from tests.support.command import tuner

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


def test_an_ansible_role_is_written(server, tmp_path):
    host = server("HostnameLookups On\n")

    done = tuner("generate", "--root", host.root, "--out", tmp_path, "--target", "ansible")
    assert any(line.endswith("tasks/main.yml") for line in done.stdout.splitlines())


def test_an_instance_may_be_larger_than_this_machine(server):
    args = ("--root", server(memory="1G").root, "--format", "json", "--instance", "t3.xlarge")

    report = json.loads(tuner("recommend", *args).stdout)
    assert report["host"] == {"memory_bytes": 16 << 30, "cpus": 4}
    assert "Planned for t3.xlarge" in report["notices"][0]
