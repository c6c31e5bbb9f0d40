"""Template filters and tags that every page can use."""

from django import template
from django.conf import settings
from django.core.paginator import Page, Paginator
from django.db.models import Model, QuerySet
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.safestring import mark_safe
from pydantic_core import to_json

from engine.formatting import count_of, percent
from webapp.site import policy

register = template.Library()
register.filter(count_of)
register.filter(percent)
register.simple_tag(policy.max_upload_bytes)

ROWS_A_PAGE = 50


@register.filter
def unbroken(name: str) -> str:
    """Keep a comparison sign on the same line as its number."""
    return name.replace("≤ ", "≤\xa0").replace("> ", ">\xa0")


@register.filter
def large_json_script(value: object, element_id: str) -> str:
    """Like Django's `json_script`, but several times as fast on a megabyte of curves."""
    text = to_json(value).decode().replace("<", "\\u003C")
    return format_html(
        '<script id="{}" type="application/json">{}</script>', element_id, mark_safe(text)
    )


@register.filter
def paged(rows: QuerySet[Model], request: HttpRequest) -> Page[Model]:
    return Paginator(rows, ROWS_A_PAGE).get_page(request.GET.get("page"))


@register.simple_tag
def max_upload_files() -> int:
    return int(settings.DATA_UPLOAD_MAX_NUMBER_FILES)
