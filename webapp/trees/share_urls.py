from django.urls import path

from webapp.trees import share_views

app_name = "sharing"
urlpatterns = [
    path("datasets/<uuid:pk>/share/", share_views.dataset, name="dataset"),
    path("trees/<uuid:pk>/share/", share_views.tree, name="tree"),
]
