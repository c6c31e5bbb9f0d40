from django.urls import path

from webapp.datasets import browse_views, import_views, views

app_name = "datasets"
urlpatterns = [
    path("", views.index, name="index"),
    path("<uuid:pk>/", views.detail, name="detail"),
    path("<uuid:pk>/attributes/<int:position>/", views.attribute, name="attribute"),
    path("<uuid:pk>/leave-out/", views.leave_out, name="leave-out"),
    path("<uuid:pk>/bring-back/", views.bring_back, name="bring-back"),
    path("<uuid:pk>/files/", import_views.add_to_dataset, name="add"),
    path("<uuid:pk>/reopen/", import_views.reopen, name="reopen"),
    path("<uuid:pk>/delete/", views.delete, name="delete"),
    path("in-place/<int:pk>/", browse_views.browse, name="browse"),
    path("uploads/", import_views.upload, name="upload"),
    path("uploads/<uuid:pk>/", import_views.review, name="import"),
    path("uploads/<uuid:pk>/files/", import_views.add_to_upload, name="add-to-upload"),
    path("uploads/<uuid:pk>/remove/", import_views.remove, name="remove"),
    path("uploads/<uuid:pk>/delete/", import_views.discard, name="discard"),
]
