import os
import subprocess
import sys
import uuid

import pytest

S3_ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "test-key-id",
    "AWS_SECRET_ACCESS_KEY": "test-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
S3_SERVER = """
import logging, sys
from moto.server import ThreadedMotoServer
logging.disable()
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
"""


def pytest_configure():
    """Ray's workers inherit this too. No test may reach a user's cluster or cloud account."""
    for name in [name for name in os.environ if name.startswith("AWS_") or name == "RAY_ADDRESS"]:
        del os.environ[name]
    os.environ.update(S3_ENVIRONMENT)


@pytest.fixture(scope="session")
def shared_ray():
    """One Ray of two CPUs. `maskshed.segment` in this process uses it, so tests pay for one start."""
    from maskshed.cluster.start import connect

    with connect(cpus=2):
        yield


@pytest.fixture
def without_ray():
    """`maskshed.segment` works in this process, however many and long the videos are."""
    from runs import local_orders

    with local_orders():
        yield


@pytest.fixture
def without_survey(monkeypatch):
    """A run does not look ahead for the empty scene, and so knows no more of it than `Tracker`."""
    from maskshed_stages.core.method import Method
    from maskshed_stages.methods.fitted import FittedMethod

    monkeypatch.setattr(FittedMethod, "survey", Method.survey)


@pytest.fixture(scope="session")
def s3_endpoint():
    """The address of an S3 server, in a process of its own on loopback."""
    command = [sys.executable, "-c", S3_SERVER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield f"127.0.0.1:{int(server.stdout.readline())}"
        server.kill()


class Bucket:
    def __init__(self, endpoint):
        from pyarrow.fs import S3FileSystem

        self.name, self.endpoint = f"bucket-{uuid.uuid4().hex[:8]}", endpoint
        self.filesystem = S3FileSystem(
            access_key=S3_ENVIRONMENT["AWS_ACCESS_KEY_ID"],
            secret_key=S3_ENVIRONMENT["AWS_SECRET_ACCESS_KEY"],
            region="us-east-1",
            scheme="http",
            endpoint_override=endpoint,
            allow_bucket_creation=True,
        )
        self.filesystem.create_dir(self.name)

    def url(self, key, login=""):
        """`login` is `KEY:SECRET@`; without it the environment's are used."""
        return f"s3://{login}{self.name}/{key}?scheme=http&endpoint_override={self.endpoint}&region=us-east-1"

    def put(self, key, data):
        with self.filesystem.open_output_stream(f"{self.name}/{key}", compression=None) as file:
            file.write(data)


@pytest.fixture
def s3(s3_endpoint):
    """An empty bucket."""
    return Bucket(s3_endpoint)
