"""The home folder, which holds the database, the secret key and everything that users store."""

import os
import re
import secrets
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from engine.errors import InputError

SECRET_KEY_FILE = "secret-key"
INCOMING = "incoming"


def home_folder() -> Path:
    return Path(os.environ.get("LOADTREE_HOME") or "~/.loadtree").expanduser().absolute()


def checked_public_url(url: str) -> str:
    url = url.strip().rstrip("/").lower().removesuffix(":443")
    if url and not re.fullmatch(r"https://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d+)?", url):
        raise InputError(
            f"LOADTREE_URL is {url}. It must be https:// and a host name with no path, "
            "such as https://loadtree.example."
        )
    return url


def checked_issuer(url: str) -> str:
    if url and not re.match(r"https://|http://(localhost|127\.0\.0\.1)(:\d+)?(/|$)", url):
        raise InputError(f"LOADTREE_OIDC_ISSUER is {url}. It must start with https://.")
    return url


def read_secret_key(home: Path) -> str:
    """Tools that only load the settings, such as mypy, get a key that is thrown away."""
    path = home / SECRET_KEY_FILE
    return path.read_text().strip() if path.exists() else secrets.token_urlsafe(50)


def prepare_home(home: Path) -> None:
    """Create the folder and the secret key, both readable by their owner alone."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if home.stat().st_mode & stat.S_ISVTX:
        raise InputError(f"{home} is shared with others. Give LOADTREE_HOME a folder of its own.")
    home.chmod(0o700)
    (home / INCOMING).mkdir(exist_ok=True)
    if not (home / SECRET_KEY_FILE).exists():
        # Linking a finished file lets processes that start together agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=home) as key, suppress(FileExistsError):
            print(secrets.token_urlsafe(50), file=key, flush=True)
            os.link(key.name, home / SECRET_KEY_FILE)


def prepare_environment() -> None:
    """What every process does before it loads Django's settings."""
    if not hasattr(os, "killpg"):
        raise InputError("On Windows, the server and its commands need WSL.")
    os.umask(0o077)
    os.environ["DJANGO_SETTINGS_MODULE"] = "webapp.settings"
    prepare_home(home_folder())
