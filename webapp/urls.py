from django.contrib import admin
from django.shortcuts import redirect
from django.urls import include, path

from webapp import dashboard
from webapp.operations.status import status

urlpatterns = [
    path("", dashboard.home, name="home"),
    path("healthz", dashboard.health, name="health"),
    path("accounts/", include("webapp.accounts.urls")),
    path("datasets/", include("webapp.datasets.urls")),
    path("datasets/<uuid:pk>/changes/", include("webapp.insights.change_urls")),
    path("trees/", include("webapp.trees.urls")),
    path("trees/<uuid:pk>/", include("webapp.insights.urls")),
    path("jobs/", include("webapp.jobs.urls")),
    path("", include("webapp.trees.share_urls")),
    path("", include("webapp.exports.urls")),
    path("", include("webapp.publishing.urls")),
    path("", include("webapp.following.urls")),
    path("", include("webapp.api.urls")),
    path("admin/status/", admin.site.admin_view(status), name="status"),
    path("admin/password_change/", admin.site.admin_view(lambda _: redirect("accounts:password"))),
    path("admin/", admin.site.urls),
]
