"""The page on which people make and revoke their tokens."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from webapp.accounts.models import SignedInRequest
from webapp.api.models import Token


class TokenForm(forms.Form):
    name = forms.CharField(
        label="What is it for?", max_length=200, help_text="The export log shows this name."
    )


@never_cache
def tokens(request: SignedInRequest) -> HttpResponse:
    form, secret = TokenForm(request.POST or None), ""
    if form.is_valid():
        # Shown in this answer alone: a redirect would have to keep it in the session.
        secret, form = Token.issue(request.user, form.cleaned_data["name"]), TokenForm()
    context = {"form": form, "secret": secret, "tokens": Token.visible_to(request.user)}
    return render(request, "api/tokens.html", context)


@require_POST
def revoke(request: SignedInRequest, pk: UUID) -> HttpResponse:
    token = Token.find(request.user, pk)
    token.delete()
    messages.success(request, f"Revoked “{token.name}”.")
    return redirect("tokens")
