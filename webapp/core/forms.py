"""The templates that draw every form's fields, and the widgets that forms share."""

from typing import Any

from django import forms
from django.forms.renderers import DjangoTemplates


class Renderer(DjangoTemplates):
    form_template_name = "components/form.html"
    field_template_name = "components/field.html"


class Cards(forms.RadioSelect):
    """Radio buttons as cards, each with a line that explains it."""

    template_name = "components/cards.html"

    def __init__(self, hints: dict[str, str]) -> None:
        super().__init__()
        self.hints = hints

    def create_option(self, name: str, value: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return super().create_option(name, value, *args, **kwargs) | {"hint": self.hints[value]}


class Checks(forms.CheckboxSelectMultiple):
    template_name = "components/checks.html"


def card_field(label: str, options: dict[str, tuple[str, str]]) -> forms.ChoiceField:
    """One choice among a few, each given as (title, explanation). The first is the default."""
    return forms.ChoiceField(
        label=label,
        choices=[(value, title) for value, (title, _) in options.items()],
        initial=next(iter(options)),
        widget=Cards({value: hint for value, (_, hint) in options.items()}),
    )
