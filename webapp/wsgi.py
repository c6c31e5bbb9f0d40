"""The web server's entry point."""

import gc
from importlib import import_module

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import DEFAULT_DB_ALIAS, connections

from webapp.home import prepare_environment
from webapp.site.lingering import lingering

prepare_environment()
application = lingering(get_wsgi_application())
# SQLite makes a file when its first connection opens, which a full disk refuses. While this one
# stays open the file stays too, and pages can still be read.
kept_open = connections.create_connection(DEFAULT_DB_ALIAS)
if kept_open.vendor == "sqlite":
    kept_open.introspection.table_names()
# Importing the views now saves the first visitor the wait.
import_module(settings.ROOT_URLCONF)
# Without this, each full garbage collection walks the libraries and delays a request by 0.1 s.
gc.freeze()
