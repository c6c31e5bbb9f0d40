from django.urls import path

from webapp.insights import compare_views, segment_views, views

app_name = "insights"
urlpatterns = [
    path("segments/", segment_views.segments, name="segments"),
    path("segments/metrics/", segment_views.metrics, name="metrics"),
    path("segments/<int:node>/", segment_views.meters, name="meters"),
    path("meter/", segment_views.meter, name="meter"),
    path("calendar/", views.calendar, name="calendar"),
    path("drivers/", views.drivers, name="drivers"),
    path("validation/", views.validation, name="validation"),
    path("compare/", compare_views.groups, name="compare"),
    path("compare/datasets/", compare_views.datasets, name="drift"),
]
