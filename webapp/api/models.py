import hashlib
import secrets
from datetime import timedelta

from django.db import models
from django.db.models.signals import post_save
from django.dispatch import receiver
from django.utils import timezone

from webapp.accounts.models import User
from webapp.core.ownership import Owned

PREFIX = "loadtree_"
# So that a client that polls does not write with every request.
USE_NOTED_EVERY = timedelta(minutes=1)


def digest_of(secret: str) -> str:
    """A secret of 256 random bits needs no salt and no slow hash."""
    return hashlib.sha256(secret.encode()).hexdigest()


class Token(Owned):
    """Acts as its owner. Deleting it revokes it."""

    digest = models.CharField(max_length=64, unique=True, editable=False)
    last_used = models.DateTimeField(null=True, editable=False)

    @classmethod
    def issue(cls, owner: User, name: str) -> str:
        """The secret, which is stored nowhere."""
        secret = PREFIX + secrets.token_urlsafe(32)
        cls.objects.create(owner=owner, name=name, digest=digest_of(secret))
        return secret

    @classmethod
    def use(cls, secret: str) -> "Token | None":
        row = cls.objects.filter(digest=digest_of(secret), owner__is_active=True)
        token, now = row.select_related("owner").first(), timezone.now()
        if token and (token.last_used is None or now - token.last_used > USE_NOTED_EVERY):
            row.update(last_used=now)
        return token


@receiver(post_save, sender=User)
def revoke_on_reset(instance: User, **_: object) -> None:
    """An administrator's reset must shut out whoever had the account."""
    if not instance.has_usable_password():
        Token.objects.filter(owner=instance).delete()
