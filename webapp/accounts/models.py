from django.contrib.auth.models import AbstractUser


class User(AbstractUser):
    """A model of our own, because Django's cannot be swapped once a database exists."""
