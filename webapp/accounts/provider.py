"""Sign-in through an OpenID Connect provider. Authlib speaks the protocol and checks the token."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.django_client import OAuth
from django.conf import settings
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from requests import RequestException

from webapp.accounts.models import ProviderAccount, ProviderGroup, User

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 10

Claims = dict[str, Any]


class NotSignedIn(Exception):
    """Its text is for the person who tried."""


def send_to_provider(request: HttpRequest) -> HttpResponse:
    back = request.build_absolute_uri(reverse("accounts:provider-return"))
    with _talking() as client:
        response: HttpResponse = client.authorize_redirect(request, back)
    return response


def returning_user(request: HttpRequest) -> User:
    with _talking() as client:
        required = {"iss": settings.OIDC_ISSUER, "aud": settings.OIDC_CLIENT_ID}
        options = {name: {"essential": True, "values": [value]} for name, value in required.items()}
        token = client.authorize_access_token(request, claims_options=options)
        if "userinfo" not in token:
            raise AuthlibBaseError("missing_id_token", "The answer holds no ID token.")
        claims: Claims = dict(token["userinfo"])
        # Some providers keep the token short, and give the rest on request.
        has_more = "userinfo_endpoint" in client.server_metadata
        if has_more and settings.OIDC_GROUPS_CLAIM not in claims:
            claims = dict(client.userinfo(token=token)) | claims
    if not (user := _admitted(claims)):
        raise NotSignedIn("Your account has no access to LoadTree. Ask its administrator for it.")
    return user


@contextmanager
def _talking() -> Iterator[Any]:
    scope = f"openid {settings.OIDC_SCOPES}"
    try:
        yield _client(
            settings.OIDC_ISSUER, settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET, scope
        )
    except (AuthlibBaseError, RequestException) as error:
        logger.warning("sign-in through the provider failed: %r", error)
        raise NotSignedIn(
            "Signing in through your organisation did not work. Try again. If it fails again, "
            "your administrator finds the cause in LoadTree’s log."
        ) from error


@lru_cache(maxsize=1)
def _client(issuer: str, client_id: str, secret: str, scope: str) -> Any:
    """It is cached because it keeps the provider's addresses and keys."""
    return OAuth().register(
        "provider",
        client_id=client_id,
        client_secret=secret or None,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": scope,
            "code_challenge_method": "S256",
            "default_timeout": PATIENCE_SECONDS,
        },
    )


@transaction.atomic
def _admitted(claims: Claims) -> User | None:
    """The user of these claims, with their groups brought up to date, if they may sign in.

    A name or an e-mail address never leads to an account, since people can often choose their own.
    """
    claimed = claims.get(settings.OIDC_GROUPS_CLAIM)
    names = [str(name) for name in (claimed if isinstance(claimed, list) else [claimed]) if name]
    mapped = list(ProviderGroup.objects.values_list("name", "group"))
    groups = {group for name, group in mapped if name in names}
    is_administrator = settings.OIDC_ADMIN_GROUP in names
    may_enter = bool(groups) or is_administrator
    person = {"issuer": settings.OIDC_ISSUER, "subject": str(claims["sub"])}
    if not (account := ProviderAccount.objects.filter(**person).first()):
        if not may_enter:
            logger.info("%r may not sign in, with the groups %r", person["subject"], names)
            return None
        account = ProviderAccount.objects.create(user=_new_user(claims), **person)
    user = User.objects.get(pk=account.user_id)
    user.groups.remove(*{group for _, group in mapped} - groups)
    user.groups.add(*groups)
    if settings.OIDC_ADMIN_GROUP:
        user.is_staff = user.is_superuser = is_administrator
    if not may_enter and not user.has_usable_password():
        # This ends their other sessions and their API tokens.
        user.set_unusable_password()
    user.save()
    return user if may_enter and user.is_active else None


def _new_user(claims: Claims) -> User:
    wanted = claims.get("preferred_username") or claims.get("email") or claims["sub"]
    name = re.sub(r"[^\w.@+-]", "-", User.normalize_username(str(wanted)))[:140]
    names = (name if number == 1 else f"{name}-{number}" for number in count(1))
    free = next(each for each in names if not User.objects.filter(username__iexact=each).exists())
    email = claims.get("email") if claims.get("email_verified") is True else ""
    return User.objects.create_user(free, str(email or "")[:254])
