from django.contrib.auth.views import LogoutView
from django.urls import path

from webapp.accounts import views

app_name = "accounts"
urlpatterns = [
    path("sign-in/", views.SignIn.as_view(), name="sign-in"),
    path("oidc/", views.through_provider, name="provider"),
    path("oidc/return/", views.through_provider, {"returning": True}, name="provider-return"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("password/", views.change_password, name="password"),
    path("link/<int:user_id>/<str:token>/", views.follow_link, name="link"),
]
