"""An S3 server on loopback, and an environment in which clients can find no other."""

import logging
import uuid

import pytest

from tests.processes import free_port


def s3_environment(url):
    return {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": url,
        "AWS_ENDPOINT_URL_S3": url,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@pytest.fixture(scope="session")
def s3_port():
    port = free_port()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in s3_environment(f"http://127.0.0.1:{port}").items():
            patch.setenv(name, value)
        yield port


@pytest.fixture(scope="session")
def s3(s3_port):
    """A boto client."""
    import boto3
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", s3_port, verbose=False)
    server.start()
    yield boto3.client("s3", endpoint_url=f"http://127.0.0.1:{s3_port}")
    server.stop()


@pytest.fixture
def bucket(s3):
    name = f"test-{uuid.uuid4().hex[:12]}"
    s3.create_bucket(Bucket=name)
    return f"s3://{name}"
