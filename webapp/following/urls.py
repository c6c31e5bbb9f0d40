from django.urls import path

from webapp.following import views

app_name = "following"
urlpatterns = [
    path("datasets/<uuid:pk>/follow/", views.folder, name="folder"),
    path("trees/<uuid:pk>/follow/", views.tree, name="tree"),
]
