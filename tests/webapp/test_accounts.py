import getpass
import re

import pytest
from django.core.management import call_command
from django.test import Client

from tests.webapp.helpers import api_of
from webapp.accounts.links import first_sign_in_path
from webapp.accounts.models import User
from webapp.api.models import Token

pytestmark = pytest.mark.django_db

USERS = "/admin/accounts/user/"
STANDING = ("is_active", "is_staff", "is_superuser")
CHOSEN = {"new_password1": "a long test passphrase", "new_password2": "a long test passphrase"}


def test_the_first_link_signs_in_once_a_good_password_is_saved(client):
    link = first_sign_in_path()
    assert "too short" in client.post(link, {"new_password1": "1", "new_password2": "1"}).text
    assert client.get("/datasets/").url.startswith("/accounts/sign-in/")
    client.post(link, CHOSEN)
    assert client.get("/admin/").status_code == 200
    assert first_sign_in_path() is None


def test_a_link_is_spent_by_saving_a_password_and_not_by_a_preview(client):
    link, preview = first_sign_in_path(), Client()
    assert preview.head(link).status_code == preview.get(link).status_code == 200
    assert preview.get("/").url.startswith("/accounts/sign-in/")
    assert client.post(link, CHOSEN).url == "/"
    assert preview.get(link).status_code == preview.post(link, CHOSEN).status_code == 403


def test_a_new_link_ends_the_one_before(client):
    old, new = first_sign_in_path(), first_sign_in_path()
    assert client.get(old).status_code == 403
    assert client.get(new).status_code == 200
    assert not User.objects.get().has_usable_password()


def test_changing_a_password_takes_the_old_one(client):
    client.force_login(User.objects.create_user("owner", password="the old passphrase"))
    assert client.post("/accounts/password/", CHOSEN).status_code == 200
    changed = client.post("/accounts/password/", {**CHOSEN, "old_password": "the old passphrase"})
    assert changed.url == "/"


@pytest.mark.parametrize("way", ["link", "new password", "no password", "command"])
def test_every_reset_ends_the_api_tokens(owner, admin_client, admin_user, monkeypatch, way):
    api, bystander = api_of(owner), api_of(admin_user)
    assert api.get("/api/v1/jobs").status_code == 200
    page, new = f"{USERS}{owner.pk}/password/", CHOSEN["new_password1"]
    if way == "link":
        admin_client.post(USERS, {"action": "reset", "_selected_action": owner.pk})
    elif way == "new password":
        admin_client.post(page, {"usable_password": "true", "password1": new, "password2": new})
    elif way == "no password":
        admin_client.post(page, {"usable_password": "false", "unset-password": ""})
    else:
        monkeypatch.setattr(getpass, "getpass", lambda prompt: new)
        call_command("changepassword", owner.username)
    assert api.get("/api/v1/jobs").status_code == 401
    assert bystander.get("/api/v1/jobs").status_code == 200


def test_tokens_outlast_a_change_of_ones_own_password_and_a_stronger_hash(client, owner, settings):
    api = api_of(owner)
    changed = client.post(
        "/accounts/password/", CHOSEN | {"old_password": "the owner's passphrase"}
    )
    assert changed.url == "/"
    settings.PASSWORD_HASHERS = [
        "django.contrib.auth.hashers.ScryptPasswordHasher",
        *settings.PASSWORD_HASHERS,
    ]
    assert User.objects.get().check_password(CHOSEN["new_password1"])
    assert User.objects.get().password.startswith("scrypt")
    assert api.get("/api/v1/jobs").status_code == 200


def test_reloading_after_making_a_token_makes_no_second_one(client, owner):
    def fill_in(page):
        return {"name": "Script", "pk": re.search(r'name="pk" value="(.*?)"', page.text)[1]}

    form = fill_in(client.get("/accounts/tokens/"))
    made = client.post("/accounts/tokens/", form)
    assert "Copy your token now" in made.text
    reloaded = client.post("/accounts/tokens/", form, follow=True).text
    assert "already made" in reloaded
    assert "Copy your token now" not in reloaded
    assert Token.objects.count() == 1
    client.post("/accounts/tokens/", fill_in(made))
    assert Token.objects.count() == 2


@pytest.mark.parametrize("box", STANDING)
def test_the_only_administrator_cannot_step_down(admin_client, admin_user, box):
    form = {name: "on" for name in STANDING if name != box}
    form |= {"username": "admin", "date_joined_0": "2024-01-01", "date_joined_1": "00:00"}
    page = f"{USERS}{admin_user.pk}/change/"
    other = User.objects.create_superuser("without a password")
    assert "only administrator" in admin_client.post(page, form).text
    assert getattr(User.objects.get(pk=admin_user.pk), box)
    other.set_password("a passphrase")
    other.save()
    admin_client.post(page, form)
    assert not getattr(User.objects.get(pk=admin_user.pk), box)


def test_administrators_cannot_delete_their_own_account_or_password(admin_client, admin_user):
    other = User.objects.create_superuser("other", password="a passphrase")
    own, both = f"{USERS}{admin_user.pk}", [admin_user.pk, other.pk]
    assert admin_client.post(f"{own}/delete/", {"post": "yes"}).status_code == 403
    delete = {"action": "delete_selected", "post": "yes"}
    assert admin_client.post(USERS, delete | {"_selected_action": both}).status_code == 403
    admin_client.post(USERS, delete | {"_selected_action": other.pk})
    switch_off = {"usable_password": "false", "unset-password": ""}
    assert admin_client.post(f"{own}/password/", switch_off).url == "/accounts/password/"
    assert admin_client.get("/admin/password_change/").url == "/accounts/password/"
    assert User.objects.get().password == admin_user.password
