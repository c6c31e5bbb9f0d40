"""Trees as versioned JSON."""

import json
from dataclasses import asdict, fields, replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from engine.dataset.files import published
from engine.dataset.schema import Band, Uncertainty
from engine.dataset.store import check_format, schema_from_dict
from engine.errors import InputError
from engine.jit import Array
from engine.tree.model import (
    ROOT,
    ChainScore,
    LevelSplit,
    Node,
    Split,
    ThresholdSplit,
    Tree,
    Validation,
)
from engine.tree.settings import RowFilter, TreeSettings

FORMAT = "loadtree-tree"
VERSION = 1


def save_tree(tree: Tree, path: str | Path) -> None:
    write_json(tree_to_dict(tree), path)


def load_tree(path: str | Path) -> Tree:
    return tree_from_dict(read_json(path), str(path))


def write_json(document: dict[str, Any], path: str | Path) -> None:
    try:
        with published(Path(path)) as aside:
            aside.write_text(json.dumps(document, allow_nan=False), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def read_json(path: str | Path) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a readable tree file: {error}") from error


def tree_to_dict(tree: Tree) -> dict[str, Any]:
    """The whole nested sequence and the size in use. It holds no meter's id."""
    grown = tree.unpruned
    validation = tree.validation and {
        "held_out": tree.validation.held_out,
        "fold_inertia": tree.validation.fold_inertia.tolist(),
        "slot_inertia": tree.validation.slot_inertia.tolist(),
        "confusion": tree.validation.confusion.tolist(),
        "chains": [asdict(chain) for chain in tree.validation.chains],
    }
    return {
        "format": FORMAT,
        "version": VERSION,
        "schema": asdict(tree.schema),
        "settings": settings_to_dict(without_meter_ids(tree.settings)),
        "typical_kw": tree.typical_kw,
        "leaves": len(tree.leaves),
        "order": list(grown.order),
        "nodes": [_node_to_dict(node) for node in grown.walk()],
        "validation": validation,
    }


def tree_from_dict(document: Any, source: str = "The file") -> Tree:
    check_format(document, FORMAT, VERSION, source)
    try:
        scores = document["validation"]
        grown = Tree(
            schema=schema_from_dict(document["schema"]),
            settings=settings_from_dict(document["settings"]),
            nodes={node.id: node for node in map(_node_from_dict, document["nodes"])},
            order=tuple(document["order"]),
            validation=scores
            and Validation(
                scores["held_out"],
                np.array(scores["fold_inertia"], float),
                np.array(scores["slot_inertia"], float),
                np.array(scores.get("confusion", []), float),
                tuple(ChainScore(**chain) for chain in scores.get("chains", [])),
            ),
            typical_kw=document["typical_kw"],
        )
        _check_structure(grown)
        return grown.resized(document["leaves"])
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{source} is a damaged tree file: {error!r}") from error


def without_meter_ids(settings: TreeSettings) -> TreeSettings:
    if not settings.rows.meters and not settings.rows.excluded_meters:
        return settings
    rows = replace(settings.rows, meters=(), excluded_meters=(), meters_withheld=True)
    return replace(settings, rows=rows)


def settings_to_dict(settings: TreeSettings) -> dict[str, Any]:
    plain: dict[str, Any] = json.loads(json.dumps(asdict(settings), default=date.isoformat))
    return plain


def settings_from_dict(plain: dict[str, Any]) -> TreeSettings:
    rows = _with_tuples(plain.get("rows", {}))
    rows["levels"] = _with_tuples(rows.get("levels", {}))
    for bound in ("first_date", "last_date"):
        rows[bound] = date.fromisoformat(rows[bound]) if rows.get(bound) else None
    parsed: dict[str, Any] = {
        "rows": RowFilter(**rows),
        "bands": {
            name: tuple(Band(**band) for band in bands)
            for name, bands in plain.get("bands", {}).items()
        },
        "uncertain": {name: Uncertainty(**way) for name, way in plain.get("uncertain", {}).items()},
    }
    return TreeSettings(**_with_tuples(plain) | parsed)


def split_from_dict(plain: dict[str, Any]) -> Split:
    if "groups" in plain:
        return LevelSplit(**{**plain, "groups": tuple(map(tuple, plain["groups"]))})
    return ThresholdSplit(**plain)


def curve_to_list(curve: Array) -> list[float | None]:
    """JSON has no NaN."""
    return [None if value != value else value for value in curve.tolist()]


def _with_tuples(plain: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in plain.items()}


def _node_to_dict(node: Node) -> dict[str, Any]:
    return {field.name: getattr(node, field.name) for field in fields(node)} | {
        "mean": curve_to_list(node.mean),
        "mean_kw": curve_to_list(node.mean_kw),
        "split": node.split and asdict(node.split),
    }


def _node_from_dict(plain: dict[str, Any]) -> Node:
    parsed: dict[str, Any] = {
        "mean": np.array(plain["mean"], float),
        "mean_kw": np.array(plain["mean_kw"], float),
        "split": plain["split"] and split_from_dict(plain["split"]),
    }
    return Node(**(_with_tuples(plain) | parsed))


def _check_structure(tree: Tree) -> None:
    """Refuse what would send routing round in circles or nowhere."""
    leaves, seen = {ROOT}, [ROOT]
    for fork in map(tree.nodes.__getitem__, tree.order):
        split = fork.split
        if fork.id not in leaves or split is None:
            raise ValueError(f"node {fork.id} is split out of order")
        by_level = isinstance(split, LevelSplit)
        positions = range(len(split.groups) if isinstance(split, LevelSplit) else 2)
        if (
            by_level == (tree.attributes[split.attribute].kind == "numeric")
            or len(fork.children) != len(positions)
            or split.missing_child not in positions
            or getattr(split, "default_child", 0) not in positions
            or not isinstance(getattr(split, "threshold", None), int | float | None)
        ):
            raise ValueError(f"the split of node {fork.id} does not fit its attribute or children")
        leaves = leaves - {fork.id} | set(fork.children)
        seen += fork.children
    if sorted(seen) != sorted(tree.nodes) or any(
        tree.nodes[leaf].children or tree.nodes[leaf].split for leaf in leaves
    ):
        raise ValueError("the nodes do not form one tree")
    if any(node.mean_kw.shape != (tree.schema.points,) for node in tree.nodes.values()):
        raise ValueError("a curve has the wrong number of points")
