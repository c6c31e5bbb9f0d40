"""Settings come from the environment. docs/configuration.md describes each variable."""

import os
from datetime import timedelta
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

import django_stubs_ext
import environ
from django.http.request import split_domain_port

from webapp.home import INCOMING, checked_issuer, checked_public_url, home_folder, read_secret_key

# Lets annotated code write `ModelAdmin[Job]`.
django_stubs_ext.monkeypatch()

env = environ.Env()
PACKAGE = Path(__file__).parent
HOME = home_folder()

DEBUG = False
SECRET_KEY = env.str("LOADTREE_SECRET_KEY", "") or read_secret_key(HOME)
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]

PUBLIC_URL = checked_public_url(env.str("LOADTREE_URL", ""))
BEHIND_TLS = bool(PUBLIC_URL)
if BEHIND_TLS:
    ALLOWED_HOSTS.append(split_domain_port(urlsplit(PUBLIC_URL).netloc)[0])
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
    SECURE_REDIRECT_EXEMPT = [r"^healthz$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

INSTALLED_APPS = [
    "webapp",
    "webapp.accounts",
    "webapp.site",
    "webapp.jobs",
    "webapp.sharing",
    "webapp.places",
    "webapp.datasets",
    "webapp.trees",
    "webapp.exports",
    "webapp.insights",
    "webapp.publishing",
    "webapp.following",
    "webapp.api",
    "webapp.operations",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "ninja",
    "axes",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "webapp.site.middleware.content_security_policy",
    "webapp.api.middleware.refusals_as_json",
    "webapp.site.middleware.limit_request_size",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    # The CSRF check reads the body. Checking the sign-in first keeps strangers' uploads off disk.
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "webapp.site.middleware.ExplainInputErrors",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "webapp.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": [
                "django.contrib.humanize.templatetags.humanize",
                "django.templatetags.static",
                "webapp.site.filters",
                "webapp.sharing.tags",
            ],
        },
    }
]
FORM_RENDERER = "webapp.core.forms.Renderer"
TIME_ZONE = "UTC"

DATABASE_URL = env.str("DATABASE_URL", "")
DATABASES = {
    "default": env.db_url_config(DATABASE_URL) | {"CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True}
    if DATABASE_URL
    else {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": HOME / "loadtree.sqlite3",
        "OPTIONS": {
            "init_command": "PRAGMA journal_mode=WAL",
            # A transaction that reads and then writes waits its turn instead of failing.
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
        },
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
OIDC_ISSUER = checked_issuer(env.str("LOADTREE_OIDC_ISSUER", ""))
OIDC_CLIENT_ID = env.str("LOADTREE_OIDC_CLIENT_ID", "")
# `env.str` would take a secret that starts with a dollar sign for the name of another variable.
OIDC_CLIENT_SECRET = os.environ.get("LOADTREE_OIDC_CLIENT_SECRET", "")
OIDC_SCOPES = env.str("LOADTREE_OIDC_SCOPES", "") or "profile email"
OIDC_GROUPS_CLAIM = env.str("LOADTREE_OIDC_GROUPS_CLAIM", "") or "groups"
OIDC_ADMIN_GROUP = env.str("LOADTREE_OIDC_ADMIN_GROUP", "")
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
# Locking by name alone would let anyone lock a colleague out, and by address a whole office.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_CLIENT_IP_CALLABLE = "webapp.accounts.throttle.client_address"
AXES_LOCKOUT_TEMPLATE = "accounts/locked.html"
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
LOGIN_URL = "accounts:sign-in"
LOGIN_REDIRECT_URL = "home"
LOGOUT_REDIRECT_URL = LOGIN_URL
# Browsers share cookies between ports, so the usual name would clash with other local apps.
SESSION_COOKIE_NAME = "loadtree_session"

STATIC_URL = "/static/"
STATICFILES_DIRS = [("plotly", str(files("plotly") / "package_data"))]
WHITENOISE_USE_FINDERS = True
WHITENOISE_MAX_AGE = 0

FILE_UPLOAD_HANDLERS = ["django.core.files.uploadhandler.TemporaryFileUploadHandler"]
FILE_UPLOAD_TEMP_DIR = HOME / INCOMING
FILE_UPLOAD_PERMISSIONS = 0o600
DATA_UPLOAD_MAX_NUMBER_FILES = 500
DATA_UPLOAD_MAX_NUMBER_FIELDS = 20_000

REDIS_URL = env.str("REDIS_URL", "")
# Work that reads more values than this, which takes some two seconds, is left to a job.
QUICK_VALUES = env.int("LOADTREE_QUICK_VALUES", 250_000_000)
JOB_SLOTS = env.int("LOADTREE_JOB_SLOTS", 4)
JOB_STALE_SECONDS = env.float("LOADTREE_JOB_STALE_SECONDS", 60)
# A followed folder's file counts as whole once it has not changed for this long.
SETTLE_SECONDS = env.float("LOADTREE_SETTLE_SECONDS", 60)
# Every kind of job. Each is a subclass of `webapp.jobs.tasks.Task`.
JOB_TASKS = [
    "webapp.jobs.compute.CheckProfile",
    "webapp.datasets.work.ImportFiles",
    "webapp.trees.work.Demo",
    "webapp.trees.work.FitTree",
    "webapp.trees.edits.EditTree",
    "webapp.trees.studies.RunAnalysis",
    "webapp.insights.changes.FindChanges",
    "webapp.exports.work.MakeExport",
    "webapp.exports.importing.ImportTree",
    "webapp.publishing.drafting.DraftCopy",
    "webapp.following.importing.ImportNewFiles",
    "webapp.following.trees.Remeasure",
]

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {"format": "%(asctime)s %(levelname)s [%(threadName)s] %(name)s: %(message)s"}
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"webapp": {"level": "INFO"}, "django.request": {"level": "ERROR"}},
}
