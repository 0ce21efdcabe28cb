"""A real S3 server, SeaweedFS, on loopback. Import both fixtures: `s3` needs `s3_server`."""

import json
import socket
import subprocess
import uuid
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from codabot.config.s3 import S3Settings
from tests.support.waiting import need, until

KEYS = {
    "AWS_ACCESS_KEY_ID": "test-access-key",
    "AWS_SECRET_ACCESS_KEY": "test-secret-key",
    "AWS_EC2_METADATA_DISABLED": "true",
}
PORTS = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in held]


def client_for(endpoint):
    import boto3
    from botocore.config import Config

    return boto3.Session(KEYS["AWS_ACCESS_KEY_ID"], KEYS["AWS_SECRET_ACCESS_KEY"]).client(
        "s3", "us-east-1", endpoint_url=endpoint, config=Config(retries={"total_max_attempts": 1}, proxies={})
    )


@dataclass
class S3:
    """An empty bucket. `environment` holds the keys, for child processes."""

    settings: S3Settings
    client: object
    environment: dict

    @property
    def yaml(self):
        return f"s3: {{bucket: {self.settings.bucket}, endpoint: '{self.settings.endpoint}'}}\n"

    def keys(self):
        listing = self.client.list_objects_v2(Bucket=self.settings.bucket)
        return [item["Key"] for item in listing.get("Contents", [])]


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """The endpoint of a server that lasts for the whole test run. Writes in its first 15 s may stall."""
    from botocore.exceptions import BotoCoreError, ClientError

    weed = need("weed")
    folder = tmp_path_factory.mktemp("seaweedfs")
    keys = {"accessKey": KEYS["AWS_ACCESS_KEY_ID"], "secretKey": KEYS["AWS_SECRET_ACCESS_KEY"]}
    user = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    ports = dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
    command = [
        *(weed, "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-s3.port.iceberg=0", f"-s3.config={folder / 's3.json'}", f"-dir={folder}"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=500", "-volume.minFreeSpace=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    client = client_for(endpoint)

    def ready():
        assert server.poll() is None, (folder / "log").read_text()
        try:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket="ready")
            return client.put_object(Bucket="ready", Key="ready", Body=b"ready" * 1000)
        except (BotoCoreError, ClientError):
            return False

    with (folder / "log").open("wb") as log:
        env = {"HOME": str(folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}  # one volume a bucket, not seven
        server = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
    try:
        until(ready, "SeaweedFS")
        yield endpoint
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def s3(s3_server, home, monkeypatch):
    """A new bucket, with its keys in the environment."""
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    settings = S3Settings(bucket=f"test-{uuid.uuid4().hex[:12]}", endpoint=s3_server)
    client = client_for(s3_server)
    client.create_bucket(Bucket=settings.bucket)
    return S3(settings, client, dict(KEYS))
