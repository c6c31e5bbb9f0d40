"""A tree as it may leave the application: no meter's id, no meter's curve and no small group."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from engine.analysis.privacy.census import Census, thin_slots
from engine.analysis.privacy.hiding import with_siblings, without_slots
from engine.analysis.privacy.identifiers import id_attributes, tree_without_ids
from engine.analysis.privacy.policy import FEWEST_FOR_A_BAND, Privacy
from engine.analysis.seasons import N_PERIODS, has_seasons
from engine.analysis.segmented import TreeData
from engine.dataset import Attribute, Schema
from engine.errors import InputError
from engine.formatting import count_of
from engine.growth.compute import Runner
from engine.jit import Array
from engine.settings import DEFAULT_MIN_METERS
from engine.tree import Node, Tree, Validation
from engine.tree.model import ROOT

# Says why a fork's split may not be shown, in words that follow "the split". Empty if it may.
Objection = Callable[[Node], str]


@dataclass(frozen=True, eq=False)
class Protected:
    tree: Tree
    # What every further group must meet. None where nothing needs hiding.
    policy: Privacy | None
    # All three are by node id and slot: where the node shows its parent's value, where it has no
    # band, and where it has no curves by season.
    hidden: Array
    hidden_bands: Array
    hidden_seasons: Array
    # By a fork's id, why its split was folded. The splits below it went with it.
    causes: dict[int, str]
    # How many splits the tree lost at its present size.
    n_folded: int = 0
    # Why even all of the tree's meters together fail the rules, if they do.
    root_objection: str = ""

    @property
    def customer_data(self) -> bool:
        return bool(self.root_objection)

    def notes_on_splits(self) -> list[str]:
        if not (count := self.n_folded):
            return []
        causes = [f"{n} that {cause}" for cause, n in Counter(self.causes.values()).items()]
        causes += [f"{count - len(self.causes)} further down"] * (count > len(self.causes))
        verb = "was" if count == 1 else "were"
        return [f"{count_of(count, 'split')} {verb} folded for privacy: {'; '.join(causes)}."]

    def notes(self) -> list[str]:
        """Sentences on what was folded or hidden, and why."""
        exposed = (
            "This is customer data. No meter can be hidden among others, since even the whole tree "
            f"has {self.root_objection}."
        )
        notes = [exposed] * self.customer_data + self.notes_on_splits()
        if count := self.hidden[list(self.tree.nodes)].any(axis=0).sum():
            notes.append(
                f"In {count_of(count, 'time slot')}, too few of a group’s meters have any load. "
                "There, it and its siblings show the mean of the larger group above them, if any, "
                "and their totals leave those slots out."
            )
        return notes


def protect(
    tree: Tree,
    privacy: Privacy,
    data: TreeData | None = None,
    runner: Runner | None = None,
    with_curves: bool = True,
    further: Objection | None = None,
) -> Protected:
    """The tree without the splits and the slots that fail, at any of its nested sizes.

    Rules alone show no load, so without curves the floor may be 1. `further` is asked about each
    split that passes the rules, in the order in which they were made.
    """
    known, whole = data.schema if data else tree.schema, tree.unpruned
    nowhere = np.zeros((max(whole.nodes) + 1, tree.schema.points), bool)
    if not (tree.schema.personal or known.personal):
        filtered = Schema(tuple(map(Attribute, tree.settings.rows.levels)))
        return Protected(
            tree_without_ids(tree, set(), filtered), None, nowhere, nowhere, nowhere, {}
        )
    if not data and (privacy.max_share or 1) < 1:
        raise InputError("The cap on one meter's share can only be checked with the dataset.")
    policy = replace(privacy.for_tree(tree, 1 + with_curves), max_share=privacy.cap if data else 1)
    census = data and Census.of(replace(data, tree=whole), runner or Runner())
    sizes = census and census.sizes()

    def of_group(node: int) -> str:
        return (
            sizes.objection(policy, node) if sizes else policy.objection(whole.nodes[node].meters)
        )

    # Growth lowers `min_meters` to the size of a small dataset, so the tree's own says too little.
    n_meters = sizes.meters[ROOT] if sizes else tree.root.meters
    root_objection = of_group(ROOT) or Privacy(DEFAULT_MIN_METERS).objection(n_meters)
    more = (*tree.schema.attributes, tree.settings.target_attribute)
    ids = id_attributes(replace(known, personal=True), tree.root.meters, more)
    if tree.settings.target in ids:
        raise InputError(f"The classes of {tree.settings.target!r} name single meters.")

    def objection(fork: Node) -> str:
        if fork.split and fork.split.attribute in ids:
            return "would name meters"
        if not root_objection and (cause := next(filter(None, map(of_group, fork.children)), "")):
            return f"would leave a group with {cause}"
        return further(fork) if further else ""

    if data:
        # Profiles are fitted again under this floor, if they are wanted.
        tree = tree.with_profiles(None, {})
    shown, hidden, hidden_bands, hidden_seasons = tree, nowhere, nowhere, nowhere
    if census and with_curves and tree.schema.points and not root_objection:
        for_a_band = max(FEWEST_FOR_A_BAND, policy.floor)
        slot_meters = census.slot_meters(for_a_band)
        hidden = with_siblings(whole, thin_slots(slot_meters, policy.floor))
        hidden_bands = hidden | (slot_meters[:, 0] < for_a_band)
        hidden_seasons = _hidden_seasons(whole, census, policy) if has_seasons(tree) else nowhere
        shown = without_slots(tree, hidden, census)
    shown, causes = prune_for_privacy(shown, objection, not ids.isdisjoint(tree.attributes))
    return Protected(
        tree_without_ids(shown, ids, known),
        None if root_objection else policy,
        hidden,
        hidden_bands,
        hidden_seasons,
        causes,
        len(tree.order) - len(shown.order),
        root_objection,
    )


def _hidden_seasons(tree: Tree, census: Census, policy: Privacy) -> Array:
    """One season that fails hides them all, since it is the node's mean less the others."""
    thin = thin_slots(census.slot_meters(policy.floor, N_PERIODS), policy.floor)
    failing = census.sizes(N_PERIODS).failing(policy).reshape(-1, N_PERIODS)
    return with_siblings(tree, thin | failing.any(axis=1, keepdims=True))


def prune_for_privacy(
    tree: Tree, objection: Objection, has_ids: bool
) -> tuple[Tree, dict[int, str]]:
    """The tree without the splits that meet an objection, and those objections by fork.

    A split goes as a whole, since parent minus sibling would reveal a hidden child. Larger sizes
    are kept only as far as no split has gone.
    """
    whole, causes = tree.unpruned, dict[int, str]()
    nodes, order = {ROOT: whole.root.as_leaf()}, list[int]()
    for position, fork in enumerate(map(whole.nodes.__getitem__, whole.order)):
        is_larger = position >= len(tree.order)
        if is_larger and (causes or objection(fork)):
            break
        if fork.id in nodes and not is_larger and (cause := objection(fork)):
            causes[fork.id] = cause
        elif fork.id in nodes:
            nodes |= {child: whole.nodes[child].as_leaf() for child in fork.children}
            nodes[fork.id] = fork
            order.append(fork.id)
    # Once a split has gone, the held-out scores are those of another tree.
    scores, sizes = None if causes else whole.validation, len(order) + 1
    if scores:
        # The folds' own trees may have made the very splits that fail.
        chains = scores.chains if len(order) == len(whole.order) and not has_ids else ()
        scores = Validation(
            scores.held_out,
            scores.fold_inertia[:, :sizes],
            scores.slot_inertia[:sizes],
            scores.confusion[:sizes],
            tuple(chain for chain in chains if chain.splits < sizes),
            scores.fixed_splits,
        )
    pruned = replace(whole, nodes=nodes, order=tuple(order), validation=scores)
    return pruned.resized(len(tree.leaves)), causes
