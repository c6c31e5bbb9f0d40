from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from webapp.core.admin import OwnedAdmin
from webapp.datasets.models import StoredDataset, Upload

admin.site.register(Upload, OwnedAdmin)


@admin.register(StoredDataset)
class DatasetAdmin(OwnedAdmin):
    list_display = (*OwnedAdmin.list_display, "version", "n_meters", "n_curves", "simulated")

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        """A new owner gets every version, with the former owner's trees and uploads on them."""
        super().save_model(request, obj, form, change)
        if "owner" in form.changed_data:
            for version in obj.versions():
                version.trees.filter(owner=form.initial["owner"]).update(owner=obj.owner)
                version.uploads.update(owner=obj.owner)
            obj.versions().update(owner=obj.owner)
