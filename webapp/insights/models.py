from dataclasses import asdict

from django.db import models, transaction

from engine.analysis.tariffs import TariffWindow
from webapp.datasets.models import StoredDataset
from webapp.site.policy import default_tariff_windows

# Shown, as examples, until the dataset or the site has its own.
EXAMPLE_WINDOWS = (TariffWindow("Night", 23 * 60, 7 * 60), TariffWindow("Peak", 16 * 60, 20 * 60))


class Tariff(models.Model):
    """The tariff windows of a dataset, which all of its versions and trees share."""

    dataset = models.OneToOneField(StoredDataset, models.CASCADE, related_name="+")
    windows = models.JSONField(default=list)

    def __str__(self) -> str:
        return f"Tariff windows of {self.dataset}"


def save_tariff_windows(dataset: StoredDataset, windows: list[TariffWindow]) -> None:
    """Each version gets a copy, so that deleting one loses nothing."""
    plain = list(map(asdict, windows))
    with transaction.atomic():
        for version in dataset.versions():
            Tariff.objects.update_or_create(dataset=version, defaults={"windows": plain})


def tariff_windows(dataset: StoredDataset) -> tuple[TariffWindow, ...]:
    if dataset.data.schema.step_minutes is None:
        return ()
    saved = Tariff.objects.filter(dataset__series=dataset.series).first()
    if saved is None:
        return tuple(default_tariff_windows()) or EXAMPLE_WINDOWS
    return tuple(TariffWindow(**window) for window in saved.windows)
