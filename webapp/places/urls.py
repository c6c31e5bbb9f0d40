from django.urls import path

from webapp.places import views

app_name = "places"
urlpatterns = [path("<int:pk>/", views.browse, name="browse")]
