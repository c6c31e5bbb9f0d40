from typing import Any

from django import template

from webapp.accounts.models import User
from webapp.places.models import DataRoot

register = template.Library()


@register.inclusion_tag("places/roots.html")
def data_roots(user: User) -> dict[str, Any]:
    return {"roots": DataRoot.open_to(user)}
