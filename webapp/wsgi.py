"""The web server's entry point."""

import gc
from importlib import import_module

from django.conf import settings
from django.core.wsgi import get_wsgi_application

from webapp.home import prepare_environment

prepare_environment()
application = get_wsgi_application()
# Or the first visitor would wait while every view is imported.
import_module(settings.ROOT_URLCONF)
# Or each full collection would walk through the libraries, and hold a request up for 0.1 s.
gc.freeze()
