"""Sign-in through an OpenID Connect provider that runs on loopback."""

from datetime import timedelta

import pytest
import requests
from django.contrib.auth.models import Group
from django.test import Client
from django.utils import timezone
from joserfc.jwk import RSAKey

from engine.errors import InputError
from tests.oidc import CLIENT_ID, CLIENT_SECRET
from tests.processes import free_port
from tests.webapp.helpers import api_of
from webapp.accounts.links import reset_password
from webapp.accounts.models import ProviderAccount, ProviderGroup, User
from webapp.home import checked_issuer


@pytest.fixture(autouse=True)
def analysts(provider, settings, sent):
    settings.OIDC_ISSUER = provider.issuer
    settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = CLIENT_ID, CLIENT_SECRET
    group = Group.objects.create(name="Analysts")
    ProviderGroup.objects.create(name="load-research", group=group)
    return group


@pytest.fixture
def leave(provider):
    """Goes to the provider as a person with these claims, and gives the address to return to."""

    def leave(browser, next="", **claims):
        provider.is_there(
            **claims if "on_request" in claims else {"groups": ["load-research"]} | claims
        )
        there = browser.get("/accounts/oidc/", {"next": next}).url
        return requests.get(there, allow_redirects=False).headers["Location"]

    return leave


@pytest.fixture
def sign_in(leave):
    def sign_in(**claims):
        browser = Client()
        return browser.get(leave(browser, **claims), follow=True)

    return sign_in


def user_of(page):
    return page.context["user"] if page.context["user"].is_authenticated else None


def test_a_first_sign_in_makes_an_account_in_the_claimed_groups(sign_in, analysts, client):
    assert "/accounts/oidc/?next=/trees/" in client.get("/trees/", follow=True).text
    Group.objects.create(name="Billing")
    claims = {"preferred_username": "analyst one", "email": "one@example.org"}
    page = sign_in(next="/trees/", groups=["load-research", "Billing"], **claims)
    user = user_of(page)
    assert (page.request["PATH_INFO"], user.username, user.email) == ("/trees/", "analyst-one", "")
    assert list(user.groups.all()) == [analysts]
    assert "Sign out" in page.text
    assert "Change password" not in page.text
    assert page.client.session.get_expiry_age() <= 12 * 3600
    again = sign_in(next="https://elsewhere.invalid/", preferred_username="renamed")
    assert (user_of(again), again.request["PATH_INFO"]) == (user, "/")


def test_a_name_or_an_address_never_opens_another_account(sign_in):
    local = User.objects.create_superuser("admin", "admin@example.org", "a local passphrase")
    user = user_of(sign_in(preferred_username="Admin", email=local.email, email_verified=True))
    assert (user.username, user.is_superuser) == ("Admin-2", False)
    ProviderAccount.objects.update(user=local)
    assert user_of(sign_in()) == local


def test_only_the_configured_group_makes_an_administrator(sign_in, settings):
    claims = {"groups": ["load-research", "admins", ""], "is_superuser": True, "is_staff": True}
    user = user_of(sign_in(**claims))
    assert (user.is_superuser, user.is_staff) == (False, False)
    settings.OIDC_ADMIN_GROUP = "admins"
    page = sign_in(groups="admins")
    assert (
        "load-research"
        in page.client.get(f"/admin/auth/group/{Group.objects.get().pk}/change/").text
    )
    assert "subject-1" in page.client.get("/admin/accounts/provideraccount/").text
    assert not user_of(sign_in()).is_superuser


def test_groups_follow_the_claim_and_those_given_by_hand_stay(sign_in, settings):
    user = user_of(sign_in())
    user.groups.create(name="By hand")
    ProviderGroup.objects.create(name="planner", group=Group.objects.create(name="Planners"))
    settings.OIDC_GROUPS_CLAIM = "roles"
    assert {group.name for group in user_of(sign_in(roles=["planner"])).groups.all()} == {
        "By hand",
        "Planners",
    }


def test_nobody_gets_in_without_a_group_or_with_an_inactive_account(sign_in):
    page = sign_in(groups=["Analysts"])
    assert "no access to LoadTree" in page.text
    assert not User.objects.exists()
    sign_in()
    User.objects.update(is_active=False)
    assert "no access to LoadTree" in sign_in().text


@pytest.mark.parametrize("end", ["refusal", "reset"])
def test_tokens_and_sessions_last_until_access_ends(sign_in, end):
    page = sign_in()
    program = api_of(user_of(page))
    sign_in()
    assert program.get("/api/v1/trees").status_code == page.client.get("/").status_code == 200
    if end == "refusal":
        sign_in(groups=[])
    else:
        reset_password(User.objects.get())
    assert (program.get("/api/v1/trees").status_code, page.client.get("/").status_code) == (
        401,
        302,
    )


def test_a_token_rests_once_the_provider_has_not_vouched_for_a_month(sign_in):
    program = api_of(user_of(sign_in()))
    User.objects.update(last_login=timezone.now() - timedelta(days=29))
    assert program.get("/api/v1/trees").status_code == 200
    User.objects.update(last_login=timezone.now() - timedelta(days=31))
    refusal = program.get("/api/v1/trees")
    assert refusal.status_code == 401
    assert "once its owner signs in" in refusal.json()["detail"]
    sign_in()
    assert program.get("/api/v1/trees").status_code == 200


def test_groups_may_come_only_on_request(sign_in):
    assert user_of(sign_in(on_request={"groups": ["load-research"]}))


@pytest.mark.parametrize(
    "wrong",
    [
        {"iss": "https://elsewhere.invalid"},
        {"aud": "another-application"},
        {"aud": "another-application", "azp": CLIENT_ID},
        {"nonce": "of another sign-in"},
        {"exp": 1},
        {"signed_with": "another key"},
        {"on_request": {"sub": "someone else", "groups": ["load-research"]}},
    ],
    ids=str,
)
def test_a_wrong_token_signs_nobody_in(sign_in, wrong):
    wrong = {"signed_with": RSAKey.generate_key(2048)} if "signed_with" in wrong else wrong
    assert "did not work" in sign_in(**wrong).text
    assert not User.objects.exists()


@pytest.mark.parametrize("fault", ["other browser", "declined", "code", "secret", "bare"])
def test_a_faulty_return_signs_nobody_in(leave, client, settings, fault):
    settings.OIDC_CLIENT_SECRET += "x" * (fault == "secret")
    back = leave(client)
    spoilt = {
        "declined": back.replace("code=", "error=access_denied&was="),
        "code": back.replace("code=", "code=x"),
        "bare": back.partition("?")[0],
    }
    browser = Client() if fault == "other browser" else client
    assert "did not work" in browser.get(spoilt.get(fault, back), follow=True).text
    assert not User.objects.exists()


def test_passwords_work_while_the_provider_is_down(client, settings):
    settings.OIDC_ISSUER = f"http://127.0.0.1:{free_port()}"
    assert "did not work" in client.get("/accounts/oidc/", follow=True).text
    User.objects.create_user("local", password="a local passphrase")
    form = {"username": "local", "password": "a local passphrase"}
    assert user_of(client.post("/accounts/sign-in/", form, follow=True))


def test_a_provider_elsewhere_needs_tls():
    for url in ("http://id.example", "http://localhost.example", "id.example"):
        with pytest.raises(InputError, match="https://"):
            checked_issuer(url)
