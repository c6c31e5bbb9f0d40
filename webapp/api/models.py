import hashlib
import secrets
from contextlib import suppress
from datetime import timedelta
from uuid import UUID, uuid4

from django.db import OperationalError, models
from django.db.models.signals import post_save
from django.dispatch import receiver
from django.utils import timezone

from webapp.accounts.models import User
from webapp.core.ownership import Owned

PREFIX = "loadtree_"
# A client that polls would otherwise cause a write with every request.
USE_NOTED_EVERY = timedelta(minutes=1)


def digest_of(secret: str) -> str:
    """A secret of 256 random bits needs no salt and no slow hash."""
    return hashlib.sha256(secret.encode()).hexdigest()


class Token(Owned):
    """A token acts as its owner, until its row is deleted."""

    digest = models.CharField(max_length=64, unique=True, editable=False)
    last_used = models.DateTimeField(null=True, editable=False)

    @classmethod
    def issue(cls, owner: User, name: str, pk: UUID | None = None) -> str | None:
        """Make a token and return its secret, which is stored nowhere. None if `pk` is taken."""
        secret = PREFIX + secrets.token_urlsafe(32)
        fields = {"owner": owner, "name": name, "digest": digest_of(secret)}
        _, is_new = cls.objects.get_or_create(fields, pk=pk or uuid4())
        return secret if is_new else None

    @classmethod
    def use(cls, secret: str) -> "Token | None":
        row = cls.objects.filter(digest=digest_of(secret), owner__is_active=True)
        token, now = row.select_related("owner").first(), timezone.now()
        if token and (token.last_used is None or now - token.last_used > USE_NOTED_EVERY):
            # A full disk must not stop a program from reading.
            with suppress(OperationalError):
                row.update(last_used=now)
        return token


@receiver(post_save, sender=User)
def revoke_on_reset(instance: User, raw: bool, **_: object) -> None:
    """An administrator's reset must shut out whoever had the account."""
    # A backup copies rows by raw saves, which reset nobody.
    if not raw and instance.is_being_reset:
        Token.objects.filter(owner=instance).delete()
