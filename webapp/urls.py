from django.contrib import admin
from django.urls import include, path

from webapp import views

urlpatterns = [
    path("", views.home, name="home"),
    path("healthz", views.health, name="health"),
    path("accounts/", include("webapp.accounts.urls")),
    path("datasets/", include("webapp.datasets.urls")),
    path("trees/", include("webapp.trees.urls")),
    path("trees/<uuid:pk>/", include("webapp.insights.urls")),
    path("jobs/", include("webapp.jobs.urls")),
    path("admin/", admin.site.urls),
]
