"""Whose public holidays a country's code stands for."""

import numpy as np
import pytest

from engine.dataset.calendar import (
    POPULOUS_REGIONS,
    REGIONS_OF_ZONES,
    holiday_region,
    public_holidays,
)
from engine.errors import InputError


@pytest.mark.parametrize(
    ("place", "zone", "region"),
    [
        ("GB", "Europe/London", "GB-ENG"),
        ("uk", None, "GB-ENG"),
        ("gb-scotland", None, "GB-SCT"),
        ("AU", "Australia/Perth", "AU-WA"),
        ("AU", None, "AU-NSW"),
        ("AU-VIC", "Australia/Perth", "AU-VIC"),
        ("de-augsburg", None, "DE-Augsburg"),
        ("DE-National", None, "DE-national"),
        ("FR", "Europe/Paris", "FR"),
    ],
)
def test_regions(place, zone, region):
    assert holiday_region(place, zone) == region


def test_every_default_region_is_known():
    for country, populous in POPULOUS_REGIONS.items():
        for region in (populous, *REGIONS_OF_ZONES.get(country, {}).values()):
            assert holiday_region(f"{country}-{region}") == f"{country}-{region}"


def test_britain_has_easter_monday_and_the_august_holiday():
    days = np.array(["2024-04-01", "2024-08-26"], "datetime64[D]")
    assert np.isin(days, public_holidays("GB", days)).all()
    assert not np.isin(days, public_holidays("GB-national", days)).any()


def test_an_unknown_region_lists_the_known():
    with pytest.raises(InputError, match="After GB- give: ENG, NIR, SCT, WLS, national"):
        holiday_region("GB-Kent")
