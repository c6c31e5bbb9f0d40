"""Who may see customer data: meter ids, and anything about fewer meters than a segment holds."""

from django.http import Http404

from webapp.accounts.models import User
from webapp.datasets.models import StoredDataset


def may_see_customer_data(user: User, dataset: StoredDataset) -> bool:
    return dataset.owner_id == user.pk


def require_customer_data(user: User, dataset: StoredDataset) -> None:
    if not may_see_customer_data(user, dataset):
        raise Http404
