"""The tariff windows of a dataset, which all of its versions and trees share."""

from dataclasses import asdict

from engine.analysis.tariffs import EXAMPLE_WINDOWS, TariffWindow
from webapp.datasets.models import StoredDataset
from webapp.site.policy import default_tariff_windows


def save_tariff_windows(dataset: StoredDataset, windows: list[TariffWindow]) -> None:
    """Each version gets a copy, so that deleting one loses nothing."""
    dataset.versions().update(windows=list(map(asdict, windows)))


def tariff_windows(dataset: StoredDataset) -> tuple[TariffWindow, ...]:
    if dataset.data.schema.step_minutes is None:
        return ()
    saved = (
        dataset.versions().filter(windows__isnull=False).values_list("windows", flat=True).first()
    )
    if saved is None:
        return tuple(default_tariff_windows()) or EXAMPLE_WINDOWS
    return tuple(TariffWindow(**window) for window in saved)
