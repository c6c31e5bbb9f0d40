from django.urls import path

from webapp.datasets import import_views, views

app_name = "datasets"
urlpatterns = [
    path("", views.index, name="index"),
    path("<uuid:pk>/", views.detail, name="detail"),
    path("<uuid:pk>/delete/", views.delete, name="delete"),
    path("uploads/", import_views.upload, name="upload"),
    path("uploads/<uuid:pk>/", import_views.review, name="import"),
    path("uploads/<uuid:pk>/delete/", import_views.discard, name="discard"),
]
