import pytest

from webapp.accounts.links import first_sign_in_path
from webapp.accounts.models import User

pytestmark = pytest.mark.django_db

CHOSEN = {"new_password1": "a long test passphrase", "new_password2": "a long test passphrase"}


def test_the_first_link_signs_in_and_insists_on_a_password(client):
    client.get(first_sign_in_path())
    assert client.get("/datasets/").url == "/accounts/password/"
    weak = client.post("/accounts/password/", {"new_password1": "1", "new_password2": "1"})
    assert "too short" in weak.text
    client.post("/accounts/password/", CHOSEN)
    assert client.get("/admin/").status_code == 200
    assert first_sign_in_path() is None


def test_a_link_works_once(client):
    link = first_sign_in_path()
    assert client.get(link).status_code == 302
    client.logout()
    assert client.get(link).status_code == 403


def test_a_new_link_ends_the_one_before(client):
    old, new = first_sign_in_path(), first_sign_in_path()
    assert client.get(old).status_code == 403
    assert client.get(new).status_code == 302
    assert not User.objects.get().has_usable_password()


def test_changing_a_password_takes_the_old_one(client):
    client.force_login(User.objects.create_user("owner", password="the old passphrase"))
    assert client.post("/accounts/password/", CHOSEN).status_code == 200
    changed = client.post("/accounts/password/", {**CHOSEN, "old_password": "the old passphrase"})
    assert changed.url == "/"
