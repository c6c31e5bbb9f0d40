from django.contrib import admin

from webapp.core.admin import ForAdministrators
from webapp.places.models import DataRoot


@admin.register(DataRoot)
class DataRootAdmin(ForAdministrators):
    list_display = ("name", "location")
    filter_horizontal = ("groups",)
