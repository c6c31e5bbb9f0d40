"""Who may see customer data: meter ids, single rows, and groups below the privacy floor."""

from dataclasses import replace

from django.core.exceptions import PermissionDenied

from engine.analysis.privacy.identifiers import id_attributes
from engine.analysis.privacy.policy import Privacy
from engine.dataset import Schema
from webapp.accounts.models import User
from webapp.datasets.models import StoredDataset
from webapp.site.policy import site_privacy

PERMISSION = "sharing.see_customer_data"
NEEDS_PERMISSION = (
    "This is customer data: it describes single customers, or too few to hide one. It needs the "
    "permission “Can see and download customer data”, which your administrator gives, and a "
    "dataset that is yours or shared with you."
)
CHOOSING_GROUPS = (
    "Choosing groups of meters yourself needs access to the customer data, since two groups that "
    "differ by one meter would reveal it. That covers splits by hand, other splits, imported "
    "trees, filters, bands, and the settings that move thresholds."
)


def may_see_customer_data(user: User, dataset: StoredDataset | None) -> bool:
    """None stands for a table that the user sent. A shared tree alone never opens its dataset."""
    if dataset is None:
        return user.has_perm(PERMISSION)
    return dataset.allows(user) and (user.has_perm(PERMISSION) or not dataset.data.schema.personal)


def require_customer_data(user: User, dataset: StoredDataset | None) -> None:
    if not may_see_customer_data(user, dataset):
        raise PermissionDenied(NEEDS_PERMISSION)


def may_see_small_groups(user: User, dataset: StoredDataset) -> bool:
    """On screen, whoever brought the data may look at its curves, even those of one building."""
    return dataset.owner_id == user.pk or may_see_customer_data(user, dataset)


def privacy_for(user: User, dataset: StoredDataset) -> Privacy | None:
    """The rules that hold on this user's screen. None if they may see everything."""
    schema = dataset.data.schema
    if not schema.personal or may_see_small_groups(user, dataset):
        return None
    return site_privacy(schema)


def usable_schema(user: User, dataset: StoredDataset) -> Schema:
    """Without the attributes that may be names or addresses, where those are not to be seen."""
    schema = dataset.data.schema
    if may_see_small_groups(user, dataset):
        return schema
    ids = id_attributes(schema, dataset.n_meters)
    usable = (each for each in schema.attributes if not each.left_out and each.name not in ids)
    return replace(schema, attributes=tuple(usable))
