from django.contrib import admin

from webapp.core.admin import OwnedAdmin
from webapp.trees.models import StoredTree


@admin.register(StoredTree)
class TreeAdmin(OwnedAdmin):
    list_display = (*OwnedAdmin.list_display, "dataset", "n_segments", "backend")
