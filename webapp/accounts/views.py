from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.contrib.auth.views import LoginView
from django.forms import Form
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters

from webapp.accounts import provider
from webapp.accounts.links import user_of_link
from webapp.accounts.models import SignedInRequest

BACKEND = "django.contrib.auth.backends.ModelBackend"
# The provider is asked again after this long, so that whoever has left does not stay signed in.
PROVIDER_SESSION = timedelta(hours=12)


class SignIn(LoginView):
    template_name = "accounts/sign_in.html"

    def get_context_data(self, **more: Any) -> dict[str, Any]:
        return super().get_context_data(has_provider=bool(settings.OIDC_ISSUER), **more)


@login_not_required
@never_cache
@sensitive_post_parameters()
def follow_link(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    """Opening a link changes nothing, since chat and mail programs fetch links to preview them."""
    user = user_of_link(user_id, token)
    if user is None:
        return render(request, "accounts/spent_link.html", status=403)
    form = SetPasswordForm(user, request.POST or None)
    if not form.is_valid():
        return _show(request, form, "Choose a password")
    login(request, form.save(), BACKEND)
    messages.success(request, f"Password saved. Your user name is {user.username}.")
    return redirect("home")


@login_not_required
@never_cache
def through_provider(request: HttpRequest, returning: bool = False) -> HttpResponse:
    """The way to the OpenID Connect provider, and the way back."""
    if not settings.OIDC_ISSUER:
        raise Http404
    try:
        if not returning:
            request.session["next"] = request.GET.get("next", "")
            return provider.send_to_provider(request)
        user = provider.returning_user(request)
    except provider.NotSignedIn as refusal:
        messages.error(request, str(refusal))
        return redirect("accounts:sign-in")
    page = request.session.pop("next", "")
    login(request, user, BACKEND)
    request.session.set_expiry(PROVIDER_SESSION)
    is_ours = url_has_allowed_host_and_scheme(page, request.get_host(), request.is_secure())
    return HttpResponseRedirect(page) if is_ours else redirect("home")


@sensitive_post_parameters()
def change_password(request: SignedInRequest) -> HttpResponse:
    form = PasswordChangeForm(request.user, request.POST or None)
    if not form.is_valid():
        return _show(request, form, "Change your password")
    request.user.gave_old_password = True
    update_session_auth_hash(request, form.save())
    messages.success(request, "Password saved.")
    return redirect("home")


def _show(request: HttpRequest, form: Form, title: str) -> HttpResponse:
    form.fields["new_password1"].help_text = "At least 8 characters, and not a common password."
    form.fields["new_password2"].help_text = ""
    return render(request, "accounts/password.html", {"form": form, "title": title})
