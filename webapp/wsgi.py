"""The web server's entry point."""

from importlib import import_module

from django.conf import settings
from django.core.wsgi import get_wsgi_application

from webapp.home import prepare_environment

prepare_environment()
application = get_wsgi_application()
# Or the first visitor would wait while every view is imported.
import_module(settings.ROOT_URLCONF)
