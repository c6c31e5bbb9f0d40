from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.forms import Form
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters

from webapp.accounts.links import user_of_link
from webapp.accounts.models import SignedInRequest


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
    login(request, form.save(), "django.contrib.auth.backends.ModelBackend")
    messages.success(request, f"Password saved. Your user name is {user.username}.")
    return redirect("home")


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
