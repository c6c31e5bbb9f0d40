from django.urls import path

from webapp.trees import explorer_views, views

app_name = "trees"
urlpatterns = [
    path("", views.index, name="index"),
    path("demo/", views.demo, name="demo"),
    path("new/<uuid:dataset_pk>/", views.new, name="new"),
    path("<uuid:pk>/", views.detail, name="detail"),
    path("<uuid:pk>/go/", explorer_views.go, name="go"),
    path("<uuid:pk>/delete/", views.delete, name="delete"),
]
