"""The broker's own connection, to a Redis that speaks TLS with a certificate made here."""

import shutil
import subprocess
import sys

import pytest

from tests.browser.server import environment
from tests.services import Redis

pytestmark = pytest.mark.skipif(
    not (shutil.which("redis-server") and shutil.which("openssl")),
    reason="redis-server or openssl is not on the PATH",
)

CONNECT = """
from webapp.celery import open_broker
with open_broker() as link:
    print(link.default_channel.client.ping())
"""


@pytest.mark.parametrize(
    ("made_for", "trusted_by", "outcome"),
    [
        ("IP:127.0.0.1", None, "self-signed certificate"),
        ("IP:127.0.0.1", "system", "True"),
        ("IP:127.0.0.1", "url", "True"),
        ("DNS:other.invalid", "system", "IP address mismatch"),
        ("DNS:other.invalid", "url", "IP address mismatch"),
    ],
)
def test_the_certificate_and_its_host_are_verified(tmp_path, made_for, trusted_by, outcome):
    pem = tmp_path / "redis.pem"
    make = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ed25519",
        "-nodes",
        "-days",
        "1",
        "-subj",
        "/CN=redis",
        "-addext",
    ]
    subprocess.run([*make, f"subjectAltName={made_for}", "-keyout", pem, "-out", pem], check=True)
    with Redis(tmp_path, pem) as redis:
        variables = {"DJANGO_SETTINGS_MODULE": "webapp.settings", "LOADTREE_SECRET_KEY": "unused"}
        variables["REDIS_URL"] = redis.url + (f"?ssl_ca_certs={pem}" if trusted_by == "url" else "")
        if trusted_by == "system":
            variables["SSL_CERT_FILE"] = str(pem)
        command, env = [sys.executable, "-c", CONNECT], environment(tmp_path, **variables)
        done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert outcome in (done.stderr if done.returncode else done.stdout).splitlines()[-1]
