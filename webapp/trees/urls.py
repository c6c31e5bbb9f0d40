from django.urls import path

from webapp.trees import explorer_views, views

app_name = "trees"
urlpatterns = [
    path("", views.index, name="index"),
    path("demo/", views.demo, name="demo"),
    path("new/<uuid:dataset_pk>/", views.new, name="new"),
    path("<uuid:pk>/", explorer_views.detail, name="detail"),
    path("<uuid:pk>/nodes/<int:node_id>/rule/", explorer_views.full_rule, name="rule"),
    path("<uuid:pk>/nodes/<int:node_id>/curves/", explorer_views.full_curves, name="curves"),
    path("<uuid:pk>/nodes/<int:node_id>/splits/", explorer_views.other_splits, name="splits"),
    path("<uuid:pk>/nodes/<int:node_id>/edit/", explorer_views.edit, name="edit"),
    path("<uuid:pk>/go/", explorer_views.go, name="go"),
    path("<uuid:pk>/analyse/", explorer_views.analyse, name="analyse"),
    path("<uuid:pk>/progress/<uuid:job_id>/", explorer_views.progress, name="progress"),
    path("<uuid:pk>/delete/", views.delete, name="delete"),
]
