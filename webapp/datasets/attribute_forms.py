"""The forms that change an attribute's kind, and how sure its values are."""

from django import forms
from django.http import QueryDict

from engine.dataset import Attribute
from engine.errors import InputError
from engine.settings import Uncertainty
from webapp.core.forms import card_field
from webapp.datasets import changes
from webapp.datasets.models import StoredDataset

KINDS = {
    "numeric": ("Numeric", "A quantity, such as floor area. Splits at a threshold."),
    "category": ("Category", "Names or codes, such as a tariff. Splits into any two groups."),
    "ordered": ("Ordered", "Steps, such as energy ratings. Splits between neighbours."),
    "cyclic": ("Cyclic", "Steps that come round, such as months. Splits off a stretch."),
}
WAYS = {
    "exact": ("Exact", "Each value is taken as it is."),
    "gaussian": ("Gaussian", "An estimate. The spread is its standard deviation."),
    "uniform": ("Uniform", "Anywhere within the spread, on either side of the value."),
    "samples": ("Samples", "A cell lists several numbers: 1.2|1.4|1.3"),
    "probabilities": ("Probabilities", "A cell lists levels with their chances: gas:0.7|oil:0.3"),
}
WITH_SPREAD = ("gaussian", "uniform")


class KindForm(forms.Form):
    kind = card_field("Kind", KINDS)
    order = forms.CharField(
        label="Order of the levels",
        required=False,
        widget=forms.Textarea,
        help_text="One level a line, the lowest first.",
    )

    def __init__(
        self, dataset: StoredDataset, attribute: Attribute, data: QueryDict | None
    ) -> None:
        initial = {"kind": attribute.kind, "order": "\n".join(attribute.levels)}
        super().__init__(data, initial=initial)
        self.dataset, self.attribute = dataset, attribute
        self.fields["order"].widget.attrs["rows"] = min(14, len(attribute.levels) + 1)
        if not attribute.levels:
            del self.fields["order"]

    def clean(self) -> None:
        lines = self.cleaned_data.get("order", "").splitlines()
        order = [line.strip() for line in lines if line.strip()]
        if kind := self.cleaned_data.get("kind"):
            try:
                self.wanted = changes.with_kind(self.dataset, self.attribute.name, kind, order)
            except InputError as error:
                self.add_error(None, str(error))


class UncertaintyForm(forms.Form):
    way = card_field("Uncertainty", WAYS)
    spread = forms.FloatField(label="Spread, the same for all", required=False)
    column = forms.ChoiceField(label="Or from a column", required=False)

    def __init__(
        self, dataset: StoredDataset, attribute: Attribute, data: QueryDict | None
    ) -> None:
        initial: dict[str, float | str] = {}
        if way := attribute.uncertainty:
            initial["way"] = way.kind
            if way.kind in WITH_SPREAD:
                initial["column" if isinstance(way.spread, str) else "spread"] = way.spread
        super().__init__(data, initial=initial)
        self.dataset, self.attribute = dataset, attribute
        unfit = ("probabilities",) if attribute.kind == "numeric" else WITH_SPREAD
        ways = [(name, title) for name, (title, _) in WAYS.items() if name not in unfit]
        columns = [
            (other.name, other.name)
            for other in dataset.data.schema.attributes
            if other.kind == "numeric" and not other.uncertainty and other != attribute
        ]
        self.fields["way"].choices = ways  # type: ignore[attr-defined]
        self.fields["column"].choices = [("", "None"), *columns]  # type: ignore[attr-defined]

    def chosen(self) -> Uncertainty | None:
        kind, spread, column = (self.cleaned_data[name] for name in ("way", "spread", "column"))
        if kind not in WITH_SPREAD:
            return None if kind == "exact" else Uncertainty(kind)
        if (spread is None) != bool(column):
            raise InputError("Give the spread either as a number or as a column.")
        return Uncertainty(kind, column or spread)

    def clean(self) -> None:
        if not self.errors:
            try:
                name = self.attribute.name
                self.wanted = changes.with_uncertainty(self.dataset, name, self.chosen())
            except InputError as error:
                self.add_error(None, str(error))
