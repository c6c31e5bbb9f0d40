from collections.abc import Callable, Sequence
from datetime import time
from typing import Any

from django import forms
from django.http import QueryDict

from engine.analysis.compare import Groups
from engine.analysis.tariffs import DAY_NAMES, TariffWindow, why_unusable
from engine.dataset import Attribute, Schema
from engine.reports.figures import Look
from engine.tree.conditions import Condition
from engine.tree.model import ROOT
from engine.tree.rules import phrase
from webapp.core.forms import Checks

MAX_WINDOWS = 12


def _time_field(label: str) -> forms.TimeField:
    return forms.TimeField(label=label, widget=forms.TimeInput({"type": "time"}, "%H:%M"))


class WindowForm(forms.Form):
    name = forms.CharField(max_length=40)
    start = _time_field("From")
    end = _time_field("To")
    days = forms.ChoiceField(choices=DAY_NAMES, initial="all")

    def __init__(self, *args: Any, schema: Schema, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.schema = schema

    @staticmethod
    def initial_for(window: TariffWindow) -> dict[str, Any]:
        start, end = (time(minute // 60 % 24, minute % 60) for minute in (window.start, window.end))
        return {"name": window.name, "start": start, "end": end, "days": window.days}

    def clean(self) -> None:
        if not self.errors and (reason := why_unusable(self.schema, self.window())):
            self.add_error("days", reason)

    def window(self) -> TariffWindow:
        given = self.cleaned_data
        start, end = (60 * given[bound].hour + given[bound].minute for bound in ("start", "end"))
        return TariffWindow(given["name"], start, end, given["days"])


WindowFormSet = forms.formset_factory(
    WindowForm,
    extra=2,
    can_delete=True,
    can_delete_extra=False,
    max_num=MAX_WINDOWS,
    absolute_max=MAX_WINDOWS,
    validate_max=True,
)


class GroupsForm(forms.Form):
    """Choosing only an attribute compares its first level with the others."""

    attribute = forms.ChoiceField(label="Group the meters by")
    node = forms.TypedChoiceField(label="Within", coerce=int)
    threshold = forms.FloatField(
        label="Threshold",
        required=False,
        help_text="The first group is up to and including this, and the second above it.",
    )
    first = forms.MultipleChoiceField(label="First group", widget=Checks)
    second = forms.MultipleChoiceField(
        label="Second group",
        widget=Checks,
        required=False,
        help_text="With nothing ticked, it takes all the others.",
    )

    def __init__(
        self,
        query: QueryDict,
        offered: list[Attribute],
        nodes: list[int],
        look: Look,
        levels_of: Callable[[Attribute], Sequence[str]],
    ) -> None:
        attributes = {attribute.name: attribute for attribute in offered}
        self.grouping = attributes.get(query.get("attribute", "")) or min(
            attributes.values(), key=_least_likely
        )
        self.levels = levels_of(self.grouping)
        query = query.copy()
        query["attribute"] = self.grouping.name
        if self.grouping.levels and "first" not in query:
            others = [level for level in self.levels if level not in query.getlist("second")]
            query.setlist("first", others[:1])
        # The slider may have taken the segment away.
        if query.get("node", "") not in map(str, nodes):
            query["node"] = str(ROOT)
        super().__init__(query)
        levels = [(level, level) for level in self.levels]
        choices = {
            "attribute": [(name, name) for name in attributes],
            "node": [(node, look.names[node]) for node in nodes],
            "first": levels,
            "second": levels,
        }
        for name, options in choices.items():
            self.fields[name].choices = options  # type: ignore[attr-defined]
        for name in ["threshold"] if self.grouping.levels else ["first", "second"]:
            del self.fields[name]
        self.in_kw = look.wants_kw

    def groups(self) -> Groups | None:
        """None until the form says enough."""
        if not self.is_valid() or self.cleaned_data.get("threshold", 0) is None:
            return None
        given = self.cleaned_data
        first, second = (tuple(given.get(name, ())) for name in ("first", "second"))
        second = second or tuple(level for level in self.levels if level not in first)
        name, threshold = self.grouping.name, given.get("threshold")
        return Groups(name, first, second, threshold, given["node"], self.in_kw)

    def names(self, groups: Groups) -> tuple[str, str]:
        def words(**test: Any) -> str:
            return phrase(Condition(self.grouping, missing=False, unseen=False, **test))

        if groups.threshold is not None:
            return words(up_to=groups.threshold), words(above=groups.threshold)
        return words(levels=groups.first), words(levels=groups.second)


def _least_likely(attribute: Attribute) -> tuple[bool, bool, int]:
    """Tariffs are what people compare most; after them, attributes of few levels."""
    return "tarif" not in attribute.name.lower(), not attribute.levels, len(attribute.levels)
