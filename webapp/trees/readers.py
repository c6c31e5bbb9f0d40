"""A tree as its reader may see it. Every tab of the explorer starts from `view_tree`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from uuid import UUID

import numpy as np
from django.core.exceptions import PermissionDenied

from engine.analysis.alternatives import nested_sizes
from engine.analysis.privacy.groups import Groups
from engine.analysis.privacy.policy import Census, Privacy, Protected, protect
from engine.analysis.privacy.results import protected_profiles
from engine.analysis.profiles import Profiles
from engine.errors import InputError
from engine.jit import Array
from webapp.accounts.models import SignedInRequest
from webapp.core.ownership import Role
from webapp.datasets.access import NEEDS_PERMISSION, privacy_for
from webapp.trees.models import StoredTree
from webapp.trees.passes import runner_for
from webapp.trees.viewing import TreeView, cached_json, whole_number


@dataclass(frozen=True, eq=False)
class ProtectedView(TreeView):
    """Under the rules of an export. Its sizes count the segments that are left."""

    # Both at the size at which the revision was saved.
    saved: TreeView
    protected: Protected

    @property
    def policy(self) -> Privacy | None:
        return self.protected.policy

    @property
    def hidden(self) -> Array:
        return self.protected.hidden

    @property
    def unfolded(self) -> TreeView:
        if self.tree.order == self.protected.tree.order:
            return self.saved
        whole = self.saved.tree.unpruned
        n_splits = whole.order.index(self.tree.order[-1]) + 1 if self.tree.order else 0
        return self.saved.resized(nested_sizes(whole)[n_splits])

    @cached_property
    def profiles(self) -> Profiles:
        fitted_floor = self.settings.min_meters or 1
        return protected_profiles(self.protected, self.saved.profiles, fitted_floor)

    def like(self, other: TreeView) -> "ProtectedView":
        """At the size that shows what is left of another view of the same revision."""
        whole = self.tree.unpruned
        n_splits = len({*whole.order} & {*other.tree.order})
        return self.resized(nested_sizes(whole)[n_splits])


def view_tree(request: SignedInRequest, pk: UUID, role: Role = Role.VIEWER) -> TreeView:
    """The user's tree at the revision and size that the URL's `rev` and `size` give."""
    view, is_open = find_view(request, pk, role)
    if not is_open:
        raise PermissionDenied(
            "This tree has too few meters to hide one, or can name customers. " + NEEDS_PERMISSION
        )
    return view


def find_view(
    request: SignedInRequest, pk: UUID, role: Role = Role.VIEWER
) -> tuple[TreeView, bool]:
    """And whether the user may see it. If not, it is whole, and only to be exported."""
    stored = StoredTree.find(request.user, pk, role)
    saved = TreeView.of(stored, whole_number(request.GET, "rev"))
    privacy = privacy_for(request.user, stored.dataset)
    shown = protected_view(saved, privacy) if privacy else saved
    view = shown or saved
    return view.resized(whole_number(request.GET, "size") or view.size), shown is not None


def query_for(reader: TreeView, view: TreeView) -> str:
    """Leads to a stored view, such as an edit's result, for whoever sees the tree as `reader`."""
    if reader.policy is None:
        return view.query
    shown = protected_view(TreeView.of(view.stored, view.number), reader.policy)
    return (shown.like(view) if shown else view).query


def protected_view(saved: TreeView, privacy: Privacy) -> ProtectedView | None:
    """None if the whole tree is customer data, or may split on an id."""
    census = _census(saved, privacy.for_tree(saved.tree))
    try:
        protected = protect(saved.tree, privacy, saved.tree_data, census=census)
    except InputError:
        # Its classes are ids.
        return None
    safe = protected.tree
    if protected.customer_data or safe.attributes != saved.tree.attributes:
        return None
    # Passes need the whole filter, which no page shows.
    tree = replace(safe.unpruned, settings=saved.settings).resized(len(safe.leaves))
    return ProtectedView(saved.stored, saved.revision, tree, saved, protected)


def _census(view: TreeView, policy: Privacy) -> Census:
    def take() -> dict[str, Any]:
        with runner_for(view.data) as runner:
            census = Census.take(view.tree_data, policy, runner)
        groups = vars(census.groups).values() if census.groups else ()
        return {"slots": census.slots.tolist(), "groups": [each.tolist() for each in groups]}

    plain = cached_json(view.cache / f"census-{policy.floor}-{policy.max_share}.json", take)
    groups = Groups(*map(np.array, plain["groups"])) if plain["groups"] else None
    return Census(np.array(plain["slots"]), groups)
