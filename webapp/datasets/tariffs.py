"""The tariff windows of a dataset, which all of its versions and trees share."""

from dataclasses import asdict
from typing import Any

from engine.analysis.tariffs import EXAMPLE_WINDOWS, TariffWindow
from webapp.datasets.models import StoredDataset
from webapp.site.policy import default_tariff_windows


def save_tariff_windows(dataset: StoredDataset, windows: list[TariffWindow]) -> None:
    """Each version gets a copy, so that deleting one loses nothing."""
    dataset.versions().update(windows=list(map(asdict, windows)))


def carry_tariff_windows(dataset: StoredDataset) -> None:
    """Give a new version its copy."""
    if (saved := _saved(dataset)) is not None:
        StoredDataset.objects.filter(pk=dataset.pk).update(windows=saved)


def _saved(dataset: StoredDataset) -> Any:
    versions = dataset.versions().filter(windows__isnull=False)
    return versions.values_list("windows", flat=True).first()


def tariff_windows(dataset: StoredDataset) -> tuple[TariffWindow, ...]:
    if dataset.data.schema.step_minutes is None:
        return ()
    if (saved := _saved(dataset)) is None:
        return tuple(default_tariff_windows()) or EXAMPLE_WINDOWS
    return tuple(TariffWindow(**window) for window in saved)
