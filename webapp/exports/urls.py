from django.urls import path

from webapp.exports import views

app_name = "exports"
urlpatterns = [
    path("trees/import/", views.import_tree, name="import"),
    path("trees/<uuid:pk>/export/", views.choose, name="choose"),
    path("trees/<uuid:pk>/apply/", views.apply, name="apply"),
    path("exports/<uuid:pk>/", views.detail, name="detail"),
    path("exports/<uuid:pk>/file/", views.download, name="download"),
    path("datasets/<uuid:pk>/rejected.csv", views.rejected, name="rejected"),
]
