"""Find which values each node's rows hold, so that its rule and name mention no others."""

from collections.abc import Mapping

import numpy as np

from engine.dataset import Attribute
from engine.dataset.columns import MISSING
from engine.jit import Array, check_shape, frozen, kernel
from engine.tree.model import HeldValues
from engine.tree.routing import NO_NODE, RoutableNode, Router, Routes


def empty_counts(attribute: Attribute, n_nodes: int) -> Array:
    """The rows by node and level code. UNSEEN and MISSING, being negative, index from the end."""
    return np.zeros((n_nodes, len(attribute.levels) + 2), np.int32)


def count_values(counts: Array, router: Router, name: str, leaf_of_row: Array) -> None:
    """Of a number, only the missing values are counted."""
    attribute = router.attributes[name]
    values = router.values(name)
    check_shape("attributes", values, len(leaf_of_row))
    if attribute.kind != "numeric":
        _count_codes(counts, leaf_of_row, frozen(values))
    else:
        leaves = leaf_of_row[np.isnan(values)]
        counts[:, MISSING] += np.bincount(leaves[leaves != NO_NODE], minlength=len(counts))


def asked_about(nodes: Mapping[int, RoutableNode], routes: Routes, node_id: int) -> set[str]:
    """The attributes that the forks above a node split on."""
    names = set()
    while (node_id := int(routes.parents[node_id])) != NO_NODE:
        if split := nodes[node_id].split:
            names.add(split.attribute)
    return names


def held_values(attribute: Attribute, counts: Array, n_rows: int) -> HeldValues:
    by_level, n_unknown = counts[: len(attribute.levels)], counts[MISSING]
    commonest = np.argsort(-by_level, kind="stable")[: np.count_nonzero(by_level)]
    levels = tuple(attribute.levels[code] for code in commonest.tolist())
    if n_unknown in (0, n_rows):
        return HeldValues(levels, "all" if n_unknown else "none")
    return HeldValues(levels, "most" if 2 * n_unknown >= n_rows else "some")


@kernel
def _count_codes(counts: Array, leaf_of_row: Array, codes: Array) -> None:
    for row in range(len(codes)):
        if leaf_of_row[row] != NO_NODE:
            counts[leaf_of_row[row], codes[row]] += 1
