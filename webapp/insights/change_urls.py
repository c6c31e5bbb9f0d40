from django.urls import path

from webapp.insights import change_views

app_name = "changes"
urlpatterns = [
    path("", change_views.page, name="list"),
    path("seen/", change_views.mark, name="mark"),
    path("leave-out/", change_views.leave_out, name="leave-out"),
]
