"""One-time sign-in links, which take the place of a default password."""

from axes.utils import reset
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.urls import reverse

from webapp.accounts.models import User

FIRST_USERNAME = "admin"


class SignInTokens(PasswordResetTokenGenerator):
    """A token depends on the password, so it is spent when one is saved."""

    key_salt = "loadtree.sign-in"


def first_sign_in_path() -> str | None:
    """Create the first administrator, and offer a link until they have chosen a password."""
    if not User.objects.exists():
        User.objects.create_superuser(FIRST_USERNAME, email=None, password=None)
    first = User.objects.earliest("pk")
    if first.has_usable_password() or not (first.is_superuser and first.is_active):
        return None
    return reset_password(first)


def reset_password(user: User) -> str:
    """End the user's password, sessions, lock-out and earlier links, and give a new link's path."""
    user.set_unusable_password()
    user.save(update_fields=["password"])
    reset(username=user.username)
    return reverse("accounts:link", args=[user.pk, SignInTokens().make_token(user)])


def user_of_link(user_id: int, token: str) -> User | None:
    user = User.objects.filter(pk=user_id, is_active=True).first()
    return user if SignInTokens().check_token(user, token) else None
