"""The web server's entry point."""

import gc
from importlib import import_module

from django.conf import settings
from django.core.wsgi import get_wsgi_application

from webapp.home import prepare_environment

prepare_environment()
application = get_wsgi_application()
# Importing the views now saves the first visitor the wait.
import_module(settings.ROOT_URLCONF)
# Without this, each full garbage collection walks the libraries and delays a request by 0.1 s.
gc.freeze()
