"""Who may see customer data: meter ids, single rows, and groups below the privacy floor."""

from dataclasses import replace

from django.core.exceptions import PermissionDenied

from engine.analysis.privacy import Privacy, protect
from engine.dataset import Schema
from engine.tree import Tree, TreeSettings
from webapp.accounts.models import User
from webapp.datasets.models import StoredDataset
from webapp.operations.policy import privacy_floor

PERMISSION = "sharing.see_customer_data"
NEEDS_PERMISSION = (
    "This is customer data: it describes single customers, or too few to hide one. It needs the "
    "permission “Can see and download customer data”, which your administrator gives, and a "
    "dataset that is yours or shared with you."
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


def shows_customers(tree: Tree, schema: Schema) -> bool:
    """Whether, at any of its sizes, it has a group below the floor or can split on an id."""
    if not schema.personal:
        return False
    whole = tree.grown or tree
    safe = protect(whole, Privacy(privacy_floor(schema)))
    return safe.customer_data or safe.folded > 0 or safe.tree.attributes != whole.attributes


def require_tree(user: User, dataset: StoredDataset, tree: Tree) -> None:
    if not may_see_small_groups(user, dataset) and shows_customers(tree, dataset.data.schema):
        raise PermissionDenied(
            "This tree has segments below the privacy floor, or rules that name customers. "
            + NEEDS_PERMISSION
        )


def usable_schema(user: User, dataset: StoredDataset) -> Schema:
    """Attributes that are left out by default may be names or addresses."""
    schema = dataset.data.schema
    if may_see_small_groups(user, dataset):
        return schema
    return replace(schema, attributes=tuple(a for a in schema.attributes if not a.left_out))


def require_settings(user: User, dataset: StoredDataset, settings: TreeSettings) -> None:
    """Two trees that differ by one chosen meter would give away its curve."""
    usable = usable_schema(user, dataset).attributes
    hidden = {a.name for a in dataset.data.schema.attributes} - {a.name for a in usable}
    rows, spreads = settings.rows, (way.spread for way in settings.uncertain.values())
    named = {*settings.use, *rows.levels, settings.target, *spreads}
    singles_out = rows.meters or rows.excluded_meters or hidden & named
    if singles_out and not may_see_small_groups(user, dataset):
        raise PermissionDenied(NEEDS_PERMISSION)
