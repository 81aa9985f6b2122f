import os
import secrets
from contextlib import suppress

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.stack.processes import free_ports, started, wait_for


@pytest.fixture(scope="session", autouse=True)
def own_settings():
    """No account, cluster or lake of the person who runs the tests is in reach."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "AIRFLOW", "OSM_", "SPARK_", "WORLDTRACE_")) and name != "WORLDTRACE_CACHE":
                patch.delenv(name)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each of the many processes compiles its imports
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        yield patch


@pytest.fixture(scope="session")
def bucket(own_settings, tmp_path_factory):
    """The URL of a bucket in SeaweedFS, with the `AWS_*` variables set for it."""
    folder = tmp_path_factory.mktemp("seaweedfs")
    names = [f"-{part}.{port}" for part in ("s3", "master", "volume", "filer") for port in ("port", "port.grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    own_settings.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{ports['-s3.port']}")
    own_settings.setenv("AWS_REGION", "us-east-1")
    own_settings.setenv("AWS_ACCESS_KEY_ID", secrets.token_hex(8))
    own_settings.setenv("AWS_SECRET_ACCESS_KEY", secrets.token_hex(16))
    command = ["weed", "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0"]
    command += [
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=32",
        "-volume.minFreeSpace=50MiB",
    ]
    command += [f"-{part}.localSocket={folder}/{part}.sock" for part in ("s3", "filer")]
    s3 = boto3.client("s3", "us-east-1", config=Config(retries={"max_attempts": 0}))

    def accepts_writes():
        with suppress(BotoCoreError, ClientError):
            if not s3.list_buckets()["Buckets"]:
                s3.create_bucket(Bucket="tests")
            return s3.put_object(Bucket="tests", Key="ready", Body=b"yes")

    with started(command + [f"{name}={port}" for name, port in ports.items()], folder / "log", cwd=folder):
        wait_for(accepts_writes, "SeaweedFS")
        yield "s3a://tests"
