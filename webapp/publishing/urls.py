from django.urls import include, path

from engine.reports.analyses import PAGES
from webapp.publishing import managing, reading

of_a_copy = [
    path("", reading.tree, name="tree"),
    path("nodes/<int:node_id>/rule/", reading.about_a_node, {"topic": "rule"}, "rule"),
    path("nodes/<int:node_id>/curves/", reading.about_a_node, {"topic": "curves"}, "curves"),
    *(
        path(f"{page.path}/", reading.page, {"slug": slug}, slug)
        for slug, page in PAGES.items()
        if any(kind.can_be_published() for kind in page.analyses)
    ),
    path("files/", reading.files, name="files"),
    path("files/<str:name>", reading.download, name="download"),
    path("readers/", managing.readers, name="readers"),
    path("withdraw/", managing.withdraw, name="withdraw"),
]

app_name = "publishing"
urlpatterns = [
    path("trees/<uuid:pk>/publish/", managing.of_tree, name="of-tree"),
    path("copies/", reading.index, name="index"),
    path("copies/<uuid:pk>/", include(of_a_copy)),
]
