"""One-time sign-in links, which take the place of a default password."""

from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.urls import reverse

from webapp.accounts.models import User

FIRST_USERNAME = "admin"


class SignInTokens(PasswordResetTokenGenerator):
    """A token depends on the time of the last sign-in, so using it spends it."""

    key_salt = "loadtree.sign-in"


def first_sign_in_path() -> str | None:
    """Create the first administrator, and offer a link until they have chosen a password."""
    if not User.objects.exists():
        User.objects.create_superuser(FIRST_USERNAME, email=None, password=None)
    first = User.objects.earliest("pk")
    if first.has_usable_password() or not (first.is_superuser and first.is_active):
        return None
    # A new unusable password ends the links that were printed before.
    first.set_unusable_password()
    first.save(update_fields=["password"])
    return reverse("accounts:link", args=[first.pk, SignInTokens().make_token(first)])


def user_of_link(user_id: int, token: str) -> User | None:
    user = User.objects.filter(pk=user_id, is_active=True).first()
    return user if SignInTokens().check_token(user, token) else None
