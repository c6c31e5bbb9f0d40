"""Template filters by which pages leave out what their reader cannot do."""

from django import template

from webapp.accounts.models import User
from webapp.core.ownership import Owned, Role

register = template.Library()


@register.filter
def can_view(user: User, thing: Owned) -> bool:
    return thing.allows(user)


@register.filter
def can_edit(user: User, thing: Owned) -> bool:
    return thing.allows(user, Role.EDITOR)


@register.filter
def owns(user: User, thing: Owned) -> bool:
    return thing.allows(user, Role.OWNER)
