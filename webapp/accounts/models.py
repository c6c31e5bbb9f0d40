from datetime import timedelta

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.models import AbstractUser, Group
from django.core.exceptions import ValidationError
from django.db import models
from django.http import HttpRequest
from django.utils import timezone

# A provider does not announce that someone has left, so its word counts only for this long.
PROVIDER_VOUCHES_FOR = timedelta(days=30)


class User(AbstractUser):
    """A model of our own, because Django's cannot be swapped once a database exists."""

    # Django keeps a new password here until it is saved.
    _password: str | None
    # Set when people change their own password, for which they must give the old one.
    gave_old_password = False
    # Set when the password is taken away. Those who sign in through a provider never have one.
    lost_password = False

    def set_unusable_password(self) -> None:
        super().set_unusable_password()
        self.lost_password = True

    @property
    def is_being_reset(self) -> bool:
        """Whether saving takes the password away, or replaces it without proof of the old one."""
        is_replaced = self._password is not None and not self.gave_old_password
        return is_replaced or self.lost_password

    @property
    def may_have_left(self) -> bool:
        """Whether they can sign in only through a provider, and have not done so for long."""
        is_recent = self.last_login and timezone.now() - self.last_login < PROVIDER_VOUCHES_FOR
        if is_recent or self.has_usable_password():
            return False
        return ProviderAccount.objects.filter(user=self).exists()

    def clean(self) -> None:
        super().clean()
        administrators = User.objects.filter(is_active=True, is_staff=True, is_superuser=True)
        can_sign_in = administrators.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX)
        is_the_only_one = list(can_sign_in.values_list("pk", flat=True)) == [self.pk]
        if is_the_only_one and not (self.is_active and self.is_staff and self.is_superuser):
            raise ValidationError(
                "This is the only administrator who can sign in, so Active, Staff status and "
                "Superuser status must stay ticked. Make someone else an administrator first."
            )


class ProviderAccount(models.Model):
    """A person at an OpenID Connect provider. Unlike a name, a subject is never reused."""

    issuer = models.CharField(max_length=255)
    subject = models.CharField(max_length=255)
    user = models.ForeignKey(
        User, models.CASCADE, related_name="+", help_text="Whom this person is signed in as."
    )

    class Meta:
        constraints = (models.UniqueConstraint(fields=("issuer", "subject"), name="one_subject"),)

    def __str__(self) -> str:
        return self.subject


class ProviderGroup(models.Model):
    """Those for whom the provider claims `name` may sign in, and are members of `group`."""

    name = models.CharField(
        max_length=255, help_text="Exactly as the provider writes it in the claim of groups."
    )
    group = models.ForeignKey(Group, models.CASCADE, related_name="+")

    class Meta:
        constraints = (models.UniqueConstraint(fields=("name", "group"), name="one_mapping"),)

    def __str__(self) -> str:
        return self.name


class SignedInRequest(HttpRequest):
    """The request that a view gets unless it is marked `login_not_required`."""

    user: User
