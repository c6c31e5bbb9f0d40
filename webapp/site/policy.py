"""The site's settings as limits and defaults, in the types that the rest of the code uses."""

from dataclasses import replace
from typing import cast

from django.conf import settings

from engine.analysis.privacy.policy import Privacy
from engine.analysis.tariffs import Days, TariffWindow
from engine.dataset.schema import Schema
from engine.errors import InputError
from engine.settings import DEFAULT_MIN_METERS, TreeSettings
from webapp.accounts.models import User
from webapp.core.ownership import folder_models
from webapp.site.disk import folder_bytes
from webapp.site.models import DefaultWindow, SiteSettings

MB = 10**6


def max_upload_bytes() -> int:
    return SiteSettings.current().max_upload_mb * MB


def stored_locations(**conditions: object) -> set[str]:
    """The folders of uploads, datasets, trees and whatever else is kept."""
    return {
        location
        for model in folder_models()
        for location in model._default_manager.filter(**conditions).values_list(
            "location", flat=True
        )
        if location
    }


def stored_bytes(owner: User) -> int:
    return folder_bytes(*(settings.HOME / location for location in stored_locations(owner=owner)))


def check_storage(owner: User, more_bytes: int) -> None:
    """Raise InputError if storing `more_bytes` would take the owner over their quota."""
    quota = SiteSettings.current().storage_mb
    if more_bytes and quota is not None and (used := stored_bytes(owner)) + more_bytes > quota * MB:
        raise InputError(
            f"This needs {more_bytes / MB:,.1f} MB, and you use {used / MB:,.1f} of your "
            f"{quota:,} MB. Delete a dataset, or ask your administrator for more room."
        )


def default_tree_settings() -> TreeSettings:
    return SiteSettings.current().tree_settings()


def default_tariff_windows() -> list[TariffWindow]:
    return [
        TariffWindow(
            row.name,
            60 * row.start.hour + row.start.minute,
            60 * row.end.hour + row.end.minute,
            cast(Days, row.days),
        )
        for row in DefaultWindow.objects.all()
    ]


def privacy_floor(schema: Schema) -> int:
    """The fewest meters that a group may have, whatever its tree's own `min_meters`."""
    return site_privacy(schema.personal).floor


def site_privacy(personal: bool = True) -> Privacy:
    """The floor, and the cap on one meter's share of a group's energy."""
    if not personal:
        return Privacy(1, 1)
    site = SiteSettings.current()
    return Privacy(site.min_meters, (site.max_meter_percent or 100) / 100)


def with_privacy_floor(tree_settings: TreeSettings, schema: Schema) -> TreeSettings:
    floor = privacy_floor(schema)
    if schema.personal and floor > (tree_settings.min_meters or DEFAULT_MIN_METERS):
        return replace(tree_settings, min_meters=floor)
    return tree_settings
