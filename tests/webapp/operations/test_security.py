import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.test import Client

from engine.errors import InputError
from tests.browser.server import environment
from webapp import serve
from webapp.accounts.links import reset_password
from webapp.home import checked_public_url
from webapp.operations.startup import migrate

MANAGE = Path(serve.__file__).parents[1] / "manage.py"
RIGHT = "the owner's passphrase"
# Ends with 0 if the settings pass for a public address. Nothing is bound.
VET = """
from django.core.management import call_command
from django.test import Client
from webapp.operations.startup import refuse_unsafe_settings

call_command("check", deploy=True, fail_level="WARNING")
refuse_unsafe_settings("0.0.0.0")
visitor = Client(headers={"Host": "loadtree.example"})
assert visitor.get("/").url == "https://loadtree.example/"
proxied = visitor.get("/", headers={"X-Forwarded-Proto": "https"})
assert proxied.url.startswith("/accounts/sign-in/")
assert proxied["Strict-Transport-Security"]
"""


def sign_in(password, path="/accounts/sign-in/", **headers):
    return Client().post(path, {"username": "owner", "password": password}, **headers).status_code


def test_behind_tls_the_deployment_checks_find_nothing(tmp_path):
    variables = environment(tmp_path / "served", LOADTREE_URL="https://loadtree.example/")
    subprocess.run([sys.executable, MANAGE, "shell", "-c", VET], env=variables, check=True)


@pytest.mark.parametrize(("behind_tls", "cause"), [(False, "unencrypted"), (True, "SECRET_KEY")])
def test_unsafe_settings_are_refused_before_anything_is_bound(
    monkeypatch, settings, behind_tls, cause
):
    monkeypatch.setattr(serve, "django_loaded", nullcontext)
    monkeypatch.setattr(serve, "free_address", lambda *_: pytest.fail("It went on to bind."))
    settings.BEHIND_TLS, settings.SECRET_KEY = behind_tls, "weak"
    with pytest.raises(InputError, match=cause):
        serve.serve("0.0.0.0")


@pytest.mark.parametrize("url", ["http://loadtree.example", "https://a.example/b", "https://*"])
def test_the_public_url_is_https_and_a_host(url):
    with pytest.raises(InputError, match="LOADTREE_URL"):
        checked_public_url(url)


@pytest.mark.parametrize("path", ["/accounts/sign-in/", "/admin/login/"])
def test_wrong_passwords_lock_that_name_and_address_until_a_reset(owner, path):
    assert [sign_in("wrong", path) for _ in range(5)] == [200, 200, 200, 200, 429]
    assert sign_in(RIGHT) == 429
    assert sign_in(RIGHT, HTTP_X_FORWARDED_FOR="127.0.0.9") == 429
    reset_password(owner)
    owner.set_password(RIGHT)
    owner.save()
    assert sign_in(RIGHT) == 302


def test_behind_a_proxy_only_the_address_that_it_adds_counts(owner, settings):
    settings.BEHIND_TLS = True
    for number in range(5):
        sign_in("wrong", HTTP_X_FORWARDED_FOR=f"127.0.1.{number}, 127.0.0.8")
    assert sign_in(RIGHT, HTTP_X_FORWARDED_FOR="127.0.0.8") == 429
    assert sign_in(RIGHT, HTTP_X_FORWARDED_FOR="127.0.0.9") == 302


def test_a_form_without_its_csrf_token_is_refused(owner):
    strict = Client(enforce_csrf_checks=True)
    strict.force_login(owner)
    assert strict.post("/trees/demo/").status_code == 403


def test_a_database_of_a_newer_version_is_refused(db):
    MigrationRecorder(connection).record_applied("jobs", "9999_later")
    with pytest.raises(InputError, match="newer LoadTree"):
        migrate()
