from django.contrib import admin

from webapp.admin import OwnedAdmin
from webapp.trees.models import StoredTree


@admin.register(StoredTree)
class TreeAdmin(OwnedAdmin):
    list_display = (*OwnedAdmin.list_display, "dataset", "n_segments", "backend")
