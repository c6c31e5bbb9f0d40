from django.contrib.auth.models import AbstractUser
from django.http import HttpRequest


class User(AbstractUser):
    """A model of our own, because Django's cannot be swapped once a database exists."""


class SignedInRequest(HttpRequest):
    """What a view is given unless it is marked `login_not_required`."""

    user: User
