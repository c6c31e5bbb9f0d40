"""The page on which people make and revoke their tokens."""

from uuid import UUID, uuid4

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
    # The form names the token that it will make, so that sending it again makes no second one.
    pk = forms.UUIDField(initial=uuid4, required=False, widget=forms.HiddenInput)


@never_cache
def tokens(request: SignedInRequest) -> HttpResponse:
    form, secret = TokenForm(request.POST or None), None
    if form.is_valid():
        # The secret is shown in this reply alone. A redirect would have to store it in the session.
        secret, form = Token.issue(request.user, **form.cleaned_data), TokenForm()
        if not secret:
            messages.info(request, "That token is already made. If you lost it, revoke it.")
            return redirect("tokens")
    context = {"form": form, "secret": secret, "tokens": Token.visible_to(request.user)}
    return render(request, "api/tokens.html", context)


@require_POST
def revoke(request: SignedInRequest, pk: UUID) -> HttpResponse:
    token = Token.find(request.user, pk)
    token.delete()
    messages.success(request, f"Revoked “{token.name}”.")
    return redirect("tokens")
