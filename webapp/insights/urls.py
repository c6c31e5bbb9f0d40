from django.urls import path

from engine.reports.analyses import PAGES
from webapp.insights import views

app_name = "insights"
urlpatterns = [
    *(path(f"{page.path}/", views.page, {"slug": slug}, slug) for slug, page in PAGES.items()),
    path("tariffs/", views.tariffs, name="tariffs"),
    path("bills/prices/", views.prices, name="prices"),
]
