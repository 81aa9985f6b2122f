"""The compose file as Compose reads it. No Docker engine is needed, and nothing is built."""

import json
import re
import subprocess

import pytest

from tests.stack.processes import ROOT, run

pytestmark = pytest.mark.stack
COMPOSE = ["docker-compose", "--file", ROOT / "docker/compose.yaml", "--env-file"]


def test_the_stack_is_pinned_not_root_and_on_loopback(tmp_path):
    run(ROOT / "docker/make-env.sh", tmp_path / "env")
    services = json.loads(run(*COMPOSE, tmp_path / "env", "config", "--format", "json"))["services"]
    assert {"airflow", "postgres", "s3", "spark-master", "spark-worker"} <= services.keys()
    secrets = [line.partition("=")[2] for line in (tmp_path / "env").read_text().splitlines()]
    for service in services.values():
        assert "build" in service or re.search(r":\d+\.\d+", service["image"])
        assert service["user"].partition(":")[0] not in ("root", "0")
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        for name, value in service["environment"].items():
            assert not re.search("PASSWORD|KEY|CONN", name) or any(secret in value for secret in secrets)


def test_it_does_not_start_without_passwords(tmp_path):
    (tmp_path / "env").touch()
    done = subprocess.run([*COMPOSE, tmp_path / "env", "config"], capture_output=True, text=True, check=False)
    assert done.returncode != 0
    assert "run docker/make-env.sh first" in done.stderr
