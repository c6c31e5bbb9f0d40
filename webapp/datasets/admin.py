from django.contrib import admin

from webapp.core.admin import OwnedAdmin
from webapp.datasets.models import StoredDataset, Upload

admin.site.register(Upload, OwnedAdmin)


@admin.register(StoredDataset)
class DatasetAdmin(OwnedAdmin):
    list_display = (*OwnedAdmin.list_display, "version", "n_meters", "n_curves", "simulated")
