from django.urls import path

from webapp.sharing import views

app_name = "sharing"
urlpatterns = [
    path("datasets/<uuid:pk>/share/", views.dataset, name="dataset"),
    path("trees/<uuid:pk>/share/", views.tree, name="tree"),
]
