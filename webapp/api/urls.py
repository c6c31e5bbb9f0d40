from django.contrib.auth.decorators import login_not_required
from django.urls import URLPattern, path

from webapp.api import views
from webapp.api.root import api

routes = api.urls
# The API asks for a token instead of a session.
for route in routes[0]:
    assert isinstance(route, URLPattern)
    login_not_required(route.callback)

urlpatterns = [
    path("accounts/tokens/", views.tokens, name="tokens"),
    path("accounts/tokens/<uuid:pk>/revoke/", views.revoke, name="revoke-token"),
    path("api/v1/", routes),
]
