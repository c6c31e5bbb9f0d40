from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_GET

from webapp.accounts.links import user_of_link
from webapp.accounts.models import SignedInRequest


@login_not_required
@never_cache
@require_GET
def follow_link(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    user = user_of_link(user_id, token)
    if user is None:
        return render(request, "accounts/spent_link.html", status=403)
    login(request, user, "django.contrib.auth.backends.ModelBackend")
    return redirect("accounts:password")


@sensitive_post_parameters()
def password(request: SignedInRequest) -> HttpResponse:
    first_time = not request.user.has_usable_password()
    form_class = SetPasswordForm if first_time else PasswordChangeForm
    form = form_class(request.user, request.POST or None)
    form.fields["new_password1"].help_text = "At least 8 characters, and not a common password."
    form.fields["new_password2"].help_text = ""
    if form.is_valid():
        update_session_auth_hash(request, form.save())
        messages.success(request, f"Password saved. Your user name is {request.user.username}.")
        return redirect("home")
    return render(request, "accounts/password.html", {"form": form, "first_time": first_time})
