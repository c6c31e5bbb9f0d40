import re
from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.safestring import mark_safe
from django.utils.text import Truncator

from webapp.exports.models import Download

LONGEST_CELL = 36


def one_line(text: str) -> str:
    """A row's own page has every field in full."""
    short = Truncator(text).chars(LONGEST_CELL)
    return format_html('<span class="nowrap">{}</span>', short)


@admin.register(Download)
class DownloadAdmin(admin.ModelAdmin[Download]):
    """Nobody can change the log. An auditor needs only the permission to view it."""

    list_display = ("when", "user", "file_name", "holds", "dataset_name")
    list_filter = ("customer_data", "user")
    search_fields = ("user", "file", "dataset", "tree")
    date_hierarchy = "time"

    @admin.display(description="Time (UTC)", ordering="time")
    def when(self, row: Download) -> str:
        return one_line(f"{row.time:%Y-%m-%d %H:%M}")

    @admin.display(description="File", ordering="file")
    def file_name(self, row: Download) -> str:
        return one_line(row.file)

    @admin.display(ordering="customer_data")
    def holds(self, row: Download) -> str:
        """Words, since Django's green tick would read as approval."""
        return (
            mark_safe("<b>Customer&nbsp;data</b>")
            if row.customer_data
            else one_line("No customer data")
        )

    @admin.display(description="Dataset", ordering="dataset")
    def dataset_name(self, row: Download) -> str:
        return one_line(re.sub(r" \([0-9a-f-]{36}\)", "", row.dataset))

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
