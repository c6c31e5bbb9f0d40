"""Who may list meters and take single rows away. `StoredDataset.reach` says who may query."""

from django.core.exceptions import PermissionDenied

from webapp.accounts.models import User
from webapp.datasets.models import StoredDataset
from webapp.sharing.models import CUSTOMER_DATA

NEEDS_PERMISSION = (
    "This is customer data: it describes single customers, or too few to hide one. It needs the "
    "permission “Can see and download customer data”, which your administrator gives, and a "
    "dataset that is yours or shared with you."
)


def may_see_customer_data(user: User, dataset: StoredDataset | None) -> bool:
    """None stands for a table that the user sent. A shared tree alone never opens its dataset."""
    if dataset is None:
        return user.has_perm(CUSTOMER_DATA)
    return dataset.allows(user) and (user.has_perm(CUSTOMER_DATA) or not dataset.personal)


def require_customer_data(user: User, dataset: StoredDataset | None) -> None:
    if not may_see_customer_data(user, dataset):
        raise PermissionDenied(NEEDS_PERMISSION)
