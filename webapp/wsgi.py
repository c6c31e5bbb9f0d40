"""The web server's entry point."""

from django.core.wsgi import get_wsgi_application

from webapp.home import prepare_environment

prepare_environment()
application = get_wsgi_application()
